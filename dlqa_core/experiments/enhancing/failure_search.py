"""Making tests with a generator of any family."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.generators.attacks.budget import Effort
from dlqa_core.generators.attacks.runner import Assault
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.generators.fairness.search import search_once
from dlqa_core.generators.fuzzing.campaign import Attempts, Campaign
from dlqa_core.generators.image_pairs.base import PairMaker, PairSearch
from dlqa_core.generators.mutators.base import Mutation
from dlqa_core.harness.failures import Tests
from dlqa_core.harness.losses import first_order_loss, pair_first_order_loss
from dlqa_core.harness.prerequisites import Prerequisite, Tensors
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_floats
from dlqa_core.models.space import Recipe

AnyGenerator = Attack | Generator | PairMaker | Mutation
AnyBudget = Budget | Effort | Attempts
# From each discriminated row that the global phase finds, unless a budget says otherwise.
_LOCAL_STEPS = 10
# For each seed of a pool, and for each that measures quality.
_MUTANTS = {True: 100, False: 20}


@dataclass(frozen=True, kw_only=True)
class Making(Prerequisite):
    """One generator's failures from `inputs` seeds. Those against the original model are shared between cells."""

    name = "tests"

    generator: AnyGenerator
    from_training: bool
    inputs: int
    seed: str
    budget: AnyBudget | None = None
    # For attacks; the second also for mutators.
    epsilon: float = 0.0
    failures_per_input: int = 10

    def check(self, data: Any) -> None:
        self.generator.check(data)
        kind = (
            Effort
            if isinstance(self.generator, Attack)
            else Attempts
            if isinstance(self.generator, Mutation)
            else Budget
        )
        if self.budget and not isinstance(self.budget, kind):
            units = {Effort: "queries or seconds", Attempts: "mutants", Budget: "checks, or seeds and local_steps"}[
                kind
            ]
            raise InputError(f"The budget of {self.generator.name} is in {units}.", "generator_budget")
        if isinstance(self.generator, Mutation):
            self._campaign.check(data.train if self.from_training else data.test)
        if isinstance(self.generator, Attack):
            self._assault.check(self.generator, data.train if self.from_training else data.test)

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return self.generator.prerequisites(data)

    def seconds(self, data: Data, size: Size, recipe: Recipe) -> float:
        if isinstance(self.generator, Attack):
            return self._assault.seconds(
                self.generator, data.train if self.from_training else data.test, size.forward_seconds
            )
        if isinstance(self.generator, Mutation):
            return self._campaign.seconds(data.test, size.forward_seconds)
        checks = self._search_budget.most_checks + 5 * self._search_budget.lanes
        return 0.05 + checks * (data.group_count + 3) * size.forward_seconds

    def build(self, subject: Subject) -> Tensors:
        return {name: each for name, each in vars(self._make(subject)).items() if each is not None}

    def against(self, subject: Subject) -> Tests:
        return Tests(**subject.shared(self)) if subject is subject.original else self._make(subject)

    @property
    def _assault(self) -> Assault:
        effort: Any = self.budget
        return Assault(
            epsilon=self.epsilon, inputs=self.inputs, effort=effort, failures_per_input=self.failures_per_input
        )

    @property
    def _campaign(self) -> Campaign:
        """It queues no benign mutant: most allow only noise, and would crowd out the seeds."""
        budget = (
            self.budget
            if isinstance(self.budget, Attempts)
            else Attempts(mutants=_MUTANTS[self.from_training] * self.inputs)
        )
        return Campaign(inputs=self.inputs, budget=budget, failures=self.failures_per_input * self.inputs, benign=0)

    @property
    def _search_budget(self) -> Budget:
        steps = _LOCAL_STEPS if isinstance(self.generator, Generator) else 0
        return self.budget if isinstance(self.budget, Budget) else Budget(seeds=self.inputs, local_steps=steps)

    def _make(self, subject: Subject) -> Tests:
        subject.require(self.generator)
        split = subject.original.training if self.from_training else subject.table.test
        if isinstance(self.generator, Attack):
            return self._by_attack(self.generator, subject, split)
        if isinstance(self.generator, Mutation):
            return self._by_mutation(self.generator, subject, split)
        if isinstance(self.generator, PairMaker):
            return self._image_pairs(self.generator, subject, split)
        return self._row_pairs(self.generator, subject, split)

    def _by_attack(self, attack: Attack, subject: Subject, split: Split) -> Tests:
        found = self._assault.run(attack, subject, split, self.seed, wants_strongest=True)
        fol = _unknown(found.labels)
        if "backpropagation" in subject.offers:
            seeds = found.seeds(subject, split)
            fol = first_order_loss(
                subject.model, found.inputs, found.labels, seeds, attack.reach(self.epsilon)[0], attack.norm
            )
        return Tests(found.inputs, found.labels, fol, found.withstood)

    def _by_mutation(self, mutation: Mutation, subject: Subject, split: Split) -> Tests:
        found = self._campaign.run(mutation, subject, split, self.seed)
        inputs, labels = (
            as_floats(found.corpus.entries.images[found.failures]),
            found.labels[found.corpus.seed[found.failures]],
        )
        fol = _unknown(labels)
        if "backpropagation" in subject.offers:
            fol = first_order_loss(subject.model, inputs, labels, inputs, 1, "l2")
        return Tests(inputs, labels, fol, fol.new_tensor([1 - found.wrong / max(found.checked, 1)]))

    def _image_pairs(self, maker: PairMaker, subject: Subject, split: Split) -> Tests:
        budget = self._search_budget
        if self.budget is None:  # a seed that is taken twice would mostly give the same pair
            budget = dataclasses.replace(
                budget, seeds=max(1, min(self.inputs, len(maker.eligible(subject.table, split))))
            )
        found = PairSearch(maker, subject, split, self.seed, None, None).run(budget)
        labels = torch.tensor(split.labels, device=found.rows.device).long()[found.rows]
        return _pairs(subject, found.images[:, 0], found.images[:, 1], labels, found.seed_share)

    def _row_pairs(self, generator: Generator, subject: Subject, split: Split) -> Tests:
        ledger = search_once(generator, subject, self.seed, self._search_budget, split)
        _, pairs, logits = ledger.kept_pairs()
        seed_share = int(ledger.global_idis) / self._search_budget.lanes
        return _pairs(subject, pairs[:, 0], pairs[:, 1], (logits[:, 0] > 0).long(), seed_share)


def _pairs(subject: Subject, firsts: Tensor, seconds: Tensor, labels: Tensor, seed_share: float) -> Tests:
    can_measure = "backpropagation" in subject.offers
    fol = pair_first_order_loss(subject.model, firsts, seconds) if can_measure else _unknown(labels)
    return Tests(firsts, labels, fol, fol.new_tensor([1 - seed_share]), seconds)


def _unknown(like: Tensor) -> Tensor:
    return torch.full_like(like, torch.nan, dtype=torch.float64)
