"""Every fairness generator implements the interface `Generator`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from dlqa_core.base.errors import InputError
from dlqa_core.data.images import Data
from dlqa_core.data.table import Table
from dlqa_core.generators.base import FailureGenerator, FailureRequest
from dlqa_core.generators.fairness.budget import BUDGET_UNITS, Budget
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.generators.fairness.search import search_once
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Size

# From each discriminated row that the global phase finds, unless a request has a budget.
_LOCAL_STEPS = 10


@dataclass(frozen=True, kw_only=True)
class Generator(FailureGenerator, ABC):
    """A generator proposes inputs, round by round, for all lanes of all runs at once. The `Phase` does the rest."""

    family = "generator"
    budget_type = Budget
    budget_units = BUDGET_UNITS
    # A control is shown beside the others but not ranked among them.
    control: ClassVar[bool] = False

    def check(self, data: Table) -> None:
        if not data.sensitive:
            raise InputError("To search for discrimination, name at least one `sensitive` column of the dataset.")

    @abstractmethod
    def explore(self, phase: Phase) -> None:
        """Run the global phase, which looks for IDIs anywhere in the input space."""

    def exploit(self, phase: Phase, start: Checked) -> None:
        """Run the local phase, if there is one. Each lane starts at an IDI that the global phase found."""

    @property
    def has_local_phase(self) -> bool:
        return type(self).exploit is not Generator.exploit

    @property
    def checks_per_seed(self) -> int:
        """Return the most checks that the global phase spends on one seed."""
        return 1

    def estimate_seconds(self, data: Data, size: Size, request: FailureRequest) -> float:
        return _budget(request).estimate_seconds(data.group_count, size.forward_seconds)

    def find_failures(self, subject: Subject, request: FailureRequest) -> FailureSet:
        budget = _budget(request)
        ledger = search_once(self, subject, request.seed, budget, request.starting_inputs(subject))
        _, pairs, logits = ledger.kept_pairs()
        return FailureSet.of_pairs(
            subject.model, pairs, (logits[:, 0] > 0).long(), int(ledger.global_idis) / budget.lanes
        )

    def default_validators(self) -> Sequence[FailureGenerator]:
        return Generator.named("aequitas")(), Generator.named("adf")()


def _budget(request: FailureRequest) -> Budget:
    return request.budget or Budget(seeds=request.inputs, local_steps=_LOCAL_STEPS)
