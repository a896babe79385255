"""`dlqa enhance` prints each round of retraining, and the outcome."""

import contextlib
import itertools
import sys
from typing import Any

import pandas as pd

from analysis.report.sections.enhancement import QUALITIES
from dlqa_core.experiments.enhancing.quality import Values
from sweeps.cli.options import as_arguments
from sweeps.cli.output import print_json, print_table, say
from sweeps.interface.one_model import enhance
from sweeps.single_model.enhancing import WEIGHTS


def enhance_command(data: str, *, json_output: bool, **options: Any) -> int:
    """Enhance a model, and return the exit status: 1 if the requirement is not met."""
    numbers = itertools.count()

    def show(values: Values) -> None:
        told = (f"{title} {share}" for title, share in zip(QUALITIES.values(), _shares(values), strict=True))
        say(f"Round {next(numbers)}: {', '.join(told)}", stderr=True)

    # Whatever the user's model prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        result = enhance(data, on_round=show, **as_arguments(options))
    if json_output:
        outcome = {"met": result.is_met, "stop": result.stop, **result.final}
        print_json(outcome | {"rounds": result.rounds, "notes": result.notes, "doubts": result.doubts})
    else:
        rows = [[row["round"], *_shares(row), f"{row['tests']:,}"] for row in result.rounds.to_dict("records")]
        print_table(["round", *QUALITIES.values(), "tests added"], rows, text_columns=[])
        say()
        for finding in result.findings:
            say(finding, bold=True)
        for note in result.notes:
            if not any(note in finding for finding in result.findings):
                say(note)
    say(f"Wrote {WEIGHTS} and report.html to {options['out']}", stderr=True)
    return 0 if result.is_met else 1


def _shares(values: Values) -> list[str]:
    return ["-" if pd.isna(values[name]) else f"{values[name]:.3f}" for name in QUALITIES]
