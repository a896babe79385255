"""The command line. Commands import what they need when called, so that the light ones start fast."""

import atexit
import errno
import gc
import logging
import os
import shlex
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from sweeps.stopping import interruptible

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)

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
Columns = list[str] | None

_FORM = "Reading the file (detected unless given)"
Separator = Annotated[str | None, typer.Option(help="A character, tab or space.", rich_help_panel=_FORM)]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark: . or ,", rich_help_panel=_FORM)]
Encoding = Annotated[str | None, typer.Option(help="Such as utf-8 or cp1252.", rich_help_panel=_FORM)]
Header = Annotated[int | None, typer.Option(help="The line of the names; 0 for none.", rich_help_panel=_FORM)]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook.", rich_help_panel=_FORM)]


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
    address: Annotated[
        str | None, typer.Option(metavar="ADDR", help="A Ray cluster to join: HOST:PORT, or auto.")
    ] = None,
    gpu_share: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of a GPU per worker; 0 for none. By default 0.25 or more.")
    ] = None,
) -> None:
    """Run a study. Running it again resumes or extends it."""
    resume = f"All that was finished is stored. To resume, run: {shlex.join(['dlqa', *sys.argv[1:]])}"
    if address and "SLURM_JOB_ID" in os.environ:  # that address ends with the job
        resume = "All that was finished is stored. To resume, submit the job again."
    with interruptible() as interrupts:
        try:
            from sweeps.commands.run import run_command
            from sweeps.resources import Placement

            status = run_command(study, out, data, Placement(address, workers, gpu_share), interrupts)
        except BaseException as error:
            # Code that is interrupted may turn the interrupt into any other exception.
            if interrupts.received or isinstance(error, KeyboardInterrupt):
                print(f"\nStopped. {resume}", file=sys.stderr)
                raise typer.Exit(interrupts.exit_status) from None
            if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
                print(f"Error: cannot write the results: {error.strerror}. {resume}", file=sys.stderr)
                raise typer.Exit(1) from None
            raise
    raise typer.Exit(status)


@app.command()
def status(out: Annotated[Path, typer.Argument(metavar="DIR", help="A result folder.", show_default=False)]) -> None:
    """Show a study's progress and failures. Works while it runs."""
    from sweeps.commands.status import status_command

    raise typer.Exit(status_command(out))


@app.command()
def plan(study: Study, data: Data = None, workers: Workers = None) -> None:
    """Check a study and its data, count its work and estimate the time. Starts no Ray."""
    from sweeps.commands.plan import plan_command

    plan_command(study, data, workers)


@app.command()
def report(
    results: Annotated[
        Path, typer.Argument(help="A result folder, or a file of your own results.", show_default=False)
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. By default the result folder.")
    ] = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet: Sheet = None,
) -> None:
    """Write the HTML report, with its figures and tables. Works while a study runs."""
    from sweeps.commands.report import report_command
    from sweeps.tables import Format

    form = Format(separator=separator, decimal=decimal, encoding=encoding, header=header, sheet=sheet)
    report_command(results, out, form)


@app.command()
def rank(
    file: Annotated[Path, typer.Argument(help="A long or wide table, or a result folder.", show_default=False)],
    by: Annotated[
        Columns, typer.Option(metavar="COL", help="The column of groups. Without it, columns are groups.")
    ] = None,
    value: Annotated[Columns, typer.Option(metavar="COL", help="The column or measure to rank on.")] = None,
    within: Annotated[Columns, typer.Option(metavar="COL", help="Rank apart for each value of this column.")] = None,
    minimise: Annotated[bool, typer.Option("--minimise", help="Smaller values are better.")] = False,
    variant: Annotated[str, typer.Option(help="nonparametric, parametric, esd_v2 or classic.")] = "nonparametric",
    as_json: Annotated[bool, typer.Option("--json", help="Print a mapping from each name to its rank.")] = False,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet: Sheet = None,
) -> None:
    """Give the groups in anyone's results their Scott-Knott ranks; 1 is best."""
    from sweeps.commands.rank import rank_command
    from sweeps.tables import Format

    form = Format(separator=separator, decimal=decimal, encoding=encoding, header=header, sheet=sheet)
    rank_command(
        file,
        form,
        by=by or [],
        values=value or [],
        within=within or [],
        minimise=minimise,
        variant=variant,
        as_json=as_json,
    )


@app.command()
def audit(
    data: Annotated[Path, typer.Argument(help="A table file.", show_default=False)],
    label: Annotated[str, typer.Option(metavar="COL", help="The column that the model predicts.")],
    positive: Annotated[str, typer.Option(metavar="VALUE", help="The label of the positive class.")],
    sensitive: Annotated[
        list[str],
        typer.Option(metavar="COL[:CUTS]", help="Such as sex or age:25,65. A number is cut at its median by default."),
    ],
    drop: Annotated[Columns, typer.Option(metavar="COL", help="A column that the model does not get.")] = None,
    freeze: Annotated[Columns, typer.Option(metavar="COL", help="A column that generators must not change.")] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help="file.py:name, module:name or a .pt2 file. By default one is trained."),
    ] = None,
    preprocess: Annotated[
        str | None, typer.Option(metavar="SPEC", help="A function from a DataFrame to the model's input.")
    ] = None,
    outputs: Annotated[
        str | None, typer.Option(help="logits, probabilities, log_probabilities or classes. By default detected.")
    ] = None,
    checks: Annotated[int, typer.Option(help="Each generator's budget.")] = 1000,
    seed: Annotated[int, typer.Option(help="Of every random choice.")] = 0,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write report.html and pairs.csv.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    max_discriminated_percent: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit with 1 if more of the real rows are discriminated against."),
    ] = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet: Sheet = None,
) -> None:
    """Test one model for discrimination. --sensitive, --drop and --freeze can be repeated."""
    from sweeps.commands.audit import audit_command
    from sweeps.tables import Format

    status = audit_command(
        data,
        Format(separator=separator, decimal=decimal, encoding=encoding, header=header, sheet=sheet),
        sensitive=sensitive,
        limit=max_discriminated_percent,
        json_output=as_json,
        label=label,
        positive=positive,
        drop=drop or [],
        freeze=freeze or [],
        model=model,
        preprocess=preprocess,
        outputs=outputs,
        checks=checks,
        seed=seed,
        out=out,
    )
    raise typer.Exit(status)


@app.command()
def check(
    method: Annotated[str, typer.Argument(help="file.py:Name, or an installed method.", show_default=False)],
) -> None:
    """Run dlqa's contract tests on a generator, metric or context of your own."""
    from sweeps.commands.check import check_command

    raise typer.Exit(check_command(method))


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
    finally:
        # Collecting PyTorch's objects on the way out would take a second or two.
        atexit.register(gc.freeze)
