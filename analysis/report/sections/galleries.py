"""Show failing images beside their seeds."""

from collections.abc import Iterator

import pandas as pd

from analysis.report.content import Answer, FigureBlock, Section
from analysis.report.data import ReportData
from analysis.report.pictures import failure_tiles, gallery
from analysis.results.layout import MODEL_COLUMNS, PROCEDURE_COLUMNS
from analysis.results.wording import labels

ORDER = 70
_METHOD = (
    "Each failure stands to the right of the image that it was made from. Below are the true class and the predicted "
    "one or, for a discriminated pair, the two predictions."
)


def sections(report_data: ReportData) -> Iterator[Section]:
    if report_data.folder and len(images := report_data.folder.samples("images", keep=_one_cell_each)):
        figures = [_figure(dataset, name, own) for (dataset, name), own in images.groupby(["dataset", "experiment"])]
        yield Section("gallery", "Examples of failures", _METHOD, Answer(blocks=[*figures]))


def _one_cell_each(records: pd.DataFrame) -> pd.Series:
    """Mark the records of one cell for each dataset, experiment and generator.

    It is that of the first usable model, in the variant with the most examples (the last of equals).
    """
    cell = records.groupby([*MODEL_COLUMNS, *PROCEDURE_COLUMNS]).ngroup()
    merit = pd.DataFrame(
        {
            "is_usable": records["status"] == "ok",
            "model": -records.groupby(MODEL_COLUMNS).ngroup(),
            "examples": cell.map(cell.value_counts()),
            "cell": cell,
        }
    )
    best = records.loc[merit.sort_values(list(merit)).index].groupby(["dataset", "experiment", "generator"]).tail(1)
    return cell.isin(cell[best.index])


def _figure(dataset: str, experiment: str, images: pd.DataFrame) -> FigureBlock:
    named = images.assign(row=labels(images, ["generator", "variant", "group"]))
    rows = {name: failure_tiles(own) for name, own in named.groupby("row", sort=False)}
    variants = "".join(
        f", with {each}" for each in images["variant"].unique() if each and images["variant"].nunique() == 1
    )
    return FigureBlock(f"{dataset}-{experiment}", f"From {experiment} on {dataset}{variants}.", gallery(rows))
