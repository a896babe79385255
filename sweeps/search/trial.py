"""A trial records one point of a search, and what came of it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from analysis.questions.intervals import Estimate
from sweeps.planning.grid import PlannedModel, PlannedProcedure

# Only the first two have values. A trial is `stopped` after its first runs, and `undefined` where its measure is.
State = Literal["complete", "stopped", "inaccurate", "one_class", "chance", "diverged", "undefined", "failed"]


@dataclass(eq=False)
class Trial:
    """A trial is one proposed point, with the model and the procedures that measure it."""

    number: int
    parameters: dict[str, Any]
    model: PlannedModel
    procedures: list[PlannedProcedure]
    # None while it is under way.
    state: State | None = None
    accuracy: float | None = None
    # One per objective.
    estimates: list[Estimate] = field(default_factory=list)

    @property
    def values(self) -> list[float]:
        return [each.mean for each in self.estimates]

    def written(self) -> dict[str, Any]:
        """Return the trial as the search's record stores it."""
        return {
            "trial": self.number,
            "parameters": self.parameters,
            "model_id": self.model.id,
            "setting": self.model.number,
            "state": self.state,
            "accuracy": self.accuracy,
            "values": self.values,
        }
