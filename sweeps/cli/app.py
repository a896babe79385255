"""Declare the commands and their options. Each imports what it needs when called, so the light ones start fast."""

import atexit
import errno
import gc
import logging
import os
import shlex
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer

from sweeps.cli import options
from sweeps.cli.options import AsJson, Columns, Data, Epsilon, Seed, Source, with_options
from sweeps.execution.interrupts import interruptible
from sweeps.single_model.roles import ColumnRoles

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)

app = typer.Typer(
    help="Test deep-learning models under many training contexts, and learn which conclusions hold.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Study = Annotated[str, typer.Argument(help="A study file, or the name of a bundled study.", show_default=False)]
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
    address: Annotated[
        str | None, typer.Option(metavar="ADDR", help="A Ray cluster to join: HOST:PORT, or auto.")
    ] = None,
    gpu_share: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Of a GPU per worker; 0 for none. By default 0.25 or more.")
    ] = None,
    track: Annotated[
        str | None, typer.Option(metavar="TOOL", help="Also log the trials for tensorboard or mlflow.")
    ] = None,
) -> None:
    """Run a study. Running it again resumes or extends it."""
    resume = f"All that was finished is stored. To resume, run: {shlex.join(['dlqa', *sys.argv[1:]])}"
    if address and "SLURM_JOB_ID" in os.environ:  # that address ends with the job
        resume = "All that was finished is stored. To resume, submit the job again."
    with interruptible(resume) as interrupts:
        try:
            from sweeps.cli.run import run_command

            status = run_command(
                study, out, data=data, workers=workers, address=address, gpu_share=gpu_share, track=track
            )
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
    from sweeps.cli.status import status_command

    raise typer.Exit(status_command(out))


@app.command()
def plan(study: Study, data: Data = None, workers: Workers = None) -> None:
    """Check a study and its data, count its work and estimate its time and disk space. Starts no Ray."""
    from sweeps.cli.plan import plan_command

    plan_command(study, data, workers)


@app.command()
@with_options(form=options.table_form)
def report(
    results: Annotated[
        Path, typer.Argument(help="A result folder, or a file of your own results.", show_default=False)
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. By default the result folder.")
    ] = None,
    *,
    form: Any,
) -> None:
    """Write the HTML report, with its figures and tables. Works while a study runs."""
    from sweeps.reporting.report import report_on

    print(report_on(results, out, form))


@app.command()
@with_options(form=options.table_form)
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
    *,
    form: Any,
) -> None:
    """Give the groups in anyone's results their Scott-Knott ranks; 1 is best."""
    from sweeps.cli.rank import rank_command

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


_one_model = with_options(
    model=options.own_model, roles=options.roles, image_format=options.image_format_options, form=options.table_form
)


@app.command()
@_one_model
@with_options(for_tables=options.table_audit)
def audit(
    data: Source,
    *,
    for_tables: dict[str, Any],
    epsilon: Epsilon = None,
    attack: Annotated[
        Columns,
        typer.Option(metavar="NAME", help="Images: by default several that suit the model. It can be repeated."),
    ] = None,
    inputs: Annotated[int | None, typer.Option(help="Images: how many to attack. By default 1,000.")] = None,
    min_robust_accuracy: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Images: exit with 1 if fewer withstand the attacks.")
    ] = None,
    detector: Annotated[
        str, typer.Option(metavar="NAME", help="What tells familiar failures from others, or none.")
    ] = "mahalanobis",
    seed: Seed = 0,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write the report and the failures.")] = None,
    as_json: AsJson = False,
    root: Data = None,
    model: dict[str, Any],
    roles: ColumnRoles,
    image_format: dict[str, Any],
    form: Any,
) -> None:
    """Test one model: for fairness on a table, or for robustness on images."""
    from sweeps.single_model.provenance import COMMAND
    from sweeps.single_model.sources import holds_images, table_options

    common = {"detector": detector, "seed": seed, "out": out, "json_output": as_json, **model}
    for_images = {"epsilon": epsilon, "inputs": inputs, "min_robust_accuracy": min_robust_accuracy, **image_format}
    is_images = holds_images(
        data,
        for_tables=for_tables | {"sensitive": roles.sensitive} | table_options(roles, form),
        for_images=for_images | {"attack": attack},
    )
    typed = COMMAND.set(shlex.join(["dlqa", *sys.argv[1:]]))
    try:
        if is_images:
            from sweeps.cli.audit_images import audit_images_command

            common |= for_images | {"attacks": attack, "label": roles.label, "root": root}
            raise typer.Exit(audit_images_command(data, **common))
        from sweeps.cli.audit import audit_command

        raise typer.Exit(audit_command(data, form, roles, **for_tables, **common))
    finally:
        COMMAND.reset(typed)


@app.command()
@_one_model
def enhance(
    data: Source,
    *,
    requirement: Annotated[float, typer.Option(metavar="SHARE", help="The quality to reach.")] = 0.8,
    judged_by: Annotated[str, typer.Option(help="static_quality or adaptive_quality.")] = "static_quality",
    rounds: Annotated[int | None, typer.Option(help="The budget. By default 20.")] = None,
    seconds: Annotated[float | None, typer.Option(help="The budget, in place of rounds.")] = None,
    max_accuracy_drop: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Roll back and stop once accuracy has fallen by more.")
    ] = None,
    generator: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default adf, or fgsm_pgd for images.")
    ] = None,
    selector: Annotated[str | None, typer.Option(metavar="NAME", help="By default km_st.")] = None,
    detector: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also measure quality on familiar and on unfamiliar failures.")
    ] = None,
    share: Annotated[float, typer.Option(help="Of each round's failures, to retrain on.")] = 0.1,
    epsilon: Epsilon = None,
    inputs: Annotated[int, typer.Option(help="The test inputs that measure quality.")] = 1000,
    training_inputs: Annotated[int, typer.Option(help="Those that each round's failures start from.")] = 5000,
    epochs: Annotated[int | None, typer.Option(help="Per round. By default 100, or 5 for images.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="By default 0.005, or 0.001 for images.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="By default 256, or 64 for images.")] = None,
    seed: Seed = 0,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the weights and the report.")] = Path(
        "dlqa-enhanced"
    ),
    json_output: AsJson = False,
    root: Data = None,
    model: dict[str, Any],
    roles: ColumnRoles,
    image_format: dict[str, Any],
    form: Any,
) -> None:
    """Retrain one model on its own failures, until it is fair (tables) or robust (images) enough."""
    given = dict(locals())
    from sweeps.cli.enhance import enhance_command

    raise typer.Exit(enhance_command(**given))


@app.command()
@_one_model
def prioritise(
    data: Source,
    unlabelled: Annotated[str, typer.Argument(help="The inputs to order, of the same kind.", show_default=False)],
    *,
    method: Annotated[
        Columns,
        typer.Option(
            metavar="NAME", help="By default deepgini; for regression, dropout. Further ones add their scores."
        ),
    ] = None,
    task: Annotated[str, typer.Option(help="classification or regression.")] = "classification",
    seed: Seed = 0,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the order.")] = Path("dlqa-priorities"),
    root: Data = None,
    model: dict[str, Any],
    roles: ColumnRoles,
    image_format: dict[str, Any],
    form: Any,
) -> None:
    """Order unlabelled inputs so that the model's likely failures come first. DATA is its labelled training data."""
    given = dict(locals())
    from sweeps.cli.prioritise import prioritise_command

    prioritise_command(**given)


@app.command()
@with_options(image_format=options.image_format_options)
def select(
    data: Annotated[
        str, typer.Argument(help="Images like the training data. They need no labels.", show_default=False)
    ],
    unlabelled: Annotated[str | None, typer.Argument(help="The images to choose from. By default DATA.")] = None,
    *,
    count: Annotated[int, typer.Option(metavar="N", help="How many to choose.", show_default=False)],
    dimensions: Annotated[int, typer.Option(min=1, max=64, help="Of the code that describes an image.")] = 4,
    epochs: Annotated[int | None, typer.Option(help="Of the VAE. By default enough for 100,000 images.")] = None,
    seed: Seed = 0,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the suite.")] = Path("dlqa-suite"),
    root: Data = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. By default, a GPU that works.")] = None,
    image_format: dict[str, Any],
) -> None:
    """Choose a suite of images that spreads over all the kinds in the data. It needs no model."""
    given = dict(locals())
    from sweeps.cli.select import select_command

    select_command(**given)


@app.command()
def verdicts(
    results: Annotated[Path, typer.Argument(help="A result folder.", show_default=False)],
    *,
    mismatches: Annotated[
        bool, typer.Option("--mismatches", help="Only those that some model disagrees with.")
    ] = False,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Where the study has several.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path("dlqa-verdicts"),
) -> None:
    """Write contact sheets of a study's generated tests, and a table for your verdicts on them."""
    from sweeps.cli.output import say
    from sweeps.reporting.verdicts import TEMPLATE, write_verdict_sheets

    tests, sheets = write_verdict_sheets(results, out, dataset, mismatches=mismatches)
    say(f"Wrote {tests:,} tests on {sheets} sheets to {out}")
    say(f"In {TEMPLATE}, give each its class, or `invalid`. Name it as `verdicts` in the study, and run again.")


@app.command()
def check(
    method: Annotated[str, typer.Argument(help="file.py:Name, or an installed method.", show_default=False)],
) -> None:
    """Run dlqa's contract tests on a generator, metric or context of your own."""
    from sweeps.cli.check import check_command

    raise typer.Exit(check_command(method))


@app.command("list")
def list_() -> None:
    """Show the datasets, methods and bundled studies."""
    from sweeps.cli.listing import list_command

    list_command()


@app.command()
def init(
    study: Annotated[
        str, typer.Argument(help="A bundled study, or a new .yaml file for a copy of quickstart.")
    ] = "quickstart",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write it. By default NAME.yaml.")] = None,
) -> None:
    """Copy a bundled study to edit."""
    from sweeps.studyfile.bundled import copy_study

    target = copy_study(study, out)
    print(f"Wrote {target}. Edit it, then run: dlqa run {shlex.quote(str(target))}")


class _ToStandardError(logging.Handler):
    """Print each log message, without decoration, on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, as a progress bar swaps it in order to print above itself.
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    """Run the command line.

    Results go to standard output, and progress to standard error. A command exits with one of these statuses:

    - 0 if it is done.
    - 1 if cells failed, the results could not be written, the cluster was lost, an audit's gate failed, a requirement
      was not met, or a contract was broken.
    - 2 for bad input.
    - 130 or 143 if Ctrl-C or SIGTERM stopped it.
    """
    for package in ("dlqa_core", "sweeps", "analysis"):
        logging.getLogger(package).handlers = [_ToStandardError()]
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app(prog_name="dlqa")
    except ValueError as error:
        from analysis.errors import ResultsError
        from dlqa_core.base.errors import InputError
        from sweeps.execution.errors import ClusterError

        if not isinstance(error, InputError | ResultsError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, ClusterError) else 2)
    finally:
        # Collecting PyTorch's objects on the way out would take a second or two.
        atexit.register(gc.freeze)
