"""Time one Scott-Knott ranking."""

import timeit
from functools import partial

import numpy as np

from analysis.statistics import VARIANTS, scott_knott
from benchmarks.common import report

GROUPS = 12
VALUES = 300
CALLS = 20
REPEATS = 7
# Gaps between neighbouring groups, in deviations. Alike groups need the most comparisons, and groups far
# apart the most cuts.
GAPS = (0.0, 0.1, 1.0)


def main() -> None:
    random = np.random.default_rng(0)
    layouts = [{str(index): random.normal(index * gap, 1, VALUES) for index in range(GROUPS)} for gap in GAPS]
    for variant in VARIANTS:
        calls = (partial(scott_knott, groups, variant=variant) for groups in layouts)
        milliseconds = 1000 * max(min(timeit.repeat(call, number=CALLS, repeat=REPEATS)) for call in calls) / CALLS
        what = f"Scott-Knott, {variant}, {GROUPS} groups of {VALUES}"
        report(what, f"{milliseconds:.2f} ms", milliseconds, at_most=10)


if __name__ == "__main__":
    main()
