"""A fuzzer makes valid mutants from the entries of its queue."""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple, Protocol

import torch
from torch import Tensor

from dlqa_core.base.draws import weighted_choice
from dlqa_core.base.rng import TorchRng
from dlqa_core.harness.judge import is_valid_change

Validity = Literal["released", "strict"]

_MOST_TRIES = 50


class MutationStep(Protocol):
    """A fuzzer needs these members of a `Mutator`, which documents them."""

    unchecked_in: ClassVar[tuple[Validity, ...]]

    def draw(self, count: int, rng: TorchRng) -> Tensor: ...

    def apply(self, images: Tensor, parameters: Tensor) -> Tensor: ...


class AllowedSteps(Protocol):
    """A fuzzer needs these members of a `Mutation`, which documents them."""

    @property
    def validity(self) -> Validity: ...

    def mutators(self) -> Sequence[MutationStep]: ...


class Mutants(NamedTuple):
    """Mutants are mutated images, each with the state of the chain of steps that made it.

    A chain may have one step whose validity is not checked. A reference is the seed after that step, against which the
    chain's other changes are measured.
    """

    images: Tensor
    references: Tensor
    # Whether the chain has had its unchecked step.
    is_spent: Tensor
    # The latest step: its mutator's place among those allowed, and its parameter.
    mutator: Tensor
    parameter: Tensor

    def take(self, rows: Tensor) -> "Mutants":
        return Mutants(*(each.index_select(0, rows) for each in self))


class MutantGenerator:
    """A mutant generator applies random mutators to images, and tries again until the change is valid."""

    def __init__(self, mutation: AllowedSteps, rng: TorchRng, device: torch.device) -> None:
        self.mutators, self._rng = mutation.mutators(), rng
        self._unchecked = [mutation.validity in each.unchecked_in for each in self.mutators]
        self._is_unchecked = torch.tensor(self._unchecked, device=device)

    def can_go_on(self, is_spent: Tensor) -> Tensor:
        """Return a mask of the chains that still allow some mutator."""
        return ~is_spent | (not all(self._unchecked))

    def from_each(self, parents: Mutants) -> tuple[Mutants, Tensor]:
        """Return one valid mutant of each parent that gives any, and those parents' places."""
        mutants = Mutants(*(each.clone() for each in parents))
        waiting = torch.arange(len(parents.images), device=parents.images.device)
        is_made = torch.zeros_like(parents.is_spent)
        for _ in range(_MOST_TRIES):
            is_allowed = ~(parents.is_spent[waiting].unsqueeze(1) & self._is_unchecked)
            drawn = weighted_choice(is_allowed, self._rng.uniform((len(waiting), 1))).squeeze(1)
            for number in drawn.unique().tolist():
                is_made[self._try(number, parents, waiting[drawn == number], mutants)] = True
            if not len(waiting := waiting[~is_made[waiting]]):
                break
        made = is_made.nonzero().squeeze(1)
        return mutants.take(made) if len(waiting) else mutants, made

    def _try(self, number: int, parents: Mutants, rows: Tensor, mutants: Mutants) -> Tensor:
        """Apply one mutator to those `rows`, write the valid results into `mutants`, and return their rows."""
        mutator, before, references = self.mutators[number], parents.images[rows], parents.references[rows]
        parameters = mutator.draw(len(rows), self._rng)
        images = mutator.apply(before, parameters)
        is_valid = (images ^ before).flatten(1).amax(dim=1) > 0
        if self._unchecked[number]:
            was_changed = (before ^ references).flatten(1).amax(dim=1) > 0
            moved = images.clone()
            if was_changed.any():
                moved[was_changed] = mutator.apply(references[was_changed], parameters[was_changed])
            mutants.references[rows[is_valid]], mutants.is_spent[rows[is_valid]] = moved[is_valid], True
        else:
            is_valid &= is_valid_change(images, references)
        rows = rows[is_valid]
        mutants.images[rows], mutants.mutator[rows], mutants.parameter[rows] = (
            images[is_valid],
            number,
            parameters[is_valid],
        )
        return rows
