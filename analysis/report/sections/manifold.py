"""Report on the `selection` and `manifold` experiments: the suites that criteria select, and generated tests."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from analysis.questions.intervals import mean_intervals, with_margins
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.report.pictures import Tile, covered_plane, gallery
from analysis.results.table import BLOCK, MODEL, is_usable
from analysis.results.wording import labels, listed

ORDER = 10
_SELECTION_METHOD = (
    "Every criterion walks the same pool in the same order, and keeps an input only if it covers something new. "
    "`none` keeps them all, up to the budget. A curve goes flat where its criterion ran out of inputs."
)
_GENERATION_METHOD = (
    "A generated label may be wrong, so a mismatch is no failure. A failure is a valid image on which the model "
    "disagrees with the verdict. Verdicts are model-labelled, by a panel of classifiers, unless the study names a file "
    "of your own. A panel rejects the hardest valid images too, so its figures are a proxy."
)
_PICTURES_METHOD = "From the first model of each dataset."
_MOST_REPORTED = 6
_MODEL_KEY = [*BLOCK, "context", *MODEL]


def sections(report_data: ReportData) -> Iterator[Section]:
    for kind, title, method, answer in (
        ("selection", "Which criterion builds the best suite?", _SELECTION_METHOD, _suites),
        ("manifold", "Do generated tests find real failures?", _GENERATION_METHOD, _tests),
    ):
        for name, named, rows in report_data.experiments(kind, title):
            yield build_section(name, named, method, rows, partial(answer, rows))
    if report_data.folder and (blocks := list(_pictures(report_data))):
        yield Section("manifold-pictures", "The manifold in pictures", _PICTURES_METHOD, Answer(blocks=[*blocks]))


def _final(rows: pd.DataFrame, name: str, rival: str) -> TableBlock:
    """Return a table of every measure's final mean, with its margin."""
    by = ["dataset", "model", "context", "variant", "generator", "metric"]
    means = mean_intervals(rows[rows["step"].isna()], [*by, "measure"])
    return TableBlock(name, "Every measure.", with_margins(means, by), folded=True, rival=rival)


def _suites(rows: pd.DataFrame, usable_only: bool) -> Answer:
    rows = rows[is_usable(rows)] if usable_only else rows
    case, findings = ["dataset", "model", "generator", "variant"], []
    found = rows[rows["measure"] == "failures_per_budget"]
    for name, own in list(found.groupby(labels(found, case)))[:_MOST_REPORTED]:
        means = own.groupby("metric")["value"].mean().sort_values(ascending=False)
        told = listed(f"{100 * share:.1f} for {metric}" for metric, share in means.items())
        findings.append(f"On {name}, the failures for each 100 of the budget are {told}.")
    means = mean_intervals(rows[rows["measure"] == "failures_so_far"], [*BLOCK, "generator", "metric", "step"])
    points = means.assign(panel=labels(means, case), series=means["metric"], x=means["step"])
    curves = figures.curves(points, "suite size", "failures", highest=np.inf)
    return Answer(
        findings,
        [
            FigureBlock("curves", "Failures against suite size, over all contexts, with 95% intervals.", curves),
            _final(rows, "suites", "metric"),
        ],
    )


def _tests(rows: pd.DataFrame, usable_only: bool) -> Answer:
    rows = rows[is_usable(rows)] if usable_only else rows
    cases = rows.astype({"measure": "str"}).assign(case=labels(rows, ["generator", "dataset", "model", "variant"]))
    means = cases.pivot_table("value", "case", "measure").reindex(
        columns=["tests", "validity", "mismatches", "failures"]
    )
    findings = [
        f"Of {row.tests:,.0f} tests by {row.Index}, {row.validity:.0%} are valid. The model has {row.mismatches:,.1f} "
        f"raw mismatches and {row.failures:,.1f} failures."
        for row in means.dropna().head(2 * _MOST_REPORTED).itertuples()
    ]
    for measure, sentence in (("validity", "The verdicts are: {}."), ("fid", "FID is {}.")):
        if len(notes := rows.loc[rows["measure"] == measure, "note"].dropna().unique()):
            findings.append(sentence.format("; ".join(notes[:_MOST_REPORTED])))
    return Answer(findings, [_final(rows, "tests", "generator")])


def _of_first_models(records: pd.DataFrame) -> pd.Series:
    """Mark the records of the first model of each dataset and experiment."""
    model = records.groupby(_MODEL_KEY).ngroup()
    return model == model.groupby([records["dataset"], records["experiment"]]).transform("min")


def _tiles(records: pd.DataFrame, captions: pd.Series) -> list[Tile]:
    rows = zip(records["image"].head(12), records["shape"], captions, strict=False)
    return [Tile([np.reshape(image, shape) / 255], caption) for image, shape, caption in rows]


def _pictures(report_data: ReportData) -> Iterator[Block]:
    """Yield figures of the covered planes, the regions that suites miss, and the generated tests."""
    assert report_data.folder is not None
    planes, gaps, tests = (
        report_data.folder.samples(name, keep=_of_first_models) for name in ("planes", "gaps", "generated")
    )
    for row in planes.drop_duplicates("dataset").head(_MOST_REPORTED).itertuples() if len(planes) else ():
        caption = (
            f"Training images of {row.dataset} in the two dimensions that vary most. The darker a cell, the more of "
            f"them the suite of {row.metric} covers. A dimension with a variance near 0 is noise; they are "
            f"{listed(f'{each:.2g}' for each in row.variances)}."
        )
        points, covered = np.reshape(row.points, (-1, 2)), row.covered
        yield FigureBlock(
            f"{row.dataset}-plane",
            caption,
            covered_plane(np.reshape(row.cuts, (2, -1)), covered, points, row.uncertainty),
        )
    for dataset, own in list(gaps.groupby("dataset"))[:_MOST_REPORTED] if len(gaps) else ():
        suites = own.groupby(labels(own, ["metric", "generator", "experiment"]))
        rows = {name: _tiles(each, each["training_images"].astype(str)) for name, each in suites}
        caption = f"What suites on {dataset} lack: cells that they miss, decoded, with the training images in each."
        yield FigureBlock(f"{dataset}-gaps", caption, gallery(rows))
    for dataset, own in list(tests.groupby("dataset"))[:_MOST_REPORTED] if len(tests) else ():
        rows = {}
        for name, each in own.groupby(labels(own, ["generator", "experiment"])):
            failures = each[(each["verdict"] != "invalid") & (each["verdict"] != each["prediction"])]
            rows[name] = _tiles(each, each["label"] + " / " + each["verdict"])
            rows[f"failures of {name}"] = _tiles(failures, failures["verdict"] + " → " + failures["prediction"])
        caption = f"Tests on {dataset} with their label / verdict, and failures with their verdict → prediction."
        yield FigureBlock(f"{dataset}-tests", caption, gallery({name: tiles for name, tiles in rows.items() if tiles}))
