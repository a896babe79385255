"""Keep the sensitive columns from the model."""

from dataclasses import dataclass

from torch import Tensor

from dlqa_core.data.table import Table
from dlqa_core.models.mitigations.base import Mitigation


@dataclass(frozen=True, kw_only=True)
class Unaware(Mitigation):
    """An unaware model gets one and the same value in each sensitive column. Proxies still reach it."""

    name = "unaware"

    def inputs(self, table: Table, codes: Tensor) -> Tensor:
        return codes * codes.new_tensor([at not in table.sensitive for at in range(len(table.columns))])
