"""Say in one sentence what the study did, and how good its models are."""

from collections.abc import Iterator

from analysis.report.content import Answer, Lead, Section
from analysis.report.data import ReportData
from analysis.results.layout import MODEL_COLUMNS, TRAINING
from analysis.results.table import is_usable
from analysis.results.wording import counted, listed

ORDER = -1
HAS_LEADS = True

_PURPOSES = {"fairness": "discrimination", "robustness": "robustness", "group_fairness": "gaps between groups"}
_MOST_NAMED = 3


def sections(report_data: ReportData) -> Iterator[Section]:
    rows = report_data.defined_cells[is_usable(report_data.defined_cells)]
    tested = rows[rows["kind"] != TRAINING]
    if not report_data.folder or report_data.folder.searches or tested.empty:
        return
    models, datasets = len(tested[MODEL_COLUMNS].drop_duplicates()), list(tested["dataset"].unique())
    text = f"This study tests {counted(models, 'model')} of the dataset{'s' * (len(datasets) > 1)} "
    text += listed(datasets if len(datasets) <= _MOST_NAMED else [datasets[0], f"{len(datasets) - 1} others"])
    about = report_data.folder.manifest["datasets"][report_data.folder.index["datasets"][datasets[0]]]
    if len(datasets) == 1 and "columns" in about:
        verb = "are" if len(about["sensitive"]) > 1 else "is"
        sensitive = f", and {listed(about['sensitive'])} {verb} sensitive" if about["sensitive"] else ""
        text += f" (they predict {about['label']['name']}{sensitive})"
    if (contexts := tested["context"].nunique()) > 1:
        text += f", from {contexts} contexts,"
    kinds = [each for each in tested["kind"].unique() if each != "landscape"]
    if kinds and set(kinds) <= _PURPOSES.keys():
        text += f" for {listed(_PURPOSES[each] for each in kinds)}"
        if (
            kinds == ["fairness"]
            and (generators := tested.loc[tested["kind"] == "fairness", "generator"].nunique()) > 1
        ):
            text += f" with {generators} generators"
    else:
        text += f" in {counted(tested['experiment'].nunique(), 'experiment')}"
    trainings = report_data.defined(kind=TRAINING, measure="accuracy")
    accuracies = trainings.loc[is_usable(trainings), "value"]
    if len(datasets) == 1 and len(accuracies):
        text += f"; accuracy is {accuracies.mean():.0%}, where a constant guess has {about['commoner_class_share']:.0%}"
    yield Section("overview", "", "", Answer(), leads=[Lead("The study", f"{text}.", -1)])
