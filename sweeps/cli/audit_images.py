"""`dlqa audit` prints its findings on images."""

import contextlib
import sys
from typing import Any

from dlqa_core.base.errors import InputError
from sweeps.cli.output import print_json, print_table, say
from sweeps.single_model.image_audit_output import findings
from sweeps.single_model.image_auditing import audit_images


def audit_images_command(data: str, *, limit: float | None, json_output: bool, **options: Any) -> int:
    """Audit a model on images, and return the exit status: 1 if its robust accuracy is under `limit`."""
    if limit is not None and not 0 <= limit <= 1:
        raise InputError(f"--min-robust-accuracy must be from 0 to 1, not {limit}.")
    # Whatever the user's model prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        result = audit_images(data, **{name: value for name, value in options.items() if value is not None})
    passed = None if limit is None else result.robust_accuracy >= limit
    if json_output:
        print_json(vars(result) | {"passed": passed}, without="failures")
    else:
        for finding in findings(result):
            say(finding, bold=True)
        say()
        rows = [
            [name, f"{share:.3f}", *(f"{each:,}" for each in counts)]
            for name, share, *counts in result.attacks.to_numpy(object)
        ]
        print_table([name.replace("_", " ") for name in result.attacks], rows, text_columns=[0])
        say()
        rows = [[f"{row.epsilon:g}", f"{row.robust_accuracy:.3f}"] for row in result.curve.itertuples()]
        print_table(["epsilon", "robust accuracy"], rows, text_columns=[])
        say()
        for note in result.notes:
            say(note)
    if passed is not None:
        verdict = "Passed: {} reaches" if passed else "Failed: {} is under"
        say(
            f"{verdict.format(f'a robust accuracy of {result.robust_accuracy:.4g}')} the limit of {limit:g}.",
            stderr=json_output,
            bold=True,
        )
    if options["out"]:
        say(f"Wrote report.html and failures.npz to {options['out']}", stderr=True)
    return int(passed is False)
