"""What a release promises, read from today's code as plain values that can be compared with the pinned ones.

The pinned values are in `tests/fixtures/release-N/`. Each release wrote its own, and they are never written again.
Release 1 is commit 90ad8f5. A later one pins only what it added and its manual shows. A method's
`revision` is pinned by the first release that has the method.
"""

import importlib
import inspect
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from analysis import load_results
from analysis.results.table import plain_text
from dlqa_core.families import FAMILIES
from dlqa_core.harness.auxiliary_images import FilePrerequisite
from dlqa_core.harness.prerequisites import with_dependencies
from dlqa_core.models.base import Architecture
from dlqa_core.models.space import Space
from sweeps.cli.app import app
from sweeps.planning.plan import plan_study
from sweeps.search.proposals import Proposer
from sweeps.worker.jobs import CellsJob
from tests.studies import run_here

RELEASE = Path(__file__).parents[1] / "fixtures" / "release-1"
RELEASES = sorted(each.name for each in RELEASE.parent.glob("release-*"))
PUBLIC_MODULES = ("dlqa", "dlqa_core", "dlqa_core.extend", "sweeps", "analysis")
# The methods whose results have been corrected since, such as "attack/pgd". Each has raised its `revision`.
RAISED_REVISIONS = (
    *(f"prioritiser/{name}" for name in ("deepgini", "deeplogic", "dropout", "entropy", "mcp")),
    *(f"detector/{name}" for name in ("msp", "odin", "outlier_exposure")),
)


def pinned(name, release=RELEASE.name):
    return json.loads((RELEASE.parent / release / f"{name}.json").read_text())


def first_revision(method):
    return next(own[method]["revision"] for own in (pinned("methods", each) for each in RELEASES) if method in own)


def _plain(value):
    return json.loads(json.dumps(value))


def built_in_methods():
    return {f"{family.family}/{name}": each for family in FAMILIES for name, each in family.available().items()}


def method_defaults(method):
    """A method's identity leaves its defaults out, so a changed default would silently reuse stored results."""
    found = {"revision": method.revision, "parameters": method().parameters()}
    if issubclass(method, Architecture):
        space = Space(method().hyperparameters(), {})
        found |= {"recipe": space.default_recipe, "space": space.written()}
    for modality, choices in getattr(method, "method_choices", {}).items():
        found[modality] = {"generators": choices.default_generators, "metrics": choices.default_metrics}
    return _plain(found)


def plan_pinned_study(name, folder):
    count = np.arange(200)
    pixels = (np.arange(200 * 64) ** 2 % 251).astype(np.uint8).reshape(200, 8, 8)
    np.savez(folder / "faces.npz", x=pixels, y=count % 10, group=count // 10 % 2)
    shutil.copytree(RELEASE / "studies", folder, dirs_exist_ok=True)
    return plan_study(str(folder / f"{name}.yaml"))


def identities(plan):
    """A cell's identity is that of its model together with that of its procedure."""
    found = {}
    for grid in plan.grids:
        own = found["/".join(grid.names.values())] = {"dataset": grid.data.identity, "tuning": grid.tuning_id}
        own["models"] = [model.id for model in grid.models]
        own["procedures"] = [each.id for each in grid.procedures]
        own["prerequisites"] = _prerequisites(grid)
    for space in plan.searches:
        trials = Proposer(space, []).propose(space.first_trials, [])
        own = found["/".join(space.grid.names.values())]
        own["search"] = space.id
        own["models"] = [space.models("search", number, each)[0].id for number, each in enumerate(trials)]
        own["procedures"] += [planned.id for each in trials for planned in space.procedures(each)]
    return found


def _prerequisites(grid):
    asked = [each.procedure.prerequisites(grid.data, range(each.runs), grid.seed) for each in grid.procedures]
    needed = with_dependencies([each for own in asked for each in own], grid.data)
    ids = [grid.prerequisite_files.loaded[each.key][0] for each in needed if isinstance(each, FilePrerequisite)]
    return sorted(ids + [f"{each.name}-{each.key}" for each in needed])


def assert_holds(folder, export, tied=0):
    """The folder loads as the release exported it, apart from FDC's control and the `tied` values that are now null."""
    exported = plain_text(pd.read_parquet(export))
    loaded = load_results(folder).query("measure != 'fdc_shuffled'").reset_index(drop=True)
    is_tied = (loaded["measure"] == "fdc") & loaded["note"].str.contains("tie as the best", na=False)
    assert is_tied.sum() == tied
    exported.loc[is_tied, "value"], exported.loc[is_tied, "note"] = float("nan"), loaded.loc[is_tied, "note"]
    # These two are computed from stored samples as the folder opens, so their last bits depend on the processor.
    is_stored = ~loaded["measure"].isin(["fdc", "correlation_length"])
    pd.testing.assert_frame_equal(loaded[list(exported)], exported, rtol=1e-12, atol=1e-14)
    pd.testing.assert_series_equal(loaded["value"][is_stored], exported["value"][is_stored], check_exact=True)


def share_found_again(stored, study):
    """Compute the cells again from the stored models. Returns the share of equal values in the kind with the least."""
    before = load_results(stored).query("measure != 'seconds'")
    for part in (stored / "store" / "rows").iterdir():
        if (pd.read_parquet(part)["procedure_id"] != "training").all():
            part.unlink()
    assert {type(job) for job in run_here(study, stored)} == {CellsJob}

    keys = ["dataset", "model", "context", "kind", "generator", "metric", "run", "step", "measure"]
    both = before.merge(load_results(stored), "left", on=keys, suffixes=("", "_again"))
    corrected = [name.partition("/")[2] for name in RAISED_REVISIONS]
    both = both[~both[["kind", "generator", "metric"]].isin(corrected).any(axis=1)]
    both["agrees"] = np.isclose(both["value"], both["value_again"], rtol=1e-3, atol=1e-5, equal_nan=True)
    return both.groupby("kind")["agrees"].mean().min()


def public_names():
    found = {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            member, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _parameters(member)
            if isinstance(member, type) and not issubclass(member, Exception):
                for attribute in (each for each in dir(member) if not each.startswith("_")):
                    found[f"{path}.{attribute}"] = _parameters(getattr(member, attribute))
    return found


def _parameters(member):
    """Each is its name, how it can be passed, and its default if it has one."""
    if not callable(member) or (isinstance(member, type) and member.__init__ is ValueError.__init__):
        return []
    try:
        parameters = inspect.signature(member).parameters.values()
    except ValueError:
        return []
    return [
        [each.name, each.kind.name.lower(), None if each.default is each.empty else repr(each.default)]
        for each in parameters
    ]


def command_flags():
    root = typer.main.get_command(app)
    commands = {"dlqa": root, **root.commands}
    return {f"{name} {flag}": each for name, command in commands.items() for flag, each in _flags(command).items()}


def _flags(command):
    """Options go by their flag, and arguments by their position."""
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    found = {f"argument {number}": each for number, each in enumerate(arguments, 1)}
    found |= {flag: each for each in command.params if each not in arguments for flag in each.opts}
    return {
        name: {
            "is_switch": getattr(each, "is_flag", False),
            "required": each.required,
            "repeats": each.multiple,
            "default": None if each.default is None else str(each.default),
        }
        for name, each in found.items()
    }
