"""Turn the findings of an audit of a table into sentences and files."""

import logging
import re
from pathlib import Path

from sweeps.reporting.saving import write_files
from sweeps.single_model.results import Audit

log = logging.getLogger(__name__)

_PAIRS_SHOWN = 10
# Pairs must reproduce, so a category such as `-100 to 0`, which calls nothing, is left as it is.
_RUNNABLE = re.compile(r"\s*([=@]|[+-].*[(|!])|[\t\r]", re.DOTALL)


def findings(result: Audit) -> list[str]:
    (low, high), checks = result.input_space_interval, result.generators["checks"].max()
    return [
        *(f"dlqa cannot vouch for these figures. {doubt}" for doubt in result.doubts),
        f"{result.discriminated_rows:,} of {result.rows:,} real rows ({result.discriminated_percent:.3g}%) get another "
        "prediction when only their sensitive columns change.",
        f"So does {result.input_space_percent:.3g}% of the input space (95% interval: {low:.3g}% to {high:.3g}%, from "
        f"{result.input_space_draws:,} uniform draws).",
        f"The generators found {result.idis:,} distinct discriminatory inputs, in {checks:,} checks each.",
    ]


def other_notes(result: Audit) -> list[str]:
    """Return the notes that the findings do not give already."""
    return [note for note in result.notes if note not in result.doubts]


def write_audit(result: Audit, out: Path) -> None:
    from analysis.report.build import PAGE, render
    from analysis.report.content import Answer, Section, TableBlock
    from analysis.report.formats import to_csv

    shown = result.pairs.head(2 * _PAIRS_SHOWN)
    shown = shown[[*shown.columns[-2:], *shown.columns[:-2]]].astype("str").fillna("(missing)")
    marked = frozenset(
        (row, name) for name in shown for row in range(len(shown)) if shown[name][row] != shown[name][row ^ 1]
    )
    rules = [
        f"Where {row.rule}, {row.discriminated_percent:.3g}% of {row.rows:,} rows are discriminated against: "
        f"{row.of_all_discriminated_percent:.0f}% of all that are."
        for row in result.rules.itertuples()
    ]
    no_rules = "No region stands out." if result.discriminated_rows else "No real row is discriminated against."
    sections = [
        Section(
            "found",
            "Discrimination",
            "",
            Answer(findings(result), [TableBlock("generators", "At an equal budget.", result.generators)]),
        ),
        Section("notes", "Notes", "", Answer(other_notes(result))),
        Section(
            "regions",
            "Where it concentrates",
            "The most affected leaves of a shallow decision tree. They describe the real rows, and are no test.",
            Answer(rules or [no_rules]),
        ),
        Section(
            "groups",
            "Rates per group",
            "A model can treat groups unequally through proxies for the sensitive columns. That shows only here.",
            Answer(blocks=[TableBlock("rates", "Shares run from 0 to 1.", result.groups)]),
        ),
        Section(
            "pairs",
            "Examples",
            "Two rows make a pair. pairs.csv has them all: real rows first, then the nearest generated ones.",
            Answer(
                blocks=[
                    TableBlock("first", "The first pairs.", shown, marked=marked) if len(shown) else "None was found."
                ]
            ),
        ),
    ]
    files = {"pairs.csv": to_csv(result.pairs, _RUNNABLE), PAGE: render("Audit", sections, exports=False)[PAGE]}
    text = result.pairs.select_dtypes(["object", "str", "string", "category"])
    words = [*result.pairs.columns, *(word for _, values in text.items() for word in values.astype("str").unique())]
    if any(isinstance(word, str) and _RUNNABLE.match(word) for word in words):
        log.warning("pairs.csv has an apostrophe before text that a spreadsheet would run. pairs.parquet is exact.")
        files["pairs.parquet"] = result.pairs.to_parquet()
    write_files(out, files)
