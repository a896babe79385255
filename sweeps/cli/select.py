"""`dlqa select` prints how much of the data a suite covers."""

from typing import Any

from sweeps.cli.options import as_arguments
from sweeps.cli.output import say
from sweeps.interface.one_model import select


def select_command(data: str, unlabelled: str | None, **options: Any) -> None:
    result = select(data, unlabelled, **as_arguments(options))
    say(f"{len(result.suite):,} of {result.candidates:,} images are chosen.", bold=True)
    say(
        f"They cover {result.covered:,} of {result.regions:,} cells, "
        f"and as many at random cover {result.covered_at_random:,}."
    )
    for note in result.notes:
        say(note)
    say(f"Wrote {', '.join(result.files)} to {options['out']}", stderr=True)
