"""`dlqa status` prints a study's progress and failures."""

from datetime import datetime
from pathlib import Path

import pandas as pd

from analysis.results.folder import ResultFolder
from analysis.results.layout import MODEL_COLUMNS, TRAINING, Layout
from analysis.results.wording import counted
from sweeps.cli.output import print_table, say
from sweeps.cli.results import print_failures
from sweeps.execution.progress import duration
from sweeps.storage.checkpoints import reached
from sweeps.storage.state import state_of

_WORDS = {
    "running": "running",
    "complete": "complete",
    "stopped": "stopped; `dlqa run` resumes it",
    "failed": "ended with failures",
    "without weights": "models are missing",
}


def status_command(out: Path) -> int:
    """Print how far a result folder is, and return the exit status: 1 if anything in it failed."""
    folder = ResultFolder(out)
    progress = folder.progress
    is_training = progress["kind"] == TRAINING
    cells, models = progress[~is_training], progress[is_training]
    state, lacking = state_of(folder)
    done = f"{cells['done'].sum():,} of {len(cells):,} cells are done"
    say(f"{folder.index['name']}: {done} ({_WORDS[state]}).", bold=True)
    if lacking:
        say(f"The weights of {counted(lacking, 'trained model')} are gone. A run into a new folder has them.")
    for search in folder.searches:
        say(f"{search.about['dataset']} / {search.about['model']}: {next(search.findings())}")
    if parts := folder.layout.parts():
        latest = datetime.fromtimestamp(max(part.stat().st_mtime for part in parts))
        say(f"The latest result arrived at {latest:%Y-%m-%d %H:%M:%S}.")

    by = ["dataset", "model", "context"]
    trained = models.assign(unusable=models["done"] & (models["status"] != "ok")).groupby(by)
    counts = (
        trained.agg(trained=("done", "sum"), models=("done", "size"), unusable=("unusable", "sum"))
        .join(cells.groupby(by).agg(done=("done", "sum"), cells=("done", "size"), failed=("failed", "sum")))
        .fillna(0)
        .astype(int)
    )
    rows = [
        [*row.Index, f"{row.trained:,}/{row.models:,}", row.unusable, f"{row.done:,}/{row.cells:,}", row.failed]
        for row in counts.itertuples()
    ]
    say()
    print_table([*by, "trained", "unusable", "cells done", "failed"], rows, text_columns=range(3))
    _print_checkpoints(folder.layout, models)
    print_failures(folder)
    return int(progress["failed"].any())


def _print_checkpoints(layout: Layout, models: pd.DataFrame) -> None:
    """Print how far each unfinished training has come, if it is long enough to have a checkpoint."""
    untrained = models[~models["done"]].drop_duplicates("model_id").set_index("model_id")
    lines = []
    for path in layout.checkpoints():
        if path.stem in untrained.index:
            name = "{} / {} / {} {}, replica {}".format(*untrained.loc[path.stem, MODEL_COLUMNS])
        elif "-" in path.stem:  # its id begins with that of its tuning
            name = "A trial of a tuning"
        else:
            continue
        if found := reached(path):
            lines.append(f"{name}: {found.epoch:,} of {found.epochs:,} epochs are done, in {duration(found.seconds)}.")
    if lines:
        say("\n".join(["", *sorted(lines)]))
