"""`Results` gives a study's table, models, findings and report, with no Ray."""

import html
import itertools
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import analysis
from analysis.questions.summary import summarise
from analysis.results.folder import ResultFolder
from analysis.results.joining import JoinedFolders
from analysis.results.layout import MODEL_COLUMNS, PROCEDURE_COLUMNS, TRAINING
from analysis.results.table import described, plain_text
from analysis.results.wording import counted, listed
from dlqa_core.base.errors import InputError, unknown
from sweeps.interface.errors import raising_input_errors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sweeps.interface.stored_models import StoredModel, StoredStudy

_MOST_TABLES_SHOWN = 6


class Results:
    """Results are what a study has stored. `run` and `open_results` return them.

    The `where` of a method names columns of the long table, as in `context="label_bias", setting=2`. A list of
    values stands for any of them.
    """

    def __init__(self, folder: ResultFolder, data: str | Path | None = None) -> None:
        self.folder, self._data = folder, Path(data) if data else None
        self._studies: dict[int, StoredStudy] = {}

    @property
    def path(self) -> Path:
        """Return the result folder or, of several that are joined, the first."""
        return self.folder.path

    @cached_property
    def table(self) -> pd.DataFrame:
        """Return the long table, with one row for each model, cell, run, step and measure."""
        return plain_text(self.folder.results)

    @property
    def failed_cells(self) -> pd.DataFrame:
        """Return the cells that raised an error or passed their time limit, each with its `cause`."""
        return plain_text(self.folder.failures)

    @raising_input_errors()
    def model(self, **where: Any) -> "StoredModel":
        """Load the one trained model that `where` names. If it is the user's own, this runs the folder's code."""
        study, entry = self._one_model(where)
        return study.model(entry)

    @raising_input_errors()
    def training_data(self, **where: Any) -> pd.DataFrame:
        """Return what that model was trained on, after its context's changes. A user's context is run for that."""
        study, entry = self._one_model(where)
        return study.training_data(entry)

    @raising_input_errors()
    def findings(self, **where: Any) -> pd.DataFrame:
        """Return the stored failures of one dataset, each with its cell, its `run` and the `query` that found it.

        For a table, a `pair` is two consecutive rows, each with its `prediction`. For images, a row has an `image`.
        """
        from sweeps.interface.stored_findings import read_findings

        cells = _chosen(self.folder.progress, where)
        if len(datasets := cells["dataset"].unique()) > 1:
            raise InputError(f"Findings have the columns of their data, so name one `dataset`: {listed(datasets)}.")
        member = next(each for each in self.folder.members if datasets[0] in each.index["datasets"])
        return read_findings(self.folder, cells, where.get("run"), self._study(member).data(datasets[0]))

    @raising_input_errors()
    def report(self, out: str | Path | None = None) -> Path:
        """Write the HTML report with its figures and LaTeX tables, by default into the folder, and return its page."""
        from sweeps.reporting.report import report_on_folder

        return report_on_folder(self.folder, Path(out).expanduser() if out else None)

    @raising_input_errors()
    def figures(self) -> dict[str, "Figure"]:
        """Return the report's Matplotlib figures, by the names of their files."""
        from analysis.report.build import report_figures
        from analysis.report.data import ReportData

        return report_figures(ReportData.of_folder(self.folder))

    def _study(self, member: ResultFolder) -> "StoredStudy":
        from sweeps.interface.stored_models import StoredStudy

        return self._studies.setdefault(id(member), StoredStudy(member, self._data))

    def _one_model(self, where: dict[str, Any]) -> tuple["StoredStudy", dict[str, Any]]:
        """Return the index's entry of the model that `where` names, and the study that has its weights."""
        models = plain_text(_chosen(self.folder.progress, where)[MODEL_COLUMNS].drop_duplicates())
        if len(models) > 1:
            open_ones = (f"{name} ({listed(own.unique())})" for name, own in models.items() if own.nunique() > 1)
            raise InputError(f"That names {len(models):,} models. Choose one by its {listed(open_ones, '; ')}.")
        names = models.iloc[0].to_dict()
        for member in self.folder.members:
            for entry in (each for each in member.index["models"] if names.items() <= each.items()):
                if member.layout.weights(entry["model_id"]).exists():
                    return self._study(member), entry
        raise InputError(f"The model with {described(models.iloc[0])} is not trained yet, or its weights are gone.")

    def __repr__(self) -> str:
        progress = self.folder.progress
        models, cells = progress[progress["kind"] == TRAINING], progress[progress["kind"] != TRAINING]
        unusable = f" ({count:,} unusable)" if (count := (models["done"] & (models["status"] != "ok")).sum()) else ""
        failed = f", and {count:,} failed" if (count := cells["failed"].sum()) else ""
        return (
            f"Results of {self.folder.index['name']}: {counted(models['done'].sum(), 'model')}{unusable}; "
            f"{cells['done'].sum():,} of {counted(len(cells), 'cell')} are done{failed}."
        )

    def _repr_html_(self) -> str:
        from analysis.report.build import first_screen
        from analysis.report.data import ReportData

        sentences = "".join(f"<li>{html.escape(each)}</li>" for each in first_screen(ReportData.of_folder(self.folder)))
        parts = [f"<p><b>{html.escape(repr(self))}</b></p><ul>{sentences}</ul>"]
        summaries = [] if self.folder.searches else summarise(self.folder, self.folder.results)
        for summary in itertools.islice(summaries, _MOST_TABLES_SHOWN):
            table = summary.table[["context", "generator", *summary.measures, "accuracy"]]
            table = table.rename(columns={"generator": summary.rival, **summary.measures})
            title = html.escape(" / ".join(filter(None, summary.names.values())))
            shown = table.to_html(index=False, float_format="{:.3g}".format, na_rep="-")
            parts.append(f"<details><summary>Means of {title}</summary>{shown}</details>")
        return "".join(parts) + "<p>See <code>.table</code>, <code>.findings()</code> and <code>.report()</code>.</p>"


def _chosen(cells: pd.DataFrame, where: dict[str, Any]) -> pd.DataFrame:
    """Return the cells that have the given names. A `run` is left to the caller."""
    status = cells["status"].where(cells["status"] != "").groupby(cells["model_id"]).transform("first")
    cells, valid = cells.assign(status=status), [*MODEL_COLUMNS, "status", *PROCEDURE_COLUMNS, "run"]
    for name, wanted in where.items():
        if name not in valid:
            raise unknown("column", name, valid)
        values = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
        known = list(range(max(cells["runs"], default=0)) if name == "run" else cells[name].dropna().unique())
        for value in (each for each in values or [None] if each not in known):
            raise unknown(name, value, known)
        if name != "run":
            cells = cells[cells[name].isin(values)]
    if cells.empty:
        raise InputError("The study has no models yet.")
    return cells


@raising_input_errors()
def open_results(*folders: str | Path, data: str | Path | None = None) -> Results:
    """Open result folders, which may be zipped or still running. Several are joined, unless their rows clash.

    `data` is the folder of the published datasets, which only `training_data` on images needs.

    The experiments of joined folders need the same `alias`, budget and metrics. A generator that ran on other terms is
    named, and not compared. A row that several folders have counts once. Folders clash if a name stands for different
    datasets, models, methods, budgets or values in them. A search cannot be joined.

    `pd.concat` of two tables is checked less closely. Doubled rows are refused, and so is one name for two models or
    two budgets, but not one name for two methods.
    """
    if not folders or not all(isinstance(each, str | Path) for each in folders):
        raise InputError("Give the paths of one or more result folders, as in open_results('a', 'b').")
    opened = [ResultFolder(each) for each in folders]
    return Results(JoinedFolders(opened) if len(opened) > 1 else opened[0], data)


@raising_input_errors()
def compare_methods(results: Results | pd.DataFrame, measure: str, **options: Any) -> pd.DataFrame:
    """Compare each pair of methods on the models that both were run on. See `analysis.compare_methods`."""
    return analysis.compare_methods(results, measure, **options)


@raising_input_errors()
def rank_methods(results: Results | pd.DataFrame, measure: str, **options: Any) -> pd.DataFrame:
    """Rank the methods across datasets, with Friedman's test. See `analysis.rank_methods`."""
    return analysis.rank_methods(results, measure, **options)
