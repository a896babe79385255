"""A schedule gives the share of the recipe's learning rate that applies at each point of a training.

- `one_cycle` rises in a straight line from 0 to `learning_rate` over the first quarter of the steps, and then falls
  to 0.
- `cosine` falls from `learning_rate` to 0 along half a cosine.
- `constant` stays at `learning_rate`.
"""

import math
from collections.abc import Callable

_WARM_UP = 0.25

# Each takes the share of the steps that is done. They have no state, so a resumed training needs to restore none.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "one_cycle": lambda done: min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)),
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}


def rate_share(schedule: str, step: int, steps: int) -> float:
    """Return the share of the learning rate for a step, counted from 0. It is taken mid-step, so it is never 0."""
    return SCHEDULES[schedule]((step + 0.5) / steps)
