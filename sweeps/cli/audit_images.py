"""`dlqa audit` prints its findings on images."""

import contextlib
import sys
from typing import Any

from sweeps.cli.output import end_audit, print_audit_json, print_table, say
from sweeps.single_model.image_audit_output import findings, other_notes
from sweeps.single_model.image_auditing import audit_images


def audit_images_command(data: str, *, json_output: bool, **options: Any) -> int:
    """Audit a model on images, and return the exit status: 1 if it fails its gate."""
    # Whatever the user's model prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        result = audit_images(data, **{name: value for name, value in options.items() if value is not None})
    if json_output:
        print_audit_json(result, "failures")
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
        for note in other_notes(result):
            say(note)
    return end_audit(result, "failures.npz", options["out"], json_output=json_output)
