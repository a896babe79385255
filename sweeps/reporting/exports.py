"""At the end of a run, the report and the exported tables are made from the store."""

import gc

from analysis.results.folder import ResultFolder
from sweeps.planning.plan import StudyPlan
from sweeps.search.exports import export_search
from sweeps.storage.folder import export_tables


def export_all(folder: ResultFolder, plan: StudyPlan) -> None:
    from analysis.report.data import ReportData
    from sweeps.reporting.report import write_report

    # The collector would walk all of PyTorch's and Ray's objects again and again while the figures are drawn.
    was_frozen = gc.get_freeze_count()
    gc.freeze()
    try:
        write_report(ReportData.of_folder(folder), folder.layout.root)
    finally:
        if not was_frozen:
            gc.unfreeze()
    for space, search in zip(plan.searches, folder.searches, strict=True):
        export_search(space, search, folder.layout)
    # Last, since `dlqa report` may have left a report of the unfinished study, but never these.
    export_tables(folder)


def has_search_exports(folder: ResultFolder) -> bool:
    return all((folder.layout.search(each.name) / file).exists() for each in folder.searches for file in each.files)
