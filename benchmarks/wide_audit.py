"""Measure the whole `dlqa audit` command on a table of 2,000 rows and 2,000 columns, with a trivial model."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import arguments, command_cost, report

ROWS = COLUMNS = 2000
MODEL = 'def model(rows):\n    return rows["c0"] + (rows["sex"] == "M") > 0\n'


def main() -> None:
    arguments(__doc__)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, COLUMNS)).round(3)).add_prefix("c")
    table["sex"] = rng.choice(["F", "M"], ROWS)
    table["hired"] = table["c0"] > 0
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/wide.csv", index=False)
        Path(folder, "model.py").write_text(MODEL)
        roles = ["--label", "hired", "--positive", "True", "--sensitive", "sex", "--model", f"{folder}/model.py:model"]
        seconds, megabytes = command_cost("audit", f"{folder}/wide.csv", *roles, "--out", folder)
    report(f"Audit of {COLUMNS:,} columns", f"{seconds:.1f} s, {megabytes:,.0f} MB", seconds, at_most=60)


if __name__ == "__main__":
    main()
