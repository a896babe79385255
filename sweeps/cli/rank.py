"""`dlqa rank` prints tables of ranks."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dlqa_core.data.table_files import Format
from sweeps.cli.output import print_table, say
from sweeps.reporting.ranking import rank_file


def rank_command(file: Path, form: Format, *, within: Sequence[str], as_json: bool, **options: Any) -> None:
    blocks = rank_file(file, form, within=within, **options)
    if as_json:
        ranks = {block: ranked["rank"].to_dict() for block, ranked in blocks.items()}
        print(json.dumps(ranks if within else ranks[""], indent=2))
        return
    for number, (block, ranked) in enumerate(blocks.items()):
        if within:
            say(f"\n{block}" if number else block, bold=True)
        lines = [
            ["-" if pd.isna(row.rank) else row.rank, row.Index, f"{row.size:,}", *map(_figure, (row.median, row.mean))]
            for row in ranked.itertuples()
        ]
        print_table(["rank", ranked.index.name, "values", "median", "mean"], lines, text_columns=[1])


def _figure(value: float) -> str:
    return "-" if pd.isna(value) else f"{value:.6g}"
