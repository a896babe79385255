"""Every fairness generator implements the interface `Generator`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.data.images import Data
from dlqa_core.data.table import Table
from dlqa_core.generators.base import FailureGenerator, FailureRequest
from dlqa_core.generators.fairness.budget import BUDGET_UNITS, Budget
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.generators.fairness.search import lanes_for, search
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.input_space import InputSpace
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
    # Under a budget of seeds: whether each lane has one seed, and whether that ends at its first IDI. A generator
    # without seeds gets as many checks as the budget could give any other.
    uses_seeds: ClassVar[bool] = True
    stops_at_idi: ClassVar[bool] = True
    # Whether it looks at its tensors in every round, for which a GPU must wait.
    reads_tensors: ClassVar[bool] = False
    # The name and title of each value that `measured` returns.
    own_measures: ClassVar[tuple[tuple[str, str], ...]] = ()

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

    @property
    def declares_checks_per_seed(self) -> bool:
        return not self.uses_seeds or type(self).checks_per_seed is not Generator.checks_per_seed

    def queries_per_step(self, space: InputSpace, per_gradient: int) -> float:
        """Estimate a lane's queries in one round, beside its check, so that a budget of queries lasts for 20 rounds."""
        return per_gradient if "gradients" in self.needs else 0

    def starts_locally(self, logits: Tensor) -> Tensor | None:
        """Return, from their twins' logits, which global inputs start the local phase, or None for the IDIs."""
        return None

    def measured(self, logits: Tensor) -> tuple[float, ...]:
        """Return its `own_measures`, from the twins' logits of a run's distinct IDIs, of which there are some."""
        return ()

    def estimate_seconds(self, data: Data, size: Size, request: FailureRequest) -> float:
        return _budget(request).estimate_seconds(data.group_count, size.forward_seconds)

    def find_failures(self, subject: Subject, request: FailureRequest) -> FailureSet:
        budget = _budget(request)
        ledger = search(self, subject, [request.seed], budget, rows=request.starting_inputs(subject))
        _, pairs, logits = ledger.kept_pairs()
        return FailureSet.of_pairs(
            subject.model,
            pairs,
            (logits[:, 0] > 0).long(),
            int(ledger.global_idis) / lanes_for(self, budget, subject, None),
        )

    def default_validators(self) -> Sequence[FailureGenerator]:
        return Generator.named("aequitas")(), Generator.named("adf")()


def _budget(request: FailureRequest) -> Budget:
    return request.budget or Budget(seeds=request.inputs, local_steps=_LOCAL_STEPS)
