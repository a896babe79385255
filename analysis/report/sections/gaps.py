"""Report what is missing, failed, undefined or unusable."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from analysis.report.content import Answer, Block, Lead, Section, TableBlock
from analysis.report.data import ReportData
from analysis.results.folder import ResultFolder
from analysis.results.layout import MODEL_COLUMNS, PROCEDURE_COLUMNS, TRAINING
from analysis.results.table import is_usable, plain_text, without_repeats
from analysis.results.wording import counted, labels, listed, mixed_devices

ORDER = 80
HAS_LEADS = True

_MOST_COMBINATIONS = 1_000_000
_HIGH_SHARE = 0.5
_GROUP = ["dataset", "model", "context"]


def sections(report_data: ReportData) -> Iterator[Section]:
    parts = [_unfinished(report_data.folder)] if report_data.folder else [_absent(report_data.defined_cells)]
    parts += [_models(report_data.results), _untested(report_data.results), _notes(report_data.results)]
    parts.append(_lighting(report_data.defined(measure="brightness_contrast_share")))
    findings = [finding for part in parts for finding in part.findings]
    if report_data.folder and (mixture := mixed_devices(report_data.folder.manifest)):
        findings.append(mixture)
    blocks = [block for part in parts for block in part.blocks]
    leads = [Lead("Warning", each, -2) for each in findings]
    yield Section("gaps", "Missing, failed and undefined cells", "", Answer([], blocks), leads=leads, is_warning=True)


def _unfinished(folder: ResultFolder) -> Answer:
    cells = folder.progress[folder.progress["kind"] != TRAINING]
    if cells["done"].all():
        return Answer(blocks=[f"The study is complete: {counted(len(cells), 'cell')}, none failed."])
    counts = cells.groupby([*_GROUP, "experiment"]).agg(
        cells=("done", "size"), done=("done", "sum"), failed=("failed", "sum")
    )
    counts = counts[counts["done"] < counts["cells"]].reset_index()
    failed = f", and {cells['failed'].sum():,} failed" if cells["failed"].any() else ""
    finding = (
        f"This study is incomplete: {cells['done'].sum():,} of {counted(len(cells), 'test')} "
        f"of a model by a method are done{failed}, so the answers may change."
    )
    blocks: list[Block] = [TableBlock("missing", "Where cells are missing.", counts)]
    if len(folder.failures):
        blocks.append(TableBlock("failed", "Failed cells. Running the study again retries them.", folder.failures))
    return Answer([finding], blocks)


def _absent(rows: pd.DataFrame) -> Answer:
    """Report the gaps in a table. It has no plan, so a gap is a combination of its own names that has no value."""
    names = ["dataset", "context", "generator", "metric"]
    present = (
        plain_text(rows.loc[rows["kind"] != TRAINING, ["kind", *names]].drop_duplicates()).astype("str").fillna("")
    )
    gaps = [
        pd.MultiIndex.from_product([own[name].unique() for name in names], names=names).difference(
            own.set_index(names).index
        )
        for _, own in present.groupby("kind")
        if own[names].nunique().prod() <= _MOST_COMBINATIONS
    ]
    if not sum(map(len, gaps)):
        return Answer()
    absent = pd.concat(gap.to_frame(index=False) for gap in gaps)
    finding = f"The table has no value for {counted(len(absent), 'combination')} of its names."
    return Answer([finding], [TableBlock("missing", "Combinations with no value.", absent)])


def _models(results: pd.DataFrame) -> Answer:
    """Count the models by status, and warn of unusable ones."""
    models = without_repeats(results[[*MODEL_COLUMNS, "status"]])
    if models.empty:
        return Answer()
    counts = models.groupby([*_GROUP, "status"], dropna=False).size().unstack("status", fill_value=0)
    counts = counts.set_axis(list(counts.columns), axis=1)
    accuracies = results[
        (results["kind"] == TRAINING) & (results["measure"] == "accuracy") & (results["status"] == "ok")
    ]
    if len(accuracies):
        counts["accuracy_of_ok"] = accuracies.groupby(_GROUP)["value"].mean()
    table = TableBlock("models", "Models by status.", counts.reset_index())
    unusable = models.loc[~is_usable(models), "status"].astype("str").value_counts()
    if unusable.empty:
        return Answer(blocks=[table])
    kinds = listed(f"{count:,} {status.replace('_', '-')}" for status, count in unusable.items())
    finding = (
        f"The answers leave out {unusable.sum():,} of {counted(len(models), 'model')}, which learnt nothing that beats "
        f"chance: {kinds}."
    )
    return Answer([finding], [table])


def _untested(results: pd.DataFrame) -> Answer:
    """Name the methods that gave no value on any usable model, which the answers would pass over in silence."""
    is_test = is_usable(results) & (results["kind"] != TRAINING) & (results["measure"] != "seconds")
    by = ["experiment", "generator", "metric"]
    rows = without_repeats(results[by].assign(has_value=results["value"].notna()), is_test)
    counts = rows.groupby(by, dropna=False)["has_value"].sum()
    names = [" / ".join(filter(None, map(str, each))) for each in counts.index[counts == 0]]
    return Answer([f"No model could be tested by {listed(names)}."] if names else [])


def _lighting(shares: pd.DataFrame) -> Answer:
    """Warn where the pairs of images differ in little but brightness and contrast."""
    if shares.empty:
        return Answer()
    means = shares["value"].groupby(labels(shares, ["dataset", "experiment", "generator", "variant"])).mean()
    if parts := [f"{share:.0%} on {name}" for name, share in means[means > _HIGH_SHARE].items()]:
        what = f"Brightness and contrast explain most of what differs within a pair of images: {listed(parts)}."
        return Answer([f"{what} So the pairs test the reaction to lighting more than to the group."])
    return Answer()


def _notes(results: pd.DataFrame) -> Answer:
    """Count the undefined values and the cells with notes, by cause."""
    note = results["note"] if "note" in results else pd.Series(None, results.index, "str")
    undefined = ~np.isfinite(results["value"].astype(float))
    rows = results[undefined | note.notna()]
    if rows.empty:
        return Answer(blocks=["No value is undefined."])
    rows = rows.assign(note=note[rows.index].astype("str").fillna("no cause is given"), undefined=undefined[rows.index])
    by = [*_GROUP, "experiment", "metric", "note"]
    counts = rows.groupby(by, dropna=False).agg(undefined_values=("undefined", "sum"))
    counts["cells"] = (
        rows[[*MODEL_COLUMNS, *PROCEDURE_COLUMNS, "note"]].drop_duplicates().groupby(by, dropna=False).size()
    )
    caption = f"Cells with notes. In all, {counted(rows['undefined'].sum(), 'value')} left out as undefined."
    return Answer(blocks=[TableBlock("undefined", caption, counts.reset_index())])
