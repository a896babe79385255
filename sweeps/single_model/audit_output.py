"""Write the files of an audit of a table."""

import logging
import re
from pathlib import Path

from dlqa_core.auditing.pairs import with_columns
from sweeps.reporting.saving import write_files
from sweeps.single_model.results import Audit

log = logging.getLogger(__name__)

# Pairs must reproduce, so a category such as `-100 to 0`, which calls nothing, is left as it is.
_RUNNABLE = re.compile(r"\s*([=@]|[+-].*[(|!])|[\t\r]", re.DOTALL)


def write_audit(result: Audit, out: Path) -> None:
    # Matplotlib is slow to import, and an audit without files needs none.
    from analysis.report.formats import to_csv
    from sweeps.single_model.audit_report import audit_page

    origins = result.pair_origins.drop(columns="pair")
    pairs = with_columns(result.pairs, {name: own.to_numpy().repeat(2) for name, own in origins.items()})
    files = {"pairs.csv": to_csv(pairs, _RUNNABLE), **audit_page(result)}
    text = pairs.select_dtypes(["object", "str", "string", "category"])
    words = [*pairs.columns, *(word for _, values in text.items() for word in values.astype("str").unique())]
    if any(isinstance(word, str) and _RUNNABLE.match(word) for word in words):
        log.warning("pairs.csv has an apostrophe before text that a spreadsheet would run. pairs.parquet is exact.")
        files["pairs.parquet"] = pairs.to_parquet()
    write_files(out, files)
