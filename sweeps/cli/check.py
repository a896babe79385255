"""`dlqa check` prints which promises of its contract a method keeps."""

from pathlib import Path

from dlqa_core.base.errors import InputError
from dlqa_core.base.methods import Method
from dlqa_core.base.user_code import blaming, is_reference
from dlqa_core.contracts import contract_results
from dlqa_core.families import FAMILIES
from sweeps.cli.output import say


def check_command(name: str) -> int:
    """Try the method's promises, and return the exit status: 1 if any is broken."""
    family = Method if is_reference(name) else next((each for each in FAMILIES if name in each.available()), None)
    if family is None:
        raise InputError(f"{name!r} is not a method that `dlqa list` shows. Name your own as file.py:Name.")
    with blaming(f"Making {name}"):
        method = family.named(name, Path.cwd())()
    status = 0
    for promise, kept in contract_results(method):
        say(f"{'ok    ' if kept else 'BROKEN'} {promise}")
        status |= not kept
    return status
