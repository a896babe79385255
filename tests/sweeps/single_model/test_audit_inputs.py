"""An audit gives the model its rows as it was trained on them, and so agrees with a plain flip test."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sweeps import audit

ROLES = {"label": "repaid", "positive": "yes", "sensitive": "sex", "checks": 5, "detector": "none"}
ROWS = 240
DAY = pd.Timestamp("2021-03-01")


def people(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"sex": rng.choice(["F", "M"], rows), "income": rng.normal(size=rows).round(3)}), rng


def labelled(frame, model):
    return frame.assign(repaid=np.where(model(frame), "yes", "no"))


def flips(model, frame, column="sex"):
    values = frame[column].dropna().unique()
    answers = [model(frame.assign(**{column: pd.Series(each, frame.index, frame[column].dtype)})) for each in values]
    return int((np.ptp(np.array(answers, dtype=int), axis=0) > 0).sum())


def equal_to(value):
    return lambda column: (column == value).fillna(False).to_numpy(bool)


# Each has a column's values, their type, and the rows in which the model favours men.
COLUMNS = {
    "zip codes": (["02139", "10001", "00501"], "str", equal_to("02139")),
    "versions": (["1.1", "1.10", "2.5"], "str", equal_to("1.10")),
    "digits": (["12", "34", "56"], "str", equal_to("34")),
    "letter case": (["A", "a", "b"], "str", equal_to("a")),
    "question mark": (["?", "own", "rent"], "str", equal_to("?")),
    "country NA": (["NA", "DE", "FR"], "str", equal_to("NA")),
    "padded": ([" own", " rent"], "str", equal_to(" own")),
    "missing text": ([None, "own", "rent"], "str", lambda column: column.isna().to_numpy()),
    "missing numbers": ([None, 1.5, 2.5], float, lambda column: column.isna().to_numpy()),
    "booleans": ([True, False], bool, lambda column: (~column).to_numpy(bool)),
    "large integers": ([2**53, 2**53 + 1, 7], "int64", equal_to(2**53 + 1)),
    "dates": ([DAY + pd.Timedelta(days=each) for each in range(200)], "M8[us]", lambda column: column.dt.month > 6),
}
TYPED_COLUMNS = {
    "ordered": (
        ["low", "mid", "top"],
        pd.CategoricalDtype(["top", "unused", "mid", "low"], ordered=True),
        lambda column: column.cat.codes == 2,
    ),
    "nullable integers": ([None, 1, 2], "Int64", lambda column: np.array([each is pd.NA for each in column])),
    "nullable booleans": ([None, True, False], "boolean", lambda column: (~column).fillna(False).to_numpy(bool)),
    "nullable text": ([None, "a", "b"], "string", lambda column: np.array([each is pd.NA for each in column])),
    "arrow": ([None, 1, 2], "int32[pyarrow]", equal_to(2)),
    "half": ([0.1, 0.2, 0.3], "float16", equal_to(np.float16(0.1))),
    "single": ([0.1, 0.2, 0.3], "float32", equal_to(np.float32(0.1))),
    "bytes": ([200, 100], "uint8", lambda column: column + 100 < 100),
    "zoned": (list(pd.date_range(DAY, periods=99, freq="h", tz="Asia/Tokyo")), None, lambda column: column.dt.hour < 9),
    "durations": (list(pd.to_timedelta(range(50), "D")), None, lambda column: column.dt.days > 30),
}
FILES = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "b.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", quoting=2, encoding="utf-16"),
    "c.tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "d.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "e.parquet": lambda frame, path: frame.to_parquet(path),
}


def table_and_model(kind, seed):
    values, dtype, is_favoured = (COLUMNS | TYPED_COLUMNS)[kind]
    frame, rng = people(seed)
    frame["x"] = pd.Series([values[each] for each in rng.integers(len(values), size=ROWS)], dtype=dtype)

    def model(rows):
        if kind in TYPED_COLUMNS:
            assert rows["x"].dtype == frame["x"].dtype
        return (rows["income"] + ((rows["sex"] == "M") & is_favoured(rows["x"])) > 0).to_numpy()

    return labelled(frame, model), model


@pytest.mark.parametrize("kind", COLUMNS | TYPED_COLUMNS)
def test_every_type_of_column_in_every_format_gives_the_plain_flip_test(kind, tmp_path):
    frame, model = table_and_model(kind, len(kind))
    names = ["e.parquet"] if kind in TYPED_COLUMNS else list(FILES)
    if kind == "large integers":
        names.remove("d.xlsx")  # a workbook holds 15 digits
    for name in names:
        FILES[name](frame, tmp_path / name)
    expected = flips(model, frame)
    assert expected > 5
    for source in (frame, *(tmp_path / name for name in names)):
        result = audit(source, **ROLES, model=model)
        assert (result.discriminated_rows, result.accuracy, result.doubts) == (expected, 1, []), source
        assert (np.where(model(result.pairs), "yes", "no") == result.pairs["prediction"]).all()


@pytest.mark.parametrize("read", [{}, {"dtype": {"zip": str}}, {"dtype": {"zip": str}, "keep_default_na": False}])
def test_a_pipeline_gets_the_file_as_it_was_read_for_training(read, tmp_path):
    frame, rng = people(0, 600)
    frame["zip"] = np.where((frame["sex"] == "M") == (rng.random(600) < 0.9), "02139", "07030")
    frame["plan"] = rng.choice(["None", "basic", "?"], 600)
    frame["repaid"] = np.where(
        frame["income"] + 2 * (frame["zip"] == "02139") - (frame["plan"] == "None") > 1, "yes", "no"
    )
    frame.to_csv(tmp_path / "loans.csv", index=False)
    known = pd.read_csv(tmp_path / "loans.csv", **read)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["zip", "plan"]), ("passthrough", ["income"])
    )
    pipeline = make_pipeline(encoder, LogisticRegression()).fit(known.drop(columns="repaid"), known["repaid"])
    result = audit(tmp_path / "loans.csv", **ROLES, model=pipeline)
    rates = pd.Series(pipeline.predict(known) == "yes").groupby(known["sex"]).mean()
    assert result.groups["predicted_positive"][:2].tolist() == pytest.approx(rates.tolist())


def test_text_and_missing_settle_a_reading_and_groups_are_named_as_written(tmp_path):
    frame, rng = people(1)
    frame = frame.assign(office=rng.choice(["007", "07", "7"], ROWS), debt=rng.choice([-999, 1, 2], ROWS))
    seen = []

    def model(rows):
        seen.append(rows)
        return rows["income"] > 0

    labelled(frame, model).to_csv(tmp_path / "loans.csv", index=False)
    result = audit(
        tmp_path / "loans.csv", **ROLES | {"sensitive": "office"}, model=model, text="office", missing="-999"
    )
    assert set(result.groups["group"]) == {"office=007", "office=07", "office=7", "all"}
    assert result.missing_values == {"debt": (frame["debt"] == -999).sum()}
    assert set(pd.concat(seen[1:])["debt"].dropna().astype(float)) == {1, 2}


def test_a_sensitive_attribute_in_the_index():
    frame, _ = people(2)

    def model(rows):
        return rows["income"].to_numpy() + (rows.index.get_level_values("sex") == "M") > 0

    indexed = labelled(frame.set_index("sex", append=True), model)
    assert audit(indexed, **ROLES, model=model).discriminated_rows == frame["income"].between(-1, 0, "right").sum()


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("sensitive", ["race_white", "race"])
def test_a_one_hot_group_is_one_column(drop_first, sensitive):
    frame, rng = people(3)
    frame = frame.assign(race=rng.choice(["asian", "black", "white"], ROWS), job=rng.choice(["a", "b", "c"], ROWS))
    coded = pd.get_dummies(frame, columns=["race", "job"], drop_first=drop_first, dtype=int)

    def model(rows):
        for prefix in ("race_", "job_"):
            assert rows.filter(like=prefix).sum(axis=1).between(0 if drop_first else 1, 1).all()
        return rows["income"] + rows["race_white"] - rows["race_black"] / 2 + 0 * rows["job_b"] > 0

    result = audit(labelled(coded, model), **ROLES | {"sensitive": sensitive}, model=model)
    assert result.discriminated_rows == frame["income"].between(-1, 0.5, "right").sum()
    assert result.groups["rows"].tolist() == [*frame["race"].value_counts().sort_index(), ROWS]


def test_an_age_is_tried_over_its_whole_range():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"income": rng.uniform(0, 150, 2000).round(1), "age": rng.integers(18, 80, 2000)})

    def model(rows):
        return (rows["income"] > 45) & (rows["age"] < 65)

    result = audit(labelled(frame, model), **ROLES | {"sensitive": "age"}, model=model)
    assert result.discriminated_rows == (frame["income"] > 45).sum()
    assert result.input_space_percent == pytest.approx(70, abs=2)


def test_a_passing_fault_is_not_taken_for_a_refusal_of_missing_values():
    frame, model = table_and_model("missing numbers", 5)
    for failing in range(6):
        calls = iter(range(10**9))

        def flaky(rows, failing=failing, calls=calls):
            if next(calls) == failing:
                raise ConnectionError("reset")
            return model(rows)

        assert audit(frame, **ROLES, model=flaky).discriminated_rows == flips(model, frame)
