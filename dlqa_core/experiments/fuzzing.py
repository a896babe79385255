"""Measure how many failures a fuzzer finds, and how many of them a detector takes for familiar."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dlqa_core.base.devices import clock
from dlqa_core.base.errors import InputError, Undefined, at, require
from dlqa_core.base.rowwise import first_of_each
from dlqa_core.data.images import Images
from dlqa_core.experiments import familiarity, image_examples
from dlqa_core.experiments.base import FailureExperiment, MethodChoices
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row, adequacy_measures
from dlqa_core.generators.fuzzing.campaign import Campaign, FuzzingBudget, FuzzingResult
from dlqa_core.generators.fuzzing.corpus import Picking
from dlqa_core.generators.fuzzing.gates import gate_of
from dlqa_core.generators.mutators.base import Mutation
from dlqa_core.harness.peers import Peer
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.detectors.base import Detector, FittedDetector
from dlqa_core.metrics.detectors.mahalanobis import Mahalanobis
from dlqa_core.metrics.detectors.rates import flagged
from dlqa_core.metrics.novelty.base import Novelty
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_floats
from dlqa_core.models.for_images import require_image_models

_PERCENTS = (85, 99)
_MEASURES = [
    # It falls as the queue fills with entries that allow only noise, so it is no ground for a rank.
    Measure("failure_rate", "share", None, "failure rate"),
    Measure("failures", "count", "higher", "distinct failures"),
    Measure("benign", "count", None, "benign tests"),
    Measure("mutants", "count", None, "mutants checked"),
    *(
        Measure(f"{kind}_tpr_{each}", "share", None, f"TPR {each} of {kind}")
        for kind in ("failures", "benign")
        for each in _PERCENTS
    ),
    *familiarity.MEASURES,
    SECONDS,
]
_OF_PEERS = [
    Measure(f"peer_accuracy_{each}", "share", None, f"peers' accuracy on {each} failures")
    for each in ("familiar", "unfamiliar")
]
_MOST_TESTS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Fuzzing(FailureExperiment):
    """Fuzzing mutates test images under the guidance of coverage, and measures how unfamiliar the results are.

    It follows DeepHunter (Xie et al. 2019). The seeds are test images that the model gets right, equally many from each
    class. Each pick from the queue gives 20 mutants. A failure is kept and never queued, and a benign mutant is kept
    and queued if it adds coverage. Repeats are dropped, and memory does not grow with the budget. Berend et al. use
    `kmnc` with 1,000 `sections`, and `tknc` with a `k` of 10. The measures are these:

    - `failures` and `benign` count the distinct tests of each kind, and `mutants` those that were checked.
    - `failure_rate` is the share of the mutants that fail. It falls as the queue fills with entries that allow only
      noise, so it favours a criterion that keeps little.
    - `failures_tpr_85`, `benign_tpr_85` and the same for 99 are the shares that score above that percentile of the
      detector's references.
    - `peer_accuracy_familiar` and `peer_accuracy_unfamiliar` are the peers' accuracy on the failures up to the 85th
      percentile, and above the 99th. Failures that peers get right point to the model's training, and the others to
      missing data.
    - `adequacy` is the coverage of the seeds and the benign tests or, for `fann`, their number.
    """

    name = "fuzzing"
    paper = "Berend et al. 2020"
    method_choices = {"images": MethodChoices((Mutation,), (Novelty, Metric), ("all",), ("none",))}  # noqa: RUF012
    headline = ("familiar_failures", "failures", "failures_tpr_99")
    rivals = ("generator", "metric")

    # The number of seeds.
    inputs: int = 200
    # The most failures that are kept, and the most benign tests. The first are kept, so few tests come from few seeds.
    tests: int = 2000
    # `{mutants: N}`. It ends sooner once both kinds of tests are complete. Guidance acts only after the first pass over
    # the seeds, which takes about 16 mutants for each.
    budget: FuzzingBudget = FuzzingBudget(mutants=20_000)  # noqa: RUF009 (frozen)
    # How the next entry of the queue is picked.
    picking: Picking = "cycle"
    # The detector that scores the tests.
    detector: Detector = Mahalanobis()  # noqa: RUF009
    # Networks to train on the same rows, and to try on the familiar and the unfamiliar failures.
    peers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for key in ("inputs", "tests"):
            require(1 <= getattr(self, key) <= _MOST_TESTS, key, f"from 1 to {_MOST_TESTS:,}", getattr(self, key))
        with at("peers"):
            require_image_models(self.peers)

    @property
    def _campaign(self) -> Campaign:
        return Campaign(
            inputs=self.inputs, budget=self.budget, failures=self.tests, benign=self.tests, picking=self.picking
        )

    def _peers(self) -> list[Peer]:
        return [Peer(epochs=1, architecture=name) for name in self.peers]

    def check_cell(self, data: Images, generator: Mutation, metric: Metric | Novelty) -> None:
        self._campaign.check(data.test)
        if isinstance(metric, Metric) and metric.direction == "minimise":
            raise InputError("A fuzzer keeps what adds coverage, so its metrics cannot be minimised.", "metrics")

    def cell_prerequisites(
        self, data: Images, generator: Mutation, metric: Metric | Novelty, seeds: Iterable[str]
    ) -> list[Prerequisite]:
        return [*self._peers()]

    def measures(self, generator: Mutation, metric: Metric | Novelty) -> list[Measure]:
        adequacy = (
            adequacy_measures(metric)
            if isinstance(metric, Metric)
            else [Measure("adequacy", "count", "higher", "adequacy", ranked=True)]
        )
        of_peers = _OF_PEERS if self.peers else []
        return [*_MEASURES, *adequacy, *of_peers]

    def run(
        self, subject: Subject[Images], generator: Mutation, metric: Metric | Novelty, seeds: dict[int, str]
    ) -> Outcome:
        ((run, seed),) = seeds.items()
        gate, started = gate_of(metric, subject), clock(subject.model.device)
        found = self._campaign.run(generator, subject, subject.data.test, seed, gate)
        rows = [Row(run, SECONDS.name, clock(subject.model.device) - started), *_counts(found, run)]
        rows += [Row(run, "adequacy", gate.adequacy())] if gate else []
        images = found.corpus.entries.images[: found.corpus.size]
        try:
            fitted_detector = self.detector.fitted(subject)
            scores = fitted_detector.scores(images)
            groups = {
                name: found.failures[mask] for name, mask in fitted_detector.clear_cases(scores[found.failures]).items()
            }
        except Undefined as cause:
            scores, groups, known = (
                torch.full((len(images),), torch.nan, device=images.device),
                {},
                {row.measure for row in rows},
            )
            rows += [
                Row(run, each.name, None, str(cause))
                for each in self.measures(generator, metric)
                if each.name not in known
            ]
        else:
            rows += _flagged_rows(fitted_detector, found, scores, run)
            rows += familiarity.rows(self.detector, subject, images[found.failures], run, scores[found.failures])
            rows += self._peer_rows(subject, found, groups, run) if self.peers else []
        examples = _examples(subject.data, found, groups, run)
        samples = image_examples.image_samples(
            self.findings, examples, lambda: _images(subject.data, found, found.failures, run)
        )
        return Outcome(rows, samples | {"tests": _records(subject.data, generator, found, scores, run)})

    def findings_bytes(self, data: Images, generator: Mutation) -> float:
        return 2 * min(self.tests, self.budget.mutants) * data.test.inputs[0].size

    def _peer_rows(self, subject: Subject, found: FuzzingResult, groups: dict[str, Tensor], run: int) -> Iterator[Row]:
        """Yield the peers' mean accuracy on each group of failures: the clearly familiar and the unfamiliar."""
        for name, tests in groups.items():
            try:
                if not len(tests):
                    raise Undefined(f"no failure is {name}")
                images, labels = found.corpus.entries.images[tests], found.labels[found.corpus.seed[tests]]
                right = torch.stack(
                    [peer.model(subject).scores(images).argmax(dim=1) == labels for peer in self._peers()]
                )
                yield Row(run, f"peer_accuracy_{name}", right.double().mean().item())
            except Undefined as cause:
                yield Row(run, f"peer_accuracy_{name}", None, str(cause))

    def runs_per_batch(self, data: Images) -> int:
        return 1

    def seconds(self, data: Images, size: Size, generator: Mutation, metric: Metric | Novelty, runs: int) -> float:
        scoring = min(2 * self.tests, self.budget.mutants) * self.detector.passes() * size.forward_seconds
        return runs * (self._campaign.seconds(data.test, size.forward_seconds) + scoring)


def _counts(found: FuzzingResult, run: int) -> Iterator[Row]:
    yield (
        Row(run, "failure_rate", found.wrong / found.checked)
        if found.checked
        else Row(run, "failure_rate", None, "no mutant was valid")
    )
    yield from (
        Row(run, "failures", len(found.failures)),
        Row(run, "benign", len(found.benign)),
        Row(run, "mutants", found.checked),
    )


def _flagged_rows(fitted_detector: FittedDetector, found: FuzzingResult, scores: Tensor, run: int) -> Iterator[Row]:
    """Yield the share of the failures, and of the benign tests, that the detector flags at each threshold."""
    for kind, tests in (("failures", found.failures), ("benign", found.benign)):
        for percent in _PERCENTS:
            if len(tests):
                yield Row(run, f"{kind}_tpr_{percent}", flagged(scores[tests], fitted_detector.threshold(percent)))
            else:
                yield Row(run, f"{kind}_tpr_{percent}", None, "no such test was found")


def _records(data: Images, mutation: Mutation, found: FuzzingResult, scores: Tensor, run: int) -> list[dict[str, Any]]:
    """Return a record of each test that was kept, with the seed and the chain of mutations that made it."""
    corpus, names, chains = found.corpus, [each.name for each in mutation.mutators()], found.corpus.chains()
    tests = torch.cat([found.failures, found.benign])
    columns = (each[tests].tolist() for each in (corpus.seed, corpus.predicted, corpus.is_failure, scores))
    return [
        {
            "run": run,
            "seed_row": int(found.rows[seed]),
            "source": str(data.test_names[found.rows[seed]]),
            "mutators": [names[number] for number, _ in chains[test]],
            "parameters": [parameter for _, parameter in chains[test]],
            "expected": data.label.words[data.test.labels[found.rows[seed]]],
            "prediction": image_examples.class_name(data, predicted),
            "is_failure": is_failure,
            "score": score,
        }
        for test, seed, predicted, is_failure, score in zip(tests.tolist(), *columns, strict=True)
    ]


def _examples(data: Images, found: FuzzingResult, groups: dict[str, Tensor], run: int) -> list[dict[str, Any]]:
    """Return the first few failing images of each group, each from another seed."""
    records = []
    for name, tests in groups.items():
        shown = tests[first_of_each(found.corpus.seed[tests])[: image_examples.how_many(data, run)]]
        records += [record | {"group": name} for record in _images(data, found, shown, run)]
    return records


def _images(data: Images, found: FuzzingResult, tests: Tensor, run: int) -> list[dict[str, Any]]:
    corpus, seeds = found.corpus, found.corpus.seed[tests]
    return image_examples.image_records(
        data,
        run,
        torch.from_numpy(found.rows)[seeds.cpu()],
        as_floats(corpus.entries.images[seeds]),
        as_floats(corpus.entries.images[tests]),
        found.labels[seeds],
        corpus.predicted[tests],
        corpus.found_at[tests],
    )
