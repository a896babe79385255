"""Run the benchmarks one after another, each in a process of its own, and print one table."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from analysis.results.layout import read_lines
from benchmarks.common import COLLECTED
from sweeps.cli.output import print_table

NAMES = ("generation", "throughput", "small_grid", "training", "dsa", "attacks", "prioritisation", "ood", "manifold")
NAMES += (
    "generators",
    "naturalness",
    "scott_knott",
    "audit",
    "wide_audit",
    "report",
    "memory",
    "guided",
    "start",
    "scale",
    "search",
    "stopping",
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if strange := set(names) - set(NAMES):
        parser.error(f"there is no benchmark {min(strange)}")
    rows, failed = [], False
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            lines = Path(folder, name)
            command, environment = [sys.executable, "-m", f"benchmarks.{name}"], os.environ | {COLLECTED: str(lines)}
            status = subprocess.run(command, env=environment, stdout=sys.stderr, check=False).returncode
            rows += [[name, *line] for line in read_lines(lines)]
            if status:
                rows.append([name, "It did not finish; see above", "", "", "FAILED"])
                failed = True
    print_table(["benchmark", "what", "measured", "target", ""], rows, text_columns=range(5))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
