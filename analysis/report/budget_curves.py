"""Draw the failures that each generator has found against the queries that it has spent."""

import math
from collections.abc import Iterator

from analysis.questions.intervals import mean_intervals
from analysis.report import figures
from analysis.report.content import FigureBlock
from analysis.report.data import ReportData, Topic
from analysis.results.layout import KEY, MODEL_COLUMNS
from analysis.results.table import is_usable
from analysis.results.wording import labels

_CURVES = {"natural_idis_by_queries": "realistic", "idis_by_queries": "distinct"}


def budget_curves(report_data: ReportData, topic: Topic) -> Iterator[FigureBlock]:
    """Yield an experiment's curves, beginning with that of the topic's own measure."""
    results = report_data.results
    if "step" not in results:
        return
    for measure in list(_CURVES)[0 if topic.measure.startswith("natural") else 1 :]:
        is_wanted = (results["experiment"] == topic.experiment) & (results["measure"] == measure) & is_usable(results)
        rows = results.loc[is_wanted, results.columns.intersection([*KEY, "value"])].dropna(subset=["value", "step"])
        if rows.empty:
            continue
        rows = rows.assign(panel=labels(rows, ["dataset", "model", "variant"]), series=rows["generator"])
        # Only the models that all the generators ran on, and the steps that all of a generator's runs have.
        met = rows.groupby(["panel", *MODEL_COLUMNS, "metric"])["series"].transform("nunique")
        rows = rows[met == met.groupby(rows["panel"]).transform("max")]
        sizes = rows.groupby(["panel", "series", "step"])["value"].transform("size")
        rows = rows[sizes == sizes.groupby([rows["panel"], rows["series"]]).transform("max")]
        points = mean_intervals(rows, ["panel", "generator", "step"])
        points = points.assign(series=points["generator"].astype("str"), x=points["step"].astype(int))
        what = f"{_CURVES[measure]} discriminatory inputs"
        caption = f"The {what} found against the budget, over all contexts. Bands are 95% intervals."
        yield FigureBlock(
            f"{_CURVES[measure]}-by-queries", caption, figures.curves(points, "model queries", what, highest=math.inf)
        )
