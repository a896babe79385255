"""Report what a search found, how it got there, and which parameters are to blame."""

import itertools
import shlex
from collections.abc import Iterator

import pandas as pd

from analysis.report import figures
from analysis.report.content import Answer, Block, CodeBlock, FigureBlock, Lead, Section, TableBlock
from analysis.report.data import ReportData
from analysis.results.folder import ResultFolder
from analysis.results.layout import CONFIRMATION, FINALS, HISTORY
from analysis.results.searches import StoredSearch
from analysis.results.wording import listed
from analysis.statistics.importance import FEWEST_TRIALS, parameter_importance

ORDER = 0
HAS_LEADS = True

# Below this share of the variance, a forest's order of the parameters is mostly noise.
_LEAST_EXPLAINED = 0.1
_MOST_NAMED, _MOST_DRAWN = 3, 12
_METHOD = (
    "Optuna proposed the trials. The best of many noisy trials is partly lucky, so each figure with an interval comes "
    "from fresh training seeds and fresh runs, which played no part in the choice. It holds for this split of the data."
)


def sections(report_data: ReportData) -> Iterator[Section]:
    for search in report_data.folder.searches if report_data.folder else []:
        assert report_data.folder
        findings, blocks = list(search.findings()), list(_confirmed(search, report_data.folder))
        if search.trials[search.titles].notna().all(axis=1).any():
            blocks += _front(search, report_data.folder) if search.is_trade_off else []
            for at in range(len(search.titles)):
                importance = _importance(search, search.titles[at])
                findings += importance.findings
                blocks += [_history(search, at), *importance.blocks]
        if len(search.trials):
            blocks += _every_trial(search, report_data.folder)
        title = f"What did the search find for {search.about['model']} on {search.about['dataset']}?"
        lead = Lead(f"Search ({search.about['dataset']}, {search.about['model']})", findings[0], 0)
        yield Section(f"search-{search.name}", title, _METHOD, Answer(findings[1:], blocks), leads=[lead])


def _path(search: StoredSearch, folder: ResultFolder, file: str) -> str:
    return (folder.layout.search(search.name) / file).relative_to(folder.layout.root).as_posix()


def _confirmed(search: StoredSearch, folder: ResultFolder) -> Iterator[Block]:
    if not search.study_files:
        return
    yield TableBlock(
        "confirmed", "On fresh seeds, with the half-width of each 95% interval.", search.fresh(CONFIRMATION)
    )
    yield TableBlock("settings", "The confirmed settings.", search.settings)
    files = [_path(search, folder, file) for file in search.study_files.values()]
    yield "Each is a study file in the result folder, which trains and tests those same models:"
    yield CodeBlock("\n".join(f"dlqa run {shlex.quote(file)}" for file in files))
    if not search.is_trade_off:
        yield CodeBlock(search.record[CONFIRMATION][0]["study"])
    if search.record[FINALS]:
        yield TableBlock(
            "finals", "The best trials, trained again to choose the winner.", search.fresh(FINALS), folded=True
        )


def _history(search: StoredSearch, at: int) -> FigureBlock:
    title, sign, trials = search.titles[at], search.signs[at], search.trials
    best = sign * (sign * trials[title].where(trials["state"] == "complete")).cummax().ffill()
    points = trials.assign(x=trials["trial"], y=trials[title], series=trials["state"]).dropna(subset="y")
    figure = figures.scatter_with_steps(points.sort_values("series", kind="stable"), best, "trial", title)
    return FigureBlock(f"history-{title}", f"The {title} of each trial. The line is the best so far.", figure)


def _front(search: StoredSearch, folder: ResultFolder) -> Iterator[Block]:
    measured, front = search.trials[search.trials["state"].isin(["complete", "stopped"])], search.front
    series = pd.Series("other trials", measured.index).mask(measured.index.isin(front.index), "Pareto front")
    points = measured.assign(series=series).sort_values("series")
    if search.study_files:
        points = pd.concat([points, search.fresh(CONFIRMATION).assign(series="on fresh seeds")])
    for x, y in itertools.combinations(search.titles, 2):
        line = front.set_index(x)[y] if len(search.titles) == 2 else pd.Series(dtype=float)
        figure = figures.scatter_with_steps(points.assign(x=points[x], y=points[y]), line, x, y)
        yield FigureBlock(f"front-{x}-{y}", f"The trade-off between {x} and {y}.", figure)
    weights = [folder.layout.weights(each).relative_to(folder.layout.root).as_posix() for each in front["model_id"]]
    table = front.drop(columns=["state", "setting", "model_id"]).assign(weights=weights)
    yield TableBlock("front", "The Pareto front, as the search measured it, with each point's weights.", table)


def _importance(search: StoredSearch, title: str) -> Answer:
    trials = search.trials.dropna(subset=title).drop_duplicates(["model_id", *search.titles])
    found = parameter_importance(search.parameters.loc[trials.index], trials[title], trials["model_id"])
    if found is None:
        return Answer(
            blocks=[f"To say which parameters decide {title} takes {FEWEST_TRIALS} trials in which it varies."]
        )
    table = found.losses.rename_axis("parameter").reset_index(name="importance")
    caption = (
        f"Importance for {title}: the share of its variance that a random forest no longer predicts, on trials that it "
        f"has not seen, once a parameter is shuffled. With none shuffled, it predicts {max(found.explained, 0):.0%}."
    )
    blocks: list[Block] = [
        FigureBlock(f"importance-{title}", caption, figures.bars(found.losses.head(_MOST_DRAWN), "importance")),
        TableBlock(f"importance-{title}", f"Every parameter's importance for {title}.", table, folded=True),
    ]
    if found.explained < _LEAST_EXPLAINED:
        return Answer([f"These trials are too few or too noisy to say which parameters decide {title}."], blocks)
    leading = found.losses[found.losses >= found.losses.iloc[0] / 4].index[:_MOST_NAMED]
    return Answer([f"Among these trials, {title} depends most on {listed(leading, '; ')}."], blocks)


def _every_trial(search: StoredSearch, folder: ResultFolder) -> Iterator[Block]:
    yield TableBlock("trials", "Every trial.", search.trials.join(search.parameters), folded=True)
    yield "The history is also an Optuna study:"
    yield CodeBlock(f'optuna.load_study(study_name=None, storage="sqlite:///{_path(search, folder, HISTORY)}")')
