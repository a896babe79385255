import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import demographic_parity_difference, equal_opportunity_difference
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from dlqa_core.data.table import Split
from dlqa_core.extend import Mitigation, check_method
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.models.base import Architecture, TrainingSpec
from dlqa_core.models.mitigations.adversarial import debiased_gradient
from dlqa_core.models.mitigations.mitigated import Mitigated
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.one_hot_coding import OneHotCoding
from tests.helpers import DEVICE, loans, loans_table, recipe_of

TABLE = loans_table(loans(4000))
REGION = TABLE.sensitive[0]


def rows_of(groups, labels):
    inputs = np.zeros((len(groups), len(TABLE.columns)), np.int16)
    inputs[:, REGION] = groups
    return Split(inputs, np.array(labels, np.int8))


def decisions(mitigation, architecture=Mlp(hidden=(16,), coding="one_hot"), **parameters):  # noqa: B008
    """Return the test rows' decisions as they are, and in each region."""
    recipe = recipe_of(architecture, **({"epochs": 15, "learning_rate": 0.01} if architecture.name == "mlp" else {}))
    if mitigation:
        architecture = Mitigated(architecture=architecture, mitigation=Mitigation.named(mitigation)(**parameters))
    network = architecture.train(TABLE, [TrainingSpec(recipe, TABLE.train, "a")], DEVICE)[0]
    model, twins = ModelUnderTest(network, TABLE.input_shape, DEVICE), np.tile(TABLE.test.inputs, (4, 1, 1))
    twins[1:, :, REGION] = np.arange(3)[:, None]
    own, *others = (model.logits(model.as_inputs(each)).cpu().numpy() > 0 for each in twins)
    return own, np.ptp(np.array(others, dtype=int), axis=0).mean()


def gap(selected, measure=demographic_parity_difference):
    return measure(TABLE.test.labels, selected, sensitive_features=TABLE.test.inputs[:, REGION])


@pytest.mark.parametrize("name", Mitigation.available())
def test_contracts(name):
    check_method(Mitigation.named(name)())


def test_reweighing_gives_the_weights_of_kamiran_and_calders():
    # Their example has five men, of whom four are positive, and five women, of whom two are.
    rows = rows_of([0] * 5 + [1] * 5, [1, 1, 1, 1, 0, 0, 0, 1, 0, 1])
    weights = Mitigation.named("reweighing")().training_data(TABLE, rows, None).weights
    assert weights == pytest.approx([0.75] * 4 + [2, 2 / 3, 2 / 3, 1.5, 2 / 3, 1.5])


def test_twins_put_every_row_in_every_group():
    joined = Mitigation.named("twins")().training_data(TABLE, TABLE.train, None)
    for group in range(3):
        own = joined.take(np.flatnonzero(joined.inputs[:, REGION] == group))
        assert (np.delete(own.inputs, REGION, 1) == np.delete(TABLE.train.inputs, REGION, 1)).all()
        assert (own.labels == TABLE.train.labels).all()


def test_the_adversarial_gradient_is_that_of_the_paper():
    assert debiased_gradient(torch.tensor([3.0, 4.0]), torch.tensor([2.0, 0.0]), 0.5).tolist() == [-1, 4]


def thresholded(rows, scores, **parameters):
    mitigation, logits = Mitigation.named("thresholds")(**parameters), torch.tensor(scores).float()
    fitted = mitigation.fit(TABLE, rows, logits)
    return (mitigation.logits(TABLE, fitted, torch.tensor(rows.inputs).float(), logits) > 0).numpy()


def test_thresholds_on_a_worked_example():
    # Selecting two of each group gets seven of eight right, and any other equal share gets fewer.
    rows = rows_of([0] * 4 + [1] * 4, [0, 0, 1, 1, 0, 1, 1, 1])
    selected = thresholded(rows, [-4, -3, -2, -1, 1, 2, 3, 4], fewest_rows=4)
    assert selected[:4].sum() == selected[4:].sum()
    assert (selected == rows.labels).sum() == 7
    assert thresholded(rows, [-4, -3, -2, -1, 1, 2, 3, 4], fewest_rows=5).tolist() == [0, 0, 1, 1, 1, 1, 1, 1]


class FirstColumn(BaseEstimator):
    def fit(self, *_):
        self.is_fitted_ = True
        return self

    def decision_function(self, rows):
        return rows[:, 0]


@pytest.mark.parametrize("objective", ["accuracy", "balanced_accuracy"])
@pytest.mark.parametrize(
    ("constraint", "fairlearns", "measure"),
    [
        ("demographic_parity", "demographic_parity", demographic_parity_difference),
        ("equal_opportunity", "true_positive_rate_parity", equal_opportunity_difference),
    ],
)
def test_thresholds_agree_with_fairlearn(constraint, fairlearns, measure, objective):
    random = np.random.default_rng(0)
    groups = random.integers(0, 3, 6000)
    scores = random.normal(groups - 1.5, 2)
    labels = (random.logistic(2 * scores) > 0) * 1
    ours = thresholded(rows_of(groups, labels), scores, constraint=constraint, objective=objective)
    optimiser = ThresholdOptimizer(estimator=FirstColumn(), constraints=fairlearns, objective=f"{objective}_score")
    optimiser.fit(scores[:, None], labels, sensitive_features=groups)
    theirs = optimiser.predict(scores[:, None], sensitive_features=groups, random_state=0)
    assert measure(labels, ours, sensitive_features=groups) < 0.003
    assert (ours == labels).mean() == pytest.approx((theirs == labels).mean(), abs=0.005)
    assert pd.Series(ours).groupby(groups).mean().to_numpy() == pytest.approx(
        pd.Series(theirs).groupby(groups).mean(), abs=0.025
    )


@pytest.mark.parametrize("name", Mitigation.available())
def test_each_narrows_a_planted_gap_and_keeps_most_accuracy(name):
    (plain, discriminated), (mitigated, still) = decisions(None), decisions(name)
    # Reweighing moves each group's logit only by the gap in its base rate, and here the group's own effect is larger.
    assert gap(mitigated) < (0.8 if name == "reweighing" else 0.45) * gap(plain)
    assert (mitigated == TABLE.test.labels).mean() > (plain == TABLE.test.labels).mean() - 0.08
    assert still == 0 if name == "unaware" else still < discriminated


def test_an_estimator_gets_the_weights():
    training, test = (OneHotCoding(TABLE)(torch.tensor(each.inputs)).numpy() for each in (TABLE.train, TABLE.test))
    weights = Mitigation.named("reweighing")().training_data(TABLE, TABLE.train, None).weights
    expected = LogisticRegression(max_iter=1000).fit(training, TABLE.train.labels, weights).predict(test)
    reweighed, plain = (decisions(each, Architecture.named("logistic")())[0] for each in ("reweighing", None))
    assert (reweighed != expected).sum() <= 1 < (plain != expected).sum()
