"""Export a search for use elsewhere: its winners as study files, and its history as an Optuna study."""

import tempfile
from pathlib import Path

import optuna

from analysis.results.layout import CONFIRMATION, HISTORY, Layout
from analysis.results.searches import StoredSearch
from dlqa_core.base.files import write_atomically
from sweeps.planning.search_space import SearchSpace
from sweeps.search.proposals import as_optuna_trial, directions

_HEADING = "# The search writes this file again, so change only a copy. Its paths are relative to this folder.\n"


def export_search(space: SearchSpace, search: StoredSearch, layout: Layout) -> None:
    folder, trials = layout.search(search.name), search.record["trials"]
    for confirmed in search.record[CONFIRMATION]:
        write_atomically(folder / search.study_files[confirmed["trial"]], (_HEADING + confirmed["study"]).encode())
    with tempfile.TemporaryDirectory() as scratch:
        storage = optuna.storages.RDBStorage(f"sqlite:///{scratch}/{HISTORY}")
        study = optuna.create_study(storage=storage, study_name=search.name, directions=directions(space))
        study.set_user_attr("objectives", [each.title for each in space.objectives])
        study.add_trials(as_optuna_trial(each, space) for each in trials if each["state"])
        storage.remove_session()
        storage.engine.dispose()
        write_atomically(folder / HISTORY, Path(scratch, HISTORY).read_bytes())
