"""Show discriminated pairs, in the data's own words."""

import json
from collections.abc import Iterator

import pandas as pd

from analysis.report.content import Answer, Section, TableBlock
from analysis.report.data import ReportData
from analysis.results.table import BLOCK, MODEL, plain_text

ORDER = 70

_EXAMPLES_PER_DATASET = 4


def sections(report_data: ReportData) -> Iterator[Section]:
    if report_data.folder and len(pairs := report_data.folder.samples("pairs")):
        method = "The two inputs of a pair differ only in the marked sensitive columns, yet get different predictions."
        tables = [_examples(dataset, own) for dataset, own in pairs.groupby("dataset")]
        yield Section("pairs", "Examples of discrimination", method, Answer(blocks=[*tables]))


def _examples(dataset: str, pairs: pd.DataFrame) -> TableBlock:
    """Return a table of a few pairs, from as many different contexts, and then generators, as there are.

    In `pairs`, the two members of a pair are neighbouring rows.
    """
    pairs = pairs.reset_index(drop=True)
    firsts = (
        pairs[pairs["member"] == 0].drop_duplicates("words").drop_duplicates([*BLOCK, "context", *MODEL, "generator"])
    )
    turn = firsts.groupby("context").cumcount()
    # Each context begins at another generator.
    turn = (turn - firsts.groupby("context").ngroup()) % firsts.groupby("context")["run"].transform("size")
    chosen = turn.sort_values(kind="stable").index[:_EXAMPLES_PER_DATASET]

    columns: dict[str, list[str]] = {}
    marked = set()
    for number, first in enumerate(chosen, 1):
        members = plain_text(pairs.loc[[first, first + 1]]).to_dict("records")
        words = [json.loads(member["words"]) for member in members]
        columns.setdefault("column", ["(context)", "(generator)", *words[0], "(prediction)"])
        sides = [
            [each["context"], each["generator"], *own.values(), each["prediction"]]
            for each, own in zip(members, words, strict=True)
        ]
        for side, values in zip("ab", sides, strict=True):
            columns[f"{number}{side}"] = values
            marked |= {(row, f"{number}{side}") for row, (a, b) in enumerate(zip(*sides, strict=True)) if a != b}
    return TableBlock(dataset, f"Discriminated pairs in {dataset}.", pd.DataFrame(columns), marked=frozenset(marked))
