"""What every fairness generator provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from dlqa_core.base.errors import InputError
from dlqa_core.base.methods import Method
from dlqa_core.data.table import Table
from dlqa_core.generators.fairness.phase import Checked, Phase


@dataclass(frozen=True, kw_only=True)
class Generator(Method, ABC):
    """Proposes inputs, round by round, for all lanes of all runs at once. The `Phase` does the rest."""

    family = "generator"
    # A control is shown beside the others but not ranked among them.
    control: ClassVar[bool] = False

    def check(self, data: Table) -> None:
        if not data.sensitive:
            raise InputError("To search for discrimination, name at least one `sensitive` column of the dataset.")

    @abstractmethod
    def explore(self, phase: Phase) -> None:
        """The global phase."""

    def exploit(self, phase: Phase, start: Checked) -> None:
        """The local phase, if there is one. Each lane starts at an IDI that the global phase found."""

    @property
    def has_local_phase(self) -> bool:
        return type(self).exploit is not Generator.exploit

    @property
    def checks_per_seed(self) -> int:
        """The most checks that the global phase spends on one seed."""
        return 1
