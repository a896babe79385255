"""Several commands share these options. Each group is a function from its options to what the command gets."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from sweeps.single_model.roles import ColumnRoles

Columns = list[str] | None
Data = Annotated[
    Path | None,
    typer.Option("--data", metavar="ROOT", help="The data folder. By default $DLQA_DATA, else dlqa in your cache."),
]
Source = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A table file, a folder of images, an .npz file, or a known set of images.",
        show_default=False,
    ),
]
Seed = Annotated[int, typer.Option(help="Of every random choice.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")]
Epsilon = Annotated[
    float | None,
    typer.Option(help="Images: the largest change of a pixel, as a share of its range. By default the data's own."),
]


def with_options(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that replaces each named parameter of a command with the options of its group."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def call(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(**{key: values.pop(key) for key in inspect.signature(group).parameters})
            command(**values)

        parameters = [
            each.replace(kind=each.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for each in (inspect.signature(groups[name]).parameters.values() if name in groups else [own])
        ]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {each.name: each.annotation for each in parameters}
        return call

    return decorate


def as_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Return a command's options as the Python interface takes them, with each group spread out."""
    arguments: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, ColumnRoles):
            arguments |= value._asdict()
        elif name == "form":
            arguments |= dataclasses.asdict(value)
        else:
            arguments |= value if isinstance(value, dict) else {name: value}
    return arguments


_FORM = "Reading a table (detected unless given)"


def table_form(
    separator: Annotated[str | None, typer.Option(help="A character, tab or space.", rich_help_panel=_FORM)] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark: . or ,", rich_help_panel=_FORM)] = None,
    encoding: Annotated[str | None, typer.Option(help="Such as utf-8 or cp1252.", rich_help_panel=_FORM)] = None,
    header: Annotated[
        int | None, typer.Option(help="The line of the names; 0 for none.", rich_help_panel=_FORM)
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.", rich_help_panel=_FORM)] = None,
    text: Annotated[
        Columns,
        typer.Option(metavar="COL", help="A column to keep as written. It can be repeated.", rich_help_panel=_FORM),
    ] = None,
    missing: Annotated[
        Columns,
        typer.Option(metavar="WORD", help="A word for a missing value. It can be repeated.", rich_help_panel=_FORM),
    ] = None,
) -> Any:
    """Gather the options for reading a table into a `Format`."""
    from dlqa_core.data.table_files import Format

    return Format(
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        header=header,
        sheet=sheet,
        text=tuple(text or ()),
        missing=tuple(missing or ()),
    )


_ROLES = "Columns (--positive, --sensitive, --drop and --freeze can be repeated)"


def roles(
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that the model predicts.", rich_help_panel=_ROLES)
    ] = None,
    positive: Annotated[
        Columns,
        typer.Option(
            metavar="VALUE", help="A label of the positive class, or a rule such as '>=70'.", rich_help_panel=_ROLES
        ),
    ] = None,
    sensitive: Annotated[
        Columns,
        typer.Option(
            metavar="COL[:CUTS]",
            help="Such as sex or age:25,65. By default a number is tried over its whole range.",
            rich_help_panel=_ROLES,
        ),
    ] = None,
    drop: Annotated[
        Columns,
        typer.Option(
            metavar="COL", help="A column that the model does not get. It may be sensitive.", rich_help_panel=_ROLES
        ),
    ] = None,
    freeze: Annotated[
        Columns, typer.Option(metavar="COL", help="A column that generators must not change.", rich_help_panel=_ROLES)
    ] = None,
    no_one_hot: Annotated[
        bool, typer.Option("--no-one-hot", help="Take no columns for a one-hot group.", rich_help_panel=_ROLES)
    ] = False,
) -> ColumnRoles:
    """Gather the options that give columns their roles."""
    return ColumnRoles(label, positive or [], sensitive or [], drop or [], freeze or [], not no_one_hot)


_MODEL = "The model"


def own_model(
    model: Annotated[
        str | None,
        typer.Option(
            metavar="SPEC",
            help="file.py:name, module:name, or a .pt2 or .onnx file. By default one is trained.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    preprocess: Annotated[
        str | None,
        typer.Option(
            metavar="SPEC",
            help="A function from a DataFrame, or a tensor of images, to the model's input.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    classes: Annotated[
        Columns,
        typer.Option(metavar="A,B,...", help="The label that each output is about, in order.", rich_help_panel=_MODEL),
    ] = None,
    outputs: Annotated[
        str | None,
        typer.Option(
            help="logits, probabilities, log_probabilities, classes or estimates. By default detected.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda or cuda:N. By default, where the module is.", rich_help_panel=_MODEL)
    ] = None,
) -> dict[str, Any]:
    """Gather the options that describe the user's model."""
    # A label that holds a comma is given by repeating the option.
    order = classes[0].split(",") if classes and len(classes) == 1 else classes
    return {"model": model, "preprocess": preprocess, "outputs": outputs, "classes": order, "device": device}


_AUDIT, _GATES = "Auditing a table", "Gates for a table (exit with 1 if one fails)"


def table_audit(
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="AMOUNT",
            help="Audit the model's number, which may move this far between twins.",
            rich_help_panel=_AUDIT,
        ),
    ] = None,
    swap: Annotated[
        Columns,
        typer.Option(
            metavar="COL:FILE", help="A column of text, and a table of each group's terms.", rich_help_panel=_AUDIT
        ),
    ] = None,
    checks: Annotated[
        int | None, typer.Option(help="Each generator's budget. By default 1,000.", rich_help_panel=_AUDIT)
    ] = None,
    real_rows_only: Annotated[
        bool,
        typer.Option(
            "--real-rows-only", help="Ask the model only about real rows and their twins.", rich_help_panel=_AUDIT
        ),
    ] = False,
    rows_per_call: Annotated[
        int | None, typer.Option(metavar="N", help="The most rows in one call to the model.", rich_help_panel=_AUDIT)
    ] = None,
    max_queries: Annotated[
        int | None, typer.Option(metavar="N", help="The most rows in all calls together.", rich_help_panel=_AUDIT)
    ] = None,
    max_discriminated_percent: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT", help="Fail if more real rows get another prediction than a twin.", rich_help_panel=_GATES
        ),
    ] = None,
    min_parity_ratio: Annotated[
        float | None,
        typer.Option(
            metavar="RATIO", help="Fail if the lowest selection rate over the highest is less.", rich_help_panel=_GATES
        ),
    ] = None,
    max_odds_difference: Annotated[
        float | None,
        typer.Option(
            metavar="GAP", help="Fail if true or false positive rates differ by more.", rich_help_panel=_GATES
        ),
    ] = None,
) -> dict[str, Any]:
    """Gather the options that only an audit of a table has, with None for those that were not given."""
    return locals() | {"real_rows_only": real_rows_only or None}


_IMAGES = "Reading images"


def image_format_options(
    size: Annotated[
        str | None, typer.Option(metavar="H[,W]", help="Resize them to this.", rich_help_panel=_IMAGES)
    ] = None,
    channels: Annotated[int | None, typer.Option(help="1 for grey, 3 for colour.", rich_help_panel=_IMAGES)] = None,
    bounds: Annotated[
        str | None,
        typer.Option(
            metavar="LOW,HIGH", help="The model's values of black and white. By default 0,1.", rich_help_panel=_IMAGES
        ),
    ] = None,
) -> dict[str, Any]:
    """Gather the options for reading images, leaving out those that were not given."""
    sides = _numbers("--size", size and size.lower().replace("x", ","), int, (1, 2))
    given = {
        "size": sides and (sides * 2)[:2],
        "channels": channels,
        "bounds": _numbers("--bounds", bounds, float, (2,)),
    }
    return {name: value for name, value in given.items() if value is not None}


def _numbers(option: str, text: str | None, kind: type, counts: tuple[int, ...]) -> tuple[Any, ...] | None:
    """Parse an option's comma-separated numbers, of which there must be one of `counts`."""
    try:
        if text is None or len(numbers := tuple(map(kind, text.split(",")))) in counts:
            return None if text is None else numbers
    except ValueError:
        pass
    raise typer.BadParameter(f"Expected {' or '.join(map(str, counts))} numbers parted by a comma.", param_hint=option)
