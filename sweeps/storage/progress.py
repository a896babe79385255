"""Count how much of a study is done."""

from collections import defaultdict
from collections.abc import Hashable


class ProgressCounts:
    """Count a study's finished and failed cells, and its seconds of work.

    The seconds are estimates for one core; only their ratio to the clock is used.
    """

    def __init__(self) -> None:
        # A search adds to both as it goes. A cell that failed is still left.
        self.cells = self.cells_left = 0
        self.failed: set[tuple[str, str]] = set()
        self.failed_models: set[str] = set()
        # For each long training under way, by its id, the epochs that are done and the most that there will be.
        self.epochs: dict[str, tuple[int, int]] = {}
        # Whether a worker has taken a job.
        self.has_begun = False
        self.seconds_done = self.seconds_expected = 0.0
        self.spent: dict[Hashable, float] = defaultdict(float)
        self._expected: dict[Hashable, float] = defaultdict(float)

    @property
    def cells_done(self) -> int:
        return self.cells - self.cells_left

    def expect(self, part: Hashable, seconds: float) -> None:
        """Set, or correct, the estimate for a part of the work."""
        self.seconds_expected += seconds - self._expected[part]
        self._expected[part] = seconds
