"""`dlqa prioritise` prints the top of an order."""

import contextlib
import sys
from typing import Any

from dlqa_core.base.errors import InputError
from sweeps.cli.options import as_arguments
from sweeps.cli.output import print_table, say
from sweeps.interface.one_model import prioritise

_ROWS_SHOWN = 10


def prioritise_command(data: str, unlabelled: str, **options: Any) -> None:
    arguments = as_arguments(options)
    sensitive, freeze, _ = map(arguments.pop, ("sensitive", "freeze", "one_hot"))
    if sensitive or freeze:
        raise InputError("--sensitive and --freeze play no part in an order.")
    with contextlib.redirect_stdout(sys.stderr):
        result = prioritise(data, unlabelled, **arguments)
    say(f"{len(result.order):,} inputs are ordered by {result.method}. Label them from the top.", bold=True)
    say()
    shown = result.order.iloc[:_ROWS_SHOWN, : result.order.columns.get_loc("score") + 1]
    rows = [[f"{each:.4g}" if isinstance(each, float) else each for each in row] for row in shown.to_numpy(object)]
    print_table(list(shown), rows, text_columns=[1, 2])
    say()
    for note in result.notes:
        say(note)
    say(f"Wrote {' and '.join(result.files)} to {options['out']}", stderr=True)
