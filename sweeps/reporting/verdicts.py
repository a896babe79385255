"""Write a study's generated tests on contact sheets, so that a person can judge them."""

from pathlib import Path

import numpy as np
import pandas as pd

from analysis.report.formats import to_csv
from analysis.results.folder import ResultFolder
from dlqa_core.base.errors import InputError
from sweeps.reporting.contact_sheet import MOST_IMAGES, contact_sheet
from sweeps.reporting.saving import write_files

TEMPLATE = "verdicts.csv"
_MOST_TESTS = 20_000


def write_verdict_sheets(results: Path, out: Path, dataset: str | None, *, mismatches: bool) -> tuple[int, int]:
    """Write the sheets and an empty table of verdicts, and return the counts of tests and of sheets."""
    tests, out = ResultFolder(results.expanduser()).samples("generated"), out.expanduser()
    if tests.empty:
        raise InputError(f"{results} holds no tests from a `manifold` experiment.")
    names = list(tests["dataset"].unique())
    if dataset not in names and (dataset or len(names) > 1):
        raise InputError(f"Choose one of these with --dataset: {', '.join(names)}.")
    if (out / TEMPLATE).exists():
        raise InputError(f"{out / TEMPLATE} may hold verdicts already. Choose another --out.")
    tests = tests[tests["dataset"] == (dataset or names[0])]
    tests = tests[tests["label"] != tests["prediction"]] if mismatches else tests
    # In the order of their ids and with no label, so that nothing leads the eye.
    tests = tests.drop_duplicates("test").sort_values("test")
    if not 0 < len(tests) <= _MOST_TESTS:
        raise InputError(f"There are {len(tests):,} such tests; sheets are written for 1 to {_MOST_TESTS:,}.")
    sheets = 1 + np.arange(len(tests)) // MOST_IMAGES
    contents = {TEMPLATE: to_csv(pd.DataFrame({"sheet": sheets, "test": tests["test"].to_numpy(), "verdict": ""}))}
    for number, own in tests.groupby(sheets):
        images = np.stack(own["image"]).reshape(-1, *own["shape"].iloc[0]) / 255
        contents[f"sheet-{number}.png"] = contact_sheet(images, [[test] for test in own["test"]])
    write_files(out, contents)
    return len(tests), int(sheets[-1])
