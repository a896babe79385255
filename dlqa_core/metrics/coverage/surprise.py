"""LSA and DSA share their reference traces per predicted class, and their buckets of surprise."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.devices import is_host, rows_per_pass
from dlqa_core.base.errors import Undefined, require
from dlqa_core.base.identity import random_stream
from dlqa_core.data.images import Images
from dlqa_core.data.table import Table
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.criteria import CellIndex, Criterion, section_targets

# From float64 traces that are all predicted as one class to their surprise.
Scorer = Callable[[Tensor], Tensor]

_CALIBRATION_ROWS = 1000
_CALIBRATION_VALUES = 1 << 25
_SPAN_QUANTILES = (0.01, 0.99)
_MOST_BUCKETS = 1_000_000
_PAIRS_PER_BLOCK = {"cpu": 1 << 17, "cuda": 1 << 25}


@dataclass(frozen=True)
class SurpriseBuckets(CellIndex):
    """The coverage targets of a surprise metric are equal buckets of surprise. An input's fitness is its surprise."""

    # An input's raw surprise; NaN where its class has none.
    surprise: Callable[[Trace], Tensor]

    def fitness(self, trace: Trace) -> Tensor:
        return self.surprise(trace)

    def spanning(self, traces: Iterable[Trace]) -> CellIndex:
        """Return buckets that leave none of those inputs out, starting from 0 or below."""
        values = torch.cat([self.surprise(trace) for trace in traces]).nan_to_num_(0, 0, 0)
        low, high = min(0, values.min().item()), values.max().item()
        return CellIndex(
            lambda trace: section_targets(self.surprise(trace).unsqueeze(1), low, high, self.cells, 0), self.cells
        )


@dataclass(frozen=True, kw_only=True)
class Surprise(Metric, ABC):
    """A surprise metric measures how unlike the training traces of its predicted class an input's trace is.

    A trace is the last hidden layer's output. At most `references` training traces serve per class.
    """

    paper = "Kim et al. 2019"
    needs = frozenset({"classes", "activations"})

    # The number of buckets. They span the 1st to the 99th percentile of up to 1,000 test inputs and as many uniform
    # rows, or blends of two images. Values outside hit nothing. Kim et al. pick the span by hand, but scales differ
    # widely between models. With 100 buckets, coverage is nearly full within 1,000 checks.
    buckets: int = 1000
    # The most training rows for each predicted class.
    references: int = 1000

    def __post_init__(self) -> None:
        require(1 <= self.buckets <= _MOST_BUCKETS, "buckets", f"from 1 to {_MOST_BUCKETS:,}", self.buckets)
        require(self.references >= 2, "references", "at least 2", self.references)

    @abstractmethod
    def scorers(self, references: Sequence[Tensor]) -> list[Scorer | None]:
        """Build one scorer per class from its reference traces, or None for a class with no surprise."""

    def fit(self, subject: Subject) -> Criterion:
        scorers = self.scorers(reference_traces(subject, self.references))

        def surprise(trace: Trace) -> Tensor:
            return score_by_class(scorers, trace.layers[-1].double(), trace.predicted)

        low, high = _span(subject, surprise)

        def hits(trace: Trace) -> Tensor:
            return section_targets(surprise(trace).unsqueeze(1), low, high, self.buckets, 0)

        return SurpriseBuckets(hits, self.buckets, surprise)

    def seconds_per_input(self, neurons: int) -> float:
        return 2.5e-9 * self.references


def score_by_class(scorers: Sequence[Scorer | None], traces: Tensor, classes: Tensor) -> Tensor:
    """Score each trace with the scorer of its class, or as NaN where the class has none."""
    scores = traces.new_full((len(traces),), torch.nan)
    for predicted, scorer in enumerate(scorers):
        if scorer is None:
            continue
        # Scoring every row under both of two classes costs an accelerator less than waiting to learn which are whose.
        if len(scorers) == 2 and not is_host(traces.device):
            scores = torch.where(classes == predicted, scorer(traces), scores)
        elif len(rows := (classes == predicted).nonzero().squeeze(1)):
            scores.index_copy_(0, rows, scorer(traces.index_select(0, rows)))
    return scores


def in_blocks(traces: Tensor, references: int) -> tuple[Tensor, ...]:
    """Split the traces into blocks whose table of distances to the references stays in the cache."""
    pairs = _PAIRS_PER_BLOCK.get(traces.device.type, _PAIRS_PER_BLOCK["cuda"])
    return traces.split(rows_per_pass(max(64, pairs // references)))


def last_hidden(trace: Trace) -> Tensor:
    return trace.layers[-1]


def reference_traces(subject: Subject, most: int | None, read: Callable[[Trace], Tensor] = last_hidden) -> list[Tensor]:
    """Return, for each class, the traces of at most `most` training rows that are predicted as that class."""

    def collect() -> list[Tensor]:
        model, inputs = subject.model, subject.training_inputs()
        predicted = subject.remember("training predictions", lambda: model.scores(inputs).argmax(dim=1))
        # The training rows were shuffled when they were split, so the first of a class are a random sample.
        chosen = (inputs[(predicted == each).nonzero()[:most, 0]] for each in range(model.class_count))
        references = [torch.cat([read(trace) for trace in model.traces(rows)]).double() for rows in chosen]
        if not all(traces.isfinite().all() for traces in references):
            raise Undefined("activations on the training rows are not finite")
        return references

    return subject.remember(("reference traces", most, read), collect)


def _span(subject: Subject, surprise: Callable[[Trace], Tensor]) -> tuple[float, float]:
    """Return the range that the buckets divide, from the 1st to the 99th percentile of surprise.

    It is measured over test rows, and as many inputs of the kind that generators make.
    """
    model, data = subject.model, subject.data
    real = model.as_inputs(data.test.inputs[: min(_CALIBRATION_ROWS, _CALIBRATION_VALUES // data.test.inputs[0].size)])
    random = random_stream("surprise span", data.identity)
    if isinstance(data, Images):
        # Blends of two images are as ambiguous as failures are, which noise is not.
        made = torch.lerp(real, real.roll(1, 0), model.as_inputs(random.random((len(real), 1, 1, 1), "float32")))
    elif not isinstance(data, Table):
        made = real[:0]
    else:
        uniform = random.random((_CALIBRATION_ROWS, len(data.columns)))
        made = subject.space.at(torch.from_numpy(uniform).to(model.device))
    inputs = torch.cat([real, made])
    scores = torch.cat([surprise(trace) for trace in model.traces(inputs)])
    scores = scores[scores.isfinite()]
    if not len(scores):
        raise Undefined("surprise is undefined for every input")
    low, high = scores.quantile(scores.new_tensor(_SPAN_QUANTILES)).tolist()
    if high - low <= 1e-12 * max(1, abs(high)):
        raise Undefined("surprise is the same for nearly every input")
    return low, high
