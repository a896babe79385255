"""Measure how well retraining on selected failures makes a model robust or fair."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from dlqa_core.base.devices import clock
from dlqa_core.base.errors import InputError, at, require
from dlqa_core.base.methods import Method
from dlqa_core.data.images import Data, Images
from dlqa_core.experiments import familiarity, translation
from dlqa_core.experiments.base import Experiment, MethodChoices
from dlqa_core.experiments.enhancing.failure_search import FailureSearch
from dlqa_core.experiments.enhancing.loop import (
    STOPS,
    EnhancementBudget,
    EnhancementLoop,
    EnhancementResult,
    round_seed,
)
from dlqa_core.experiments.enhancing.quality import QualityEvaluator, Values
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.generators.attacks.budget import AttackBudget
from dlqa_core.generators.base import FailureGenerator
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget, QueryBudget
from dlqa_core.generators.fuzzing.campaign import FuzzingBudget
from dlqa_core.generators.image_pairs.base import PairGenerator
from dlqa_core.generators.mutators.base import Mutation
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.metrics.prioritisers.base import Prioritiser
from dlqa_core.metrics.selectors.base import Selector
from dlqa_core.models.base import Size
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Recipe, Space

_PER_ROUND = [
    Measure("static_quality", "share", "higher", "static quality", ranked=True),
    Measure("adaptive_quality", "share", "higher", "adaptive quality", ranked=True),
    Measure("clean_accuracy", "share", "higher", "clean accuracy"),
    Measure("fol", "nats", "lower", "mean FOL"),
    Measure("tests", "count", None, "tests added"),
    Measure("pool", "count", None, "tests in the pool"),
]
_OF_TABLES = [Measure("random_fairness", "share", "higher", "fairness on random inputs")]
_AT_THE_END = [
    Measure("rounds", "count", "lower", "rounds"),
    Measure("met", "share", "higher", "requirement met"),
    SECONDS,
]
_BY_FAMILIARITY = [
    Measure(f"static_{each}", "share", "higher", f"quality on {each} failures") for each in ("familiar", "unfamiliar")
]
_RECIPES = {
    "images": {"epochs": 5, "learning_rate": 1e-3, "batch_size": 64},
    "tables": {"epochs": 100, "learning_rate": 5e-3, "batch_size": 256},
}
_SELECTORS = (Selector, Prioritiser)
_MOST_INPUTS = 100_000
# For the estimate of time, where the loop may stop early.
_USUAL_ROUNDS = 5


@dataclass(frozen=True, kw_only=True)
class Enhancement(Experiment):
    """Enhancement generates failures, selects some and retrains, until the model is robust or fair enough.

    Each round makes a pool of failures from training inputs, adds a share of it to the training rows, and trains the
    same weights further with Adam. A test keeps its seed's label, and both members of a table's pair get the model's
    prediction for the first. The weights are those of the last epoch, since choosing the best epoch on the reported
    failures would flatter it. All selectors and shares of a run start from the same pool. These measures are stored for
    each round, with `step` 0 as the original model, and again as final values:

    - `static_quality` is the share of the old failures that the model now passes. They are made once, from test inputs,
      against the original model, so it starts at 0. `transfer_NAME` is the same for another generator's failures.
    - `adaptive_quality` is the robust accuracy when the same attacks are run afresh. For fairness, it is the share of
      the seeds from which the strongest validating generator now finds no pair.
    - `clean_accuracy` is measured on the test split.
    - `random_fairness` is the share of 10,000 uniformly drawn rows of a table that are not IDIs.
    - `fol` is the mean first-order loss of the fresh failures, and `fol_NAME` that of one validating generator. The
      report also draws their distributions.
    - `tests` counts the tests added so far, and `pool` those in the round's pool.
    - `static_familiar` and `static_unfamiliar` are static quality on the failures that score up to a detector's 85th
      percentile, and above its 99th. If the detector is undefined, only its own measures are null.

    At the end come `rounds` and `met`, whose note gives the reason for an early stop.
    """

    name = "enhancement"
    paper = "Chen et al. 2023"
    needs = frozenset({"weights"})
    method_choices = {  # noqa: RUF012
        "tables": MethodChoices((Generator,), _SELECTORS, ("adf",), ("km_st",)),
        "images": MethodChoices((Attack, PairGenerator, Mutation), _SELECTORS, ("fgsm_pgd",), ("km_st",)),
    }
    generator_lists = ("validation", "transfer")
    headline = ("static_quality", "adaptive_quality", "clean_accuracy")
    rivals = ("metric", "generator")

    # The quality at which the loop stops.
    requirement: float = 0.8
    # Which quality that is. If the original model has no failure, adaptive quality decides.
    judged_by: Literal["static_quality", "adaptive_quality"] = "static_quality"
    # `{rounds: N}` or `{seconds: S}`. A round that has begun is finished.
    budget: EnhancementBudget = EnhancementBudget(rounds=20)  # noqa: RUF009 (frozen)
    # Roll a round back and stop if accuracy is this far below the original's. A round that leaves the model diverged or
    # one-class is always rolled back.
    max_accuracy_drop: float | None = None
    # The share of each round's pool to retrain on.
    share: float = 0.1
    # The test inputs that measure quality.
    inputs: int = 1000
    # The training inputs that each pool starts from.
    training_inputs: int = 5000
    # The budget of each pool, in the generator's own units. For tables it is by default 10 local steps.
    generator_budget: Budget | QueryBudget | AttackBudget | FuzzingBudget | None = None
    # The largest change of a pixel. By default the dataset's own.
    epsilon: float | None = None
    # The most failures from one seed.
    failures_per_input: int = 10
    # The generators that measure quality. By default `fgsm` from a random start and `pgd`, or `aequitas` and `adf`, or
    # `deepfait`. `aft`, `expga`, `limi` and `dice` cannot validate.
    validation: tuple[Method, ...] = ()
    # Other generators, on whose old failures static quality is measured too.
    transfer: tuple[Method, ...] = ()
    # With one, static quality is split by familiarity, and the familiar failures of the first pool are counted.
    detector: Detector | None = None
    # The epochs of a round. By default 5 for images, and 100 for tables.
    epochs: int | None = None
    # By default 0.001 for images, and 0.005 for tables.
    learning_rate: float | None = None
    # By default 64 for images, and 256 for tables.
    batch_size: int | None = None

    def __post_init__(self) -> None:
        for key in ("requirement", "share", "max_accuracy_drop", "epsilon"):
            require(0 <= (getattr(self, key) or 0) <= 1, key, "from 0 to 1", getattr(self, key))
        require(self.share > 0, "share", "above 0; round 0 is the model as it was", self.share)
        for key in ("inputs", "training_inputs", "failures_per_input"):
            require(1 <= getattr(self, key) <= _MOST_INPUTS, key, f"from 1 to {_MOST_INPUTS:,}", getattr(self, key))
        for key in self.generator_lists:
            names = [each.name for each in getattr(self, key)]
            require(len(set(names)) == len(names), key, "different generators", names)
        self._recipe("tables")

    def _recipe(self, modality: str) -> Recipe:
        """Return the recipe of each round's training: the defaults for this kind of data, and whatever was given."""
        given = {key: getattr(self, key) for key in _RECIPES[modality] if getattr(self, key) is not None}
        return {"optimiser": "adam", "l2": 0.0} | _RECIPES[modality] | Space(Mlp().hyperparameters(), {}).checked(given)

    def _validators(self, generator: FailureGenerator) -> Sequence[Method]:
        return self.validation or generator.default_validators()

    def _translating(self, generator: FailureGenerator) -> Method:
        """Return the first of a cell's generators that has a CycleGAN, or else its own."""
        return next(filter(translation.measures, (generator, *self._validators(generator), *self.transfer)), generator)

    def _failure_search(self, data: Data, generator: Method, pool_seed: str | None = None) -> FailureSearch:
        """Return the search for a round's pool or, with no `pool_seed`, for the failures that measure quality.

        The latter starts from test inputs, which are the same for every run and round.
        """
        assert isinstance(generator, FailureGenerator)
        search = FailureSearch(generator=generator, from_training=False, inputs=self.inputs, seed=data.identity)
        if generator.takes_epsilon and isinstance(data, Images):
            search = dataclasses.replace(search, epsilon=data.epsilon if self.epsilon is None else self.epsilon)
        if pool_seed is None:
            return search
        return dataclasses.replace(
            search,
            from_training=True,
            inputs=self.training_inputs,
            seed=pool_seed,
            budget=self.generator_budget,
            failures_per_input=self.failures_per_input,
        )

    def check_cell(self, data: Data, generator: FailureGenerator, metric: Selector | Prioritiser) -> None:
        self._failure_search(data, generator, "").check(data)
        for key, others in (("validation", self._validators(generator)), ("transfer", self.transfer)):
            for other in others:
                with at(key):
                    if other.family != generator.family:
                        raise InputError(f"{other.name} and {generator.name} do not test the same quality.")
                    if (
                        key == "validation"
                        and isinstance(other, Generator)
                        and not (other.uses_seeds and other.stops_at_idi)
                    ):
                        raise InputError(
                            f"{other.name} cannot validate: it gives no share of seeds that lead to an IDI."
                        )
                    self._failure_search(data, other).check(data)

    def cell_prerequisites(
        self, data: Data, generator: FailureGenerator, metric: Selector | Prioritiser, seeds: Iterable[str]
    ) -> list[Prerequisite]:
        measuring = [self._failure_search(data, each) for each in (*self._validators(generator), *self.transfer)]
        return [*measuring, *(self._failure_search(data, generator, round_seed(seed, 1)) for seed in seeds)]

    def helpers(self, generator: FailureGenerator) -> Sequence[Method]:
        return (*self._validators(generator), *self.transfer)

    def measures(self, generator: FailureGenerator, metric: Selector | Prioritiser) -> list[Measure]:
        validators = self._validators(generator)
        return [
            *_PER_ROUND,
            *(_OF_TABLES if isinstance(generator, Generator) else []),
            *translation.measures(self._translating(generator)),
            *(
                Measure(f"fol_{each.name}", "nats", "lower", f"mean FOL of {each.name}")
                for each in validators
                if len(validators) > 1
            ),
            *(Measure(f"transfer_{each.name}", "share", "higher", f"quality on {each.name}") for each in self.transfer),
            *(_BY_FAMILIARITY if self.detector else []),
            *familiarity.measures(self.detector),
            *_AT_THE_END,
        ]

    def enhance(
        self,
        subject: Subject,
        generator: FailureGenerator,
        selector: Selector | Prioritiser,
        seed: str,
        on_round: Callable[[Values], None] | None = None,
    ) -> EnhancementResult:
        """Run the loop once on a model. `on_round` is given the measurements of the original and of each round."""
        data = subject.data
        loop = EnhancementLoop(
            pool=lambda pool_seed: self._failure_search(data, generator, pool_seed),
            selector=selector,
            share=self.share,
            recipe=self._recipe(data.modality),
            requirement=self.requirement,
            judged_by=self.judged_by,
            budget=self.budget,
            max_accuracy_drop=self.max_accuracy_drop,
        )
        validation, transfer = (
            [self._failure_search(data, each) for each in group]
            for group in (self._validators(generator), self.transfer)
        )
        return loop.run(subject, QualityEvaluator(subject, validation, transfer, self.detector), seed, on_round)

    def run(
        self, subject: Subject, generator: FailureGenerator, metric: Selector | Prioritiser, seeds: dict[int, str]
    ) -> Outcome:
        ((run, seed),) = seeds.items()
        started = clock(subject.model.device)
        result = self.enhance(subject, generator, metric, seed)
        outcome = Outcome([*_rows(result, run), Row(run, SECONDS.name, clock(subject.model.device) - started)])
        outcome.rows += translation.rows(subject, self._translating(generator), run)
        outcome.samples["fol"] = [
            {"run": run, "step": step, "validator": name, "values": values.float().cpu().numpy()}
            for step, by_name in enumerate(result.fols)
            for name, values in by_name.items()
        ]
        if self.detector:
            first_pool = self._failure_search(subject.data, generator, round_seed(seed, 1)).against(subject)
            outcome.rows += familiarity.rows(self.detector, subject, first_pool.inputs, run)
        if len(result.history) > 1:
            outcome.weights[run] = result.subject.weights_file()
        if self.budget.seconds or getattr(self.generator_budget, "seconds", None):
            return outcome.noted("the budget is in seconds, so this depends on the machine")
        return outcome

    def runs_per_batch(self, data: Data) -> int:
        return 1

    def seconds(
        self, data: Data, size: Size, generator: FailureGenerator, metric: Selector | Prioritiser, runs: int
    ) -> float:
        recipe = self._recipe(data.modality)
        measuring = sum(
            self._failure_search(data, each).seconds(data, size, recipe) for each in self._validators(generator)
        )
        rounds = min(self.budget.rounds or 1, _USUAL_ROUNDS)
        pools = (rounds - 1) * self._failure_search(data, generator, "").seconds(data, size, recipe)
        return runs * (
            self.budget.seconds or pools + rounds * (measuring + size.training_seconds(len(data.train), recipe))
        )


def _rows(result: EnhancementResult, run: int) -> Iterator[Row]:
    """Yield each round's measurements as a step, the last round's again as final values, and how the loop ended."""
    for step, values in [*enumerate(result.history), (None, result.history[-1])]:
        for name, value in values.items():
            yield Row(run, name, value, _cause(result, name) if value is None else None, step)
    yield Row(run, "rounds", len(result.history) - 1)
    yield Row(run, "met", float(result.stop == "met"), None if result.stop in ("met", "budget") else STOPS[result.stop])


def _cause(result: EnhancementResult, measure: str) -> str:
    if measure == "random_fairness":
        return "the model's outputs are not finite on generated inputs"
    return result.causes.get(measure, "no failure was found")
