"""How long one Scott-Knott ranking takes. Run as `python -m benchmarks.scott_knott`."""

import timeit
from functools import partial

import numpy as np

from analysis.statistics import VARIANTS, scott_knott

GROUPS = 12
VALUES = 300
TARGET_MILLISECONDS = 10
CALLS = 20
REPEATS = 7
# Gaps between neighbouring groups, in deviations. Alike groups need the most comparisons, and groups far
# apart the most cuts.
GAPS = {"alike": 0.0, "overlapping": 0.1, "apart": 1.0}


def main() -> None:
    random = np.random.default_rng(0)
    print(f"Scott-Knott on {GROUPS} groups of {VALUES} values, best of {REPEATS} rounds of {CALLS} calls")
    for layout, gap in GAPS.items():
        groups = {f"group {index}": random.normal(index * gap, 1, VALUES) for index in range(GROUPS)}
        for variant in VARIANTS:
            rounds = timeit.repeat(partial(scott_knott, groups, variant=variant), number=CALLS, repeat=REPEATS)
            milliseconds = 1000 * min(rounds) / CALLS
            verdict = "within" if milliseconds <= TARGET_MILLISECONDS else "OVER"
            target = f"{verdict} the {TARGET_MILLISECONDS} ms target"
            print(f"{layout:12}{variant:14}{milliseconds:6.2f} ms, {target}")


if __name__ == "__main__":
    main()
