import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dlqa_core import InputError, load_dataset
from dlqa_core.data.catalogue import CATALOGUE
from dlqa_core.data.coding import code_feature
from dlqa_core.data.declaration import cut_at
from dlqa_core.data.loading import read_clean
from dlqa_core.data.splitting import seed_clusters
from dlqa_core.generators.fairness.base import Generator
from tests.helpers import loans, loans_table

# Rows, positives and the size of each sensitive value, as documented with the raw files.
DOCUMENTED = {
    "abalone": (4177, 2081, {"sex=F": 1307, "sex=I": 1342}),
    "adult": (45222, 11208, {"sex=Female": 14695, "race=White": 38903, "age=<25": 7308, "age=>65": 1344}),
    "bank": (45211, 5289, {"age=<25": 809, "age=>65": 751, "marital=married": 27214}),
    "compas": (6172, 2809, {"sex=Female": 1175, "race=Caucasian": 2103}),
    "credit": (30000, 6636, {"SEX=male": 11888, "MARRIAGE=married": 13659, "EDUCATION=high school": 4917}),
    "crime": (1994, 997, {"racepctblack=>6": 738}),
    "diabetes": (45715, 11066, {"race=Caucasian": 35386}),
    "dutch": (60420, 28763, {"sex=male": 30147}),
    "german": (1000, 700, {"sex=female": 310, "age=<=25": 190}),
    "kdd": (284556, 17402, {"sex=Female": 148109, "race=White": 239081}),
    "law": (20798, 18505, {"male=1": 11675, "race=White": 17491}),
    "oulad": (21562, 14655, {"gender=M": 11568}),
    "student": (649, 549, {"sex=F": 383, "age=>18": 41}),
}
LEAKS = {
    "fnlwgt",
    "ID",
    "is_recid",
    "name",
    "G1",
    "G2",
    "murders",
    "nonViolPerPop",
    "patient_nbr",
    "personal_status_sex",
}


@pytest.mark.parametrize("name", [name for name in CATALOGUE if name != "arrests"])
def test_published_datasets_have_their_documented_counts(name, shared):
    table = load_dataset(name, root=shared / "data")
    inputs, labels = (
        np.concatenate([getattr(table.train, each), getattr(table.test, each)]) for each in ("inputs", "labels")
    )
    sizes = {
        term: count
        for index, terms in zip(table.sensitive, table.group_terms, strict=True)
        for term, count in zip(terms, np.bincount(inputs[:, index]), strict=True)
    }
    rows, positives, documented = DOCUMENTED[name]
    assert (len(labels), labels.sum(), {term: sizes[term] for term in documented}) == (rows, positives, documented)
    assert not LEAKS & {column.name for column in table.columns}
    assert inputs.max(axis=0).tolist() == table.highest.tolist()


def test_other_sensitive_columns(shared):
    adult = load_dataset("adult", root=shared / "data", sensitive=["sex"], max_rows=2000)
    words = {column.name: column.words for column in adult.columns}
    assert (adult.group_names, len(adult.train) + len(adult.test)) == (["sex=Female", "sex=Male"], 2000)
    assert (len(words["race"]), len(words["age"])) == (5, 10)


def test_arrests_is_split_by_label_and_shown_in_its_own_words(arrests, tmp_path):
    assert (len(arrests.train), len(arrests.test)) == (3658, 1568)
    assert arrests.train.labels.mean() == pytest.approx(arrests.test.labels.mean(), abs=0.001)
    assert arrests.group_names[:2] == ["colour=Black, sex=Female", "colour=Black, sex=Male"]
    original = read_clean(CATALOGUE["arrests"], tmp_path).drop(columns="released")
    codes = np.concatenate([arrests.train.inputs, arrests.test.inputs])
    decoded, exact = arrests.decode(codes), original.columns.drop("age").tolist()
    assert list(decoded) == list(original)
    assert decoded[exact].value_counts().to_dict() == original[exact].value_counts().to_dict()
    for words, count in arrests.describe(codes)["age"].value_counts().items():
        ends = [int(end) for end in words.split(" to ")]
        assert original["age"].between(ends[0], ends[-1]).sum() == count
    with pytest.raises(InputError, match="whole codes"):
        arrests.decode([-1] * 7)


def test_identity_follows_content(arrests):
    assert load_dataset("arrests").identity == arrests.identity != load_dataset("arrests", seed=1).identity
    changed = loans()
    changed.loc[0, "job"] = "smith" if changed.loc[0, "job"] != "smith" else "clerk"
    assert loans_table().identity == loans_table().identity != loans_table(changed).identity


def coded(values, training=None):
    training = np.arange(len(values)) if training is None else training
    return code_feature(pd.Series(values, name="x"), training, categorical=False)


def test_quantile_bins():
    column, codes = coded(list(range(1, 101)))
    assert np.bincount(codes).tolist() == [10] * 10
    assert (column.words[0], column.values[0]) == ("1 to 10", 5)


def test_bins_are_fitted_on_the_training_rows_alone():
    column, _ = coded(list(range(1, 101)), training=np.arange(20))
    assert (column.words[0], column.words[-1]) == ("1 to 2", "19 to 100")


def test_a_value_in_over_half_the_rows_gets_its_own_bin():
    column, codes = coded([0] * 100 + list(range(1, 91)))
    assert (column.words[:2], np.bincount(codes).tolist()) == (("0", "1 to 10"), [100] + [10] * 9)
    assert "40" in coded([40] * 200 + list(range(100)))[0].words


def test_categories_sort_naturally_and_missing_values_get_a_code():
    assert coded(["A10", "A9", None, "A9"])[0].words == ("A9", "A10", "(missing)")
    assert coded([10.0, 9.5, 2.0])[0].words == ("2", "9.5", "10")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.one_of(st.integers(-20, 20), st.just(0), st.floats(-1e6, 1e6, allow_subnormal=False)),
        min_size=2,
        max_size=120,
    )
)
def test_codes_keep_order_and_each_stands_for_a_real_value(values):
    column, codes = coded(values, training=np.arange(len(values) // 2))
    assert (np.diff(codes[np.argsort(values)]) >= 0).all()
    assert sorted(set(codes)) == list(range(len(column.words)))
    assert len(column.words) <= 11
    assert [codes[values.index(value)] for value in column.values] == list(range(len(column.values)))


def test_own_tables_match_names_loosely_and_cut_numbers():
    assert loans_table(label="REPAID", positive=" Yes", sensitive=["Region"]).identity == loans_table().identity
    assert loans_table(sensitive=[cut_at("income", [40, 60])]).group_terms == [
        ["income=<=40", "income=40-60", "income=>60"]
    ]
    assert loans_table(sensitive=["income"]).group_count == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "repayed"}, "Did you mean 'repaid'"),
        ({"positive": "yess"}, "Did you mean 'yes'"),
        ({"sensitive": ["branch"]}, "has one value"),
        ({"sensitive": ["repaid"]}, "different columns"),
        ({"sensitive": [cut_at("job", [1])]}, "holds text"),
        ({"sensitive": [cut_at("income", [1000])]}, "No row has income '>1000'"),
        ({"drop": ["region"]}, "cannot be dropped"),
        ({"drop": ["income", "children", "job", "debt"]}, "nothing to search"),
        ({"max_rows": 6}, "a class needs 5"),
    ],
)
def test_tables_that_cannot_be_tested_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        loans_table(**options)


def test_only_a_search_for_discrimination_needs_a_sensitive_column():
    table = loans_table(sensitive=[])
    with pytest.raises(InputError, match="at least one `sensitive` column"):
        Generator.named("adf")().check(table)


def test_the_core_loads_none_of_the_sweep_libraries():
    script = (
        "import sys, sweeps.worker; from dlqa_core.experiments.base import Experiment; Experiment.available();"
        "print({'ray', 'optuna', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "set()"


def test_clusters_are_found_on_first_use_or_before_a_table_is_sent():
    table = loans_table()
    assert vars(table)["test_clusters"] is None
    sent = pickle.loads(pickle.dumps(table))
    assert np.array_equal(vars(sent)["test_clusters"], seed_clusters(table.test.inputs))
