"""The runner applies an attack to a sample of images within a budget, and has the judge check what it reports."""

import contextlib
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.errors import InputError, Undefined, require
from dlqa_core.base.identity import random_stream
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Images
from dlqa_core.data.table import Split
from dlqa_core.generators.attacks.budget import AttackBudget, BudgetMeter, BudgetSpent
from dlqa_core.generators.attacks.target import AttackTarget
from dlqa_core.harness.judge import is_within, judge_robustness
from dlqa_core.harness.subject import Subject

MOST_PER_INPUT = 1000
_MOST_FAILURE_BYTES = 4 << 30
# An attack holds about ten tensors of this many values, and a fuzzer its queues too.
_VALUES_PER_GROUP = 1 << 21
_FEWEST_PER_GROUP = 32


class RunnableAttack(Protocol):
    """The runner needs these members of an `Attack`, which documents them."""

    name: ClassVar[str]
    is_fuzzer: ClassVar[bool]

    @property
    def has_an_end(self) -> bool: ...

    @property
    def judges_exactly(self) -> bool: ...

    def attack(self, target: AttackTarget) -> None: ...

    def passes(self) -> float: ...

    def reach(self, epsilon: float) -> tuple[float, float | None]: ...


@dataclass(frozen=True)
class AttackResult:
    """An attack's result holds the failures that the judge confirmed, and says which inputs withstood it.

    `rows` are the places in the split of the inputs that were tried. `source` is each failure's place in `rows`.
    """

    rows: NDArray[np.int64]
    is_right: Tensor
    # Right, and with no failure within epsilon.
    withstood: Tensor
    source: Tensor
    inputs: Tensor
    labels: Tensor
    predicted: Tensor
    # The queries that had been spent when each failure was found.
    found_at: Tensor
    queries: int
    notes: list[str]

    def seeds(self, subject: Subject[Images], split: Split, which: slice | Tensor = slice(None)) -> Tensor:
        """Return the image from which each failure was made, or only each of those in `which`."""
        return subject.model.as_inputs(split.inputs[self.rows[self.source[which].cpu().numpy()]])


@dataclass(frozen=True, kw_only=True)
class AttackRunner:
    """An attack runner attacks a sample of `inputs` images, in groups that fit in memory.

    `epsilon` is a share of a pixel's range. The random seed alone decides the sample, so rivals get the same.
    """

    epsilon: float
    inputs: int
    budget: AttackBudget | None = None
    failures_per_input: int = 10

    def __post_init__(self) -> None:
        require(0 <= self.epsilon <= 1, "epsilon", "a share of a pixel's range, from 0 to 1", self.epsilon)
        require(self.inputs >= 1, "inputs", "at least 1", self.inputs)
        most = MOST_PER_INPUT
        require(
            1 <= self.failures_per_input <= most, "failures_per_input", f"from 1 to {most:,}", self.failures_per_input
        )

    def check(self, attack: RunnableAttack, split: Split) -> None:
        """Raise `InputError` if the budget is too small for the inputs, or the failures could take too much memory."""
        count = min(self.inputs, len(split))
        if self.budget and self.budget.queries and self.budget.queries < 2 * count:
            raise InputError(
                f"{self.budget.queries:,} queries are the budget for all {count:,} inputs together, which is less than "
                "two each. Raise it, or lower `inputs`."
            )
        size = 4 * split.inputs[0].size * count * (self.failures_per_input if attack.is_fuzzer else 1)
        if size > _MOST_FAILURE_BYTES:
            settings = "`inputs` or `failures_per_input`" if attack.is_fuzzer else "`inputs`"
            raise InputError(
                f"The failures of {attack.name} could take {size / 2**30:.0f} GB; the limit is "
                f"{_MOST_FAILURE_BYTES >> 30} GB. Lower {settings}."
            )

    def seconds(self, attack: RunnableAttack, split: Split, forward_seconds: float) -> float:
        """Estimate how long the attack takes on one core."""
        per_pass = forward_seconds + split.inputs[0].size * 5e-9
        own = attack.passes() * (min(self.inputs, len(split)) * per_pass + 3e-4)
        if self.budget is None:
            return own
        allowed = self.budget.seconds or 2 * (self.budget.queries or 0) * per_pass
        return allowed if attack.is_fuzzer else min(own, allowed)

    def run(
        self,
        attack: RunnableAttack,
        subject: Subject[Images],
        split: Split,
        seed: str,
        *,
        wants_strongest: bool = False,
        among: Tensor | None = None,
        judges_exactly: bool = False,
    ) -> AttackResult:
        """Attack the sampled images that the model gets right, and return the failures that the judge confirms.

        `among` is a mask of the sample. The images outside it are not attacked, and so count as having withstood.
        """
        model, rows = subject.model, np.sort(random_stream("inputs", seed).permutation(len(split))[: self.inputs])
        stored, labels = split.inputs[rows], torch.tensor(split.labels[rows], device=model.device).long()
        scores = model.scores(model.stored(stored))
        if not scores.isfinite().all():
            raise Undefined("the model's outputs are not finite on some inputs")
        is_right = scores.argmax(dim=1) == labels
        right = (is_right if among is None else is_right & among).nonzero().squeeze(1)
        withstood, exactly = is_right.clone(), judges_exactly or attack.judges_exactly
        radius, distance = attack.reach(self.epsilon)
        meter, rng, done = BudgetMeter(self.budget), TorchRng(model.device, "attack", seed), 0
        found = [(labels[:0], model.as_inputs(stored[:0]), labels[:0], labels[:0])]
        notes: set[str] = set()
        groups = -(-len(right) // max(_FEWEST_PER_GROUP, _VALUES_PER_GROUP // stored[0].size))
        for group in right.tensor_split(groups) if groups and radius else ():
            meter.share = (done := done + len(group)) / len(right)
            target = AttackTarget(
                subject,
                model.as_inputs(stored[group.cpu().numpy()]),
                labels[group],
                epsilon=radius,
                meter=meter,
                rng=rng,
                most_per_seed=self.failures_per_input,
                wants_strongest=wants_strongest,
                judges_exactly=exactly,
            )
            spent = meter.queries
            with contextlib.suppress(BudgetSpent):
                attack.attack(target)
            if meter.ran_out and meter.queries == spent:
                raise Undefined("the budget ran out before some images had been attacked at all")
            index, inputs, found_at = map(torch.cat, zip(*target.reported, strict=True))
            seeds = target.seeds[index]
            is_real, predicted = judge_robustness(
                model, inputs, seeds, target.labels[index], radius, distance, exactly=exactly
            )
            withstood[group[index[is_real & is_within(inputs, seeds, self.epsilon)]]] = False
            found.append((group[index[is_real]], inputs[is_real], predicted[is_real], found_at[is_real]))
            notes |= target.notes
        if self.budget and self.budget.seconds:
            notes.add("the budget is in seconds, so this depends on the machine")
        if meter.ran_out and attack.has_an_end:
            notes.add("the budget ended the attack early")
        source, inputs, predicted, found_at = map(torch.cat, zip(*found, strict=True))
        return AttackResult(
            rows, is_right, withstood, source, inputs, labels[source], predicted, found_at, meter.queries, sorted(notes)
        )
