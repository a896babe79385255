"""Import these names to write a generator, metric, context or mitigation of your own.

See docs/guides/own-methods.md.
"""

from dlqa_core.base.errors import Undefined
from dlqa_core.contexts.balancing import balanced
from dlqa_core.contexts.base import Context
from dlqa_core.contracts import check_method
from dlqa_core.data.table import Split
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.criteria import CellIndex, CellMask
from dlqa_core.models.mitigations.base import Mitigation

__all__ = [
    "CellIndex",
    "CellMask",
    "Context",
    "Generator",
    "Metric",
    "Mitigation",
    "Split",
    "Undefined",
    "balanced",
    "check_method",
]
