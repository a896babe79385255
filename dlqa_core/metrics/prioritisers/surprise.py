"""These prioritisers put first the inputs whose activations are least like the training rows'."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.dsa import distance_ratios
from dlqa_core.metrics.coverage.lsa import kernel_densities
from dlqa_core.metrics.coverage.surprise import Scorer, last_hidden, reference_traces, score_by_class
from dlqa_core.metrics.prioritisers.base import Prioritiser, UnlabelledInputs

_LAYERS: dict[str, Callable[[Trace], Tensor]] = {
    "last": last_hidden,
    "logits": lambda trace: trace.scores,
    "last_and_logits": lambda trace: torch.cat([last_hidden(trace), trace.scores], dim=1),
}


@dataclass(frozen=True, kw_only=True)
class _BySurprise(Prioritiser, ABC):
    """A surprise order ranks inputs by their surprise among the training traces of their predicted class."""

    paper = "Kim et al. 2019"
    needs = frozenset({"classes", "activations"})

    # The last hidden layer, the logits (Byun's last1) or both (his last2).
    layers: Literal["last", "logits", "last_and_logits"] = "last"
    # The most training rows for each predicted class. An input of a class that is never predicted scores infinity.
    references: int = 10_000

    def __post_init__(self) -> None:
        require(self.references >= 2, "references", "at least 2", self.references)

    @abstractmethod
    def scorers(self, references: Sequence[Tensor]) -> list[Scorer | None]: ...

    def extractor(self, subject: Subject) -> Callable[[Trace], Tensor]:
        return _LAYERS[self.layers]

    def score(self, subject: Subject, pool: UnlabelledInputs) -> Tensor:
        scorers = subject.remember(
            self, lambda: self.scorers(reference_traces(subject, self.references, _LAYERS[self.layers]))
        )
        return score_by_class(scorers, pool.kept.double(), pool.scores.argmax(dim=1)).nan_to_num_(torch.inf, torch.inf)


@dataclass(frozen=True, kw_only=True)
class ByDistance(_BySurprise):
    """DSA orders the inputs by their distance-based surprise, the highest first."""

    name = "dsa"

    def scorers(self, references: Sequence[Tensor]) -> list[Scorer | None]:
        return distance_ratios(references)


@dataclass(frozen=True, kw_only=True)
class ByLikelihood(_BySurprise):
    """LSA orders the inputs by their likelihood-based surprise, the highest first."""

    name = "lsa"

    # By default it uses all units with a variance of at least 1e-5, as in QuoTe, and adds 1e-6 to the covariance's
    # diagonal.
    components: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.components is None or self.components >= 1, "components", "at least 1", self.components)

    def scorers(self, references: Sequence[Tensor]) -> list[Scorer | None]:
        return kernel_densities(references, self.components)
