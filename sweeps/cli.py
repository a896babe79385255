"""The command line. Commands import what they need when called, so that the light ones start fast."""

import logging
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Test deep-learning models under many training contexts, and learn which conclusions hold.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Study = Annotated[str, typer.Argument(help="A study file, or the name of a bundled study.", show_default=False)]
Data = Annotated[
    Path | None, typer.Option(metavar="ROOT", help="The data folder. By default $DLQA_DATA, else dlqa in your cache.")
]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="The most workers. By default, one per core.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"dlqa {metadata.version('dlqa')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def run(
    study: Study,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The result folder. By default dlqa-results/NAME.")
    ] = None,
    data: Data = None,
    workers: Workers = None,
) -> None:
    """Run a study. Running it again resumes or extends it."""
    from sweeps.commands.run import run_command

    raise typer.Exit(run_command(study, out, data, workers))


@app.command()
def plan(study: Study, data: Data = None, workers: Workers = None) -> None:
    """Check a study and its data, count its work and estimate the time. Starts no Ray."""
    from sweeps.commands.plan import plan_command

    plan_command(study, data, workers)


@app.command("list")
def list_() -> None:
    """Show the datasets, methods and bundled studies."""
    from sweeps.commands.listing import list_command

    list_command()


@app.command()
def init(
    study: Annotated[
        str, typer.Argument(help="A bundled study, or a new .yaml file for a copy of quickstart.")
    ] = "quickstart",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write it. By default NAME.yaml.")] = None,
) -> None:
    """Copy a bundled study to edit."""
    from sweeps.commands.init import init_command

    init_command(study, out)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, as a progress bar swaps it in order to print above itself.
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    for package in ("dlqa_core", "sweeps", "analysis"):
        logging.getLogger(package).handlers = [_ToStandardError()]
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app(prog_name="dlqa")
    except ValueError as error:
        from analysis.errors import ResultsError
        from dlqa_core.errors import InputError

        if not isinstance(error, InputError | ResultsError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
