"""One-hot networks and estimators get real values, and are stored without pickle."""

import dataclasses
import json
import os

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

from dlqa_core import InputError, load_dataset
from dlqa_core.data.loading import table_from_frame
from dlqa_core.data.stored_coding import encode, table_of_coding, written_coding
from dlqa_core.harness.health import assess
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.models.base import Architecture, TrainingSpec
from dlqa_core.models.fitting import fit
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.one_hot_coding import OneHotCoding
from dlqa_core.models.skops_files import estimator_file, read_estimator
from dlqa_core.models.weights import read_weights, weights_file
from tests.helpers import DEVICE, loans, loans_table, recipe_of, run_fairness, subject_of, values_of

FRAME = loans().assign(debt=lambda rows: rows["debt"].mask(rows.index % 11 == 0))
TABLE = loans_table(FRAME)
ESTIMATORS = ["logistic", "random_forest", "gradient_boosting"]


def trained(architecture, table=TABLE, seed="a", **values):
    return architecture.train(table, [TrainingSpec(recipe_of(architecture, **values), table.train, seed)], DEVICE)[0]


def logits_of(network, table=TABLE):
    model = ModelUnderTest(network, table.input_shape, DEVICE)
    return model.logits(model.as_inputs(table.test.inputs)).cpu().numpy()


def by_pandas(codes):
    real, training = TABLE.decode(codes), TABLE.decode(TABLE.train.inputs)
    numbers = ["income", "children", "debt"]
    standardised = ((real[numbers] - training[numbers].mean()) / training[numbers].std(ddof=0)).fillna(0)
    return np.c_[standardised, pd.get_dummies(real[["branch", "region", "job"]]), real["debt"].isna()].astype(float)


def test_one_hot_coding_is_that_of_pandas():
    found = OneHotCoding(TABLE)(torch.tensor(TABLE.test.inputs))
    assert found.numpy() == pytest.approx(by_pandas(TABLE.test.inputs), abs=1e-5)


def test_its_gradient_is_the_mean_change_of_a_step_each_way():
    coding, codes = OneHotCoding(TABLE), torch.tensor(TABLE.test.inputs).float()
    weights, highest = (
        torch.randn(coding.width, generator=torch.Generator().manual_seed(0)),
        torch.tensor(TABLE.highest),
    )
    leaf = codes.clone().requires_grad_()
    (gradients,) = torch.autograd.grad((coding(leaf) @ weights).sum(), leaf)
    for at, step in enumerate(torch.eye(len(highest))):
        above, below = (codes + step).minimum(highest), (codes - step).clamp(min=0)
        expected = (coding(above) - coding(below)) @ weights / (above - below)[:, at].clamp(min=1)
        torch.testing.assert_close(gradients[:, at], expected, atol=1e-5, rtol=0)


def test_a_stack_with_one_hot_coding_and_weights_trains_as_torch_optim_does():
    architecture, weights = (
        Mlp(hidden=(8,), coding="one_hot"),
        np.random.default_rng(0).random(len(TABLE.train), np.float32),
    )
    spec = TrainingSpec(
        recipe_of(architecture, epochs=3, learning_rate=0.01), dataclasses.replace(TABLE.train, weights=weights), "a"
    )
    stacked, unweighted = architecture.train(TABLE, [spec, dataclasses.replace(spec, data=TABLE.train)], DEVICE)
    assert logits_of(stacked) == pytest.approx(
        logits_of(fit(architecture.untrained(TABLE, spec), spec, DEVICE)), abs=1e-4
    )
    assert logits_of(unweighted) != pytest.approx(logits_of(stacked), abs=1e-2)


def test_the_estimators_are_scikit_learns_on_real_values():
    plain = LogisticRegression(max_iter=1000).fit(by_pandas(TABLE.train.inputs), TABLE.train.labels)
    found = logits_of(trained(Architecture.named("logistic")()))
    assert found == pytest.approx(plain.decision_function(by_pandas(TABLE.test.inputs)).clip(-13.8, 13.8), abs=0.05)
    training, test = (
        TABLE.decode(each.inputs).astype(dict.fromkeys(["branch", "region", "job"], "category"))
        for each in (TABLE.train, TABLE.test)
    )
    plain = HistGradientBoostingClassifier(max_iter=20, l2_regularization=0.01).fit(training, TABLE.train.labels)
    found = logits_of(trained(Architecture.named("gradient_boosting")(), max_iter=20))
    assert found == pytest.approx(plain.decision_function(test), abs=1e-4)


@pytest.mark.parametrize("name", ["mlp", *ESTIMATORS])
def test_a_model_learns_is_stored_exactly_and_can_be_searched(name):
    architecture = Mlp(coding="one_hot") if name == "mlp" else Architecture.named(name)()
    network = trained(architecture)
    health, skill = assess(ModelUnderTest(network, TABLE.input_shape, DEVICE), TABLE.test)
    assert (health.status, skill.auc > 0.88) == ("ok", True)
    stored = architecture.build(TABLE, recipe_of(architecture)).load_weights(
        read_weights(weights_file(network.weights()))
    )
    assert logits_of(stored).tolist() == logits_of(network).tolist() == logits_of(trained(architecture)).tolist()
    found = {each: values_of(run_fairness(subject_of(stored, TABLE), each)) for each in ("random", "adf")}
    assert found["adf"]["idi_percent"] > found["random"]["idi_percent"] > 0


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_of_one_class_is_a_one_class_model(name):
    table = dataclasses.replace(TABLE, train=dataclasses.replace(TABLE.train, labels=np.ones_like(TABLE.train.labels)))
    assert (logits_of(trained(Architecture.named(name)(), table)) > 0).all()


@pytest.mark.parametrize("name", ESTIMATORS[1:])
def test_trees_take_regressions_and_hundreds_of_categories(name):
    frame = loans(3000).assign(town=[f"t{each % 400}" for each in range(3000)])
    table = table_from_frame(frame.drop(columns="repaid").assign(y=frame["income"]), label="y", task="regression")
    errors = logits_of(trained(Architecture.named(name)(), table), table) - table.test.labels
    assert errors.std() < 0.4 * table.test.labels.std()


def test_a_stored_estimator_that_could_run_code_is_refused():
    with pytest.raises(InputError, match="which dlqa does not load"):
        read_estimator(estimator_file(FunctionTransformer(os.getcwd)))


@pytest.mark.parametrize("sensitive", [["region"], ["income"], ["children", "debt"]])
def test_a_stored_coding_gives_real_rows_their_codes(sensitive):
    table = table_from_frame(FRAME, label="repaid", positive="yes", sensitive=sensitive)
    stored = table_of_coding(json.loads(json.dumps(written_coding(table))))
    codes = np.concatenate([table.train.inputs, table.test.inputs])
    assert (encode(stored, FRAME.iloc[table.positions, ::-1]) == codes).all()
    assert (encode(stored, table.decode(codes)) == codes).all()
    with pytest.raises(InputError, match="trained on no 'pilot' in job"):
        encode(stored, FRAME.assign(job="pilot"))


def test_declared_categories_are_categories(shared):
    table = load_dataset("dutch", root=shared / "data", max_rows=2000)
    assert len(table.categories) > len(table.sensitive) + 5
