"""Studies as mappings, with live classes and DataFrames in them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import dlqa
from sweeps.planning.plan import plan_study
from tests.helpers import loans

ROLES = {"label": "repaid", "positive": "yes", "sensitive": ("region",)}
STEPS = np.array([1, 2])
FRAME = loans()


def study(**changes):
    return {"datasets": [{"frame": FRAME, **ROLES}], "experiments": ["fairness"]} | changes


def with_generators(*generators):
    return study(experiments=[{"kind": "fairness", "generators": generators}])


def checked(phase):
    return phase.check(phase.uniform_inputs())


@dataclass(frozen=True)
class Blind(dlqa.Generator):
    tries: int = 2

    def explore(self, phase):
        for _ in phase.rounds():
            assert STEPS.sum() == 3
            checked(phase)


def identities(given):
    return [each.id for each in plan_study(given).grids[0].procedures]


def test_a_class_brings_what_it_uses_and_its_identity_follows_that(monkeypatch):
    (grid,) = plan_study(with_generators(Blind, Blind(tries=3), {"name": Blind(tries=4), "alias": "four"})).grids
    assert [each.names.generator for each in grid.procedures] == ["Blind", "Blind(tries=3)", "four"]
    assert [each.procedure.generator.tries for each in grid.procedures] == [2, 3, 4]
    dlqa.check_method(grid.procedures[0].procedure.generator)
    assert identities(with_generators(Blind)) == [grid.procedures[0].id]
    monkeypatch.setitem(globals(), "STEPS", np.array([2, 1]))
    assert identities(with_generators(Blind)) != [grid.procedures[0].id]


def test_a_class_that_its_source_no_longer_gives_is_refused(monkeypatch):
    monkeypatch.setattr(Blind, "tries", 9)
    with pytest.raises(dlqa.InputError, match="Blind has changed since it was defined"):
        dlqa.plan(with_generators(Blind))


class Settings:
    is_lazy, steps = False, (1, 2)


def step(size=1):
    return size


class Leans(dlqa.Generator):
    def __init__(self, tries=2):
        self.tries = tries

    def explore(self, phase):
        return Settings.is_lazy or step()


@dataclass(frozen=True, kw_only=True)
class Needs(Blind):
    size: int


def explore(self, phase):
    pass


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (Settings, "is_lazy", True),
        (Settings, "steps", (9, 9)),
        (step, "__defaults__", (2,)),
        (Leans, "explore", explore),
    ],
)
def test_so_is_a_change_to_anything_that_it_refers_to(monkeypatch, owner, name, value):
    assert identities(with_generators(Leans()))
    monkeypatch.setattr(owner, name, value)
    with pytest.raises(dlqa.InputError, match="Leans has changed since it was defined"):
        dlqa.plan(with_generators(Leans))


class UsesAFrame(dlqa.Generator):
    def explore(self, phase):
        return len(FRAME)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (with_generators("adf", UsesAFrame), r"experiments\[0\].generators\[1\]: UsesAFrame uses the variable FRAME"),
        (with_generators(Leans(tries=5)), "has its own `tries`, which would not reach the workers"),
        (with_generators(Needs(size=5)), "Needs cannot be made without arguments"),
        (with_generators("adff"), r"generators\[0\]: Unknown generator 'adff'. Did you mean 'adf'"),
        (study(models=[lambda columns: None]), "lambda cannot be sent"),
        (study(datasets=[FRAME]), "Give a DataFrame as"),
        (study(datasets=[{"frame": FRAME, "label": "repaid"}]), "`frame` also needs `positive`"),
        (study(datasets=[{"frame": FRAME.assign(income=np.inf), **ROLES}]), "'income' has infinite values"),
        (study(findings="every"), "Unknown findings 'every'"),
        (["arrests"], "not a list"),
    ],
)
def test_bad_input_is_an_input_error_with_its_place(given, message):
    with pytest.raises(dlqa.InputError, match=message):
        dlqa.plan(given)


def test_a_dataframe_of_any_types_is_the_table_that_its_file_is(tmp_path):
    frame = FRAME.assign(count=pd.array([1, 2, None] * (len(FRAME) // 3), "Int64"))
    frame.to_csv(tmp_path / "loans.csv", index=False)
    kinds = [frame, frame.convert_dtypes(), frame.astype(object), frame.astype("category").set_index(frame.index[::-1])]
    datasets = [{"path": tmp_path / "loans.csv"}, *({"frame": each, "name": str(at)} for at, each in enumerate(kinds))]
    grids = plan_study(study(datasets=[each | ROLES for each in datasets])).grids
    assert len({grid.data.identity for grid in grids}) == 1


@pytest.mark.parametrize(
    ("is_balanced", "reference", "warns"),
    [(False, "baseline", True), (True, "baseline", False), (False, "observed", False)],
)
def test_a_context_that_starts_from_other_rows_than_its_baseline_is_pointed_out(is_balanced, reference, warns, caplog):
    class Half(dlqa.Context):
        def sample(self, count, table, space, random):
            return [{}]

        def training_data(self, table, setting, random):
            rows = dlqa.balanced(table) if is_balanced else table.train
            return rows.take(np.arange(0, len(rows), 2))

    dlqa.plan(study(contexts={reference: 1, Half: 1}))
    assert ("The context Half starts from the observed rows" in caplog.text) == warns


def test_the_one_model_functions_take_dataframes(tmp_path):
    from sklearn.linear_model import LogisticRegression

    rows = FRAME[["income", "repaid"]]
    model = LogisticRegression().fit(rows[["income"]], rows["repaid"])
    order = dlqa.prioritise(rows, rows[["income"]], model=model, label="repaid", out=tmp_path).order
    doubt = np.abs(model.predict_proba(rows[["income"]])[:, 1] - 0.5)
    assert doubt[order["row"].iloc[0]] == pytest.approx(doubt.min(), abs=1e-4)
    enhanced = dlqa.enhance(FRAME, **ROLES, rounds=1, epochs=1, inputs=20, training_inputs=20, out=tmp_path)
    assert enhanced.rounds["round"].iloc[0] == 0
    with pytest.raises(dlqa.InputError, match="Unknown argument 'sise'"):
        dlqa.select("digits", count=2, sise=8)
