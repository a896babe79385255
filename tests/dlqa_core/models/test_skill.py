import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from dlqa_core.data.table import Split
from dlqa_core.harness.health import assess
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.skill import skill_of
from dlqa_core.models.base import per_class
from tests.helpers import DEVICE, hand_set_network


@pytest.mark.parametrize("classes", [2, 4])
def test_the_measures_agree_with_scikit_learn(classes):
    random = np.random.default_rng(0)
    labels = random.choice(classes, 300, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    logits = torch.tensor(random.normal(np.eye(classes)[labels]).round(1 if classes == 2 else 9))
    chances = (logits[:, 1] - logits[:, 0]).numpy() if classes == 2 else logits.softmax(dim=1).numpy()
    skill = skill_of(logits, labels)
    assert skill.auc == pytest.approx(roc_auc_score(labels, chances, multi_class="ovr"))
    assert skill.balanced_accuracy == pytest.approx(balanced_accuracy_score(labels, logits.argmax(dim=1)))
    assert skill.majority_accuracy == np.bincount(labels).max() / 300


def test_the_interval_is_delongs():
    random = np.random.default_rng(1)
    labels = (random.random(80) < 0.3) * 1
    scores = random.normal(labels).round(1)
    wins = (np.sign(scores[labels == 1, None] - scores[labels == 0]) + 1) / 2
    variance = sum(wins.mean(axis=axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    assert skill_of(per_class(torch.tensor(scores)), labels).auc_low == pytest.approx(
        wins.mean() - 1.96 * variance**0.5, abs=1e-4
    )


@pytest.mark.parametrize("classes", [2, 5])
def test_noise_is_at_chance_about_39_times_in_40(classes):
    random = np.random.default_rng(0)
    skills = [
        skill_of(torch.tensor(random.normal(size=(200, classes))), random.integers(0, classes, 200)) for _ in range(600)
    ]
    assert np.mean([each.is_at_chance for each in skills]) == pytest.approx(0.975, abs=0.02)


@pytest.mark.parametrize(
    ("labels", "bias", "status"),
    [
        ([0, 0, 1, 1], -1.5, "ok"),
        ([0, 1, 1, 0], -1.5, "chance"),
        ([1, 1, 0, 0], -1.5, "chance"),
        ([0, 0, 1, 1], 1, "one_class"),
    ],
)
def test_the_status(labels, bias, status):
    network = hand_set_network([1], [([[1.0]], [0.0]), ([[1.0]], [float(bias)])])
    rows = Split(np.tile(np.arange(4, dtype=np.int16), 20)[:, None], np.tile(labels, 20))
    assert assess(ModelUnderTest(network, (1,), DEVICE), rows)[0].status == status
