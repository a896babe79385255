import json
import math

import pytest

from dlqa_core.harness.health import Health
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Space
from sweeps.search.tuning import StoredTuning
from sweeps.studyfile.study import Tuning

SPACE = Space(Mlp().hyperparameters(), {"epochs": 90})


def peaked(recipe):
    distance = abs(math.log10(recipe["learning_rate"]) + 3)
    return Health("ok", 1 - distance / 10, distance)


def search(score=peaked, trials=30, *, resuming=False, backwards=False):
    stored, rungs = StoredTuning(SPACE, Tuning(trials=trials), "id", {"recipe": None, "scores": []}), []
    while stored.recipe is None:
        rungs.append(stored.rung)
        for candidate in stored.rung[:: -1 if backwards else 1]:
            stored.add([candidate], [score(candidate.recipe)])
        if resuming:
            stored = StoredTuning(SPACE, Tuning(trials=trials), "id", json.loads(json.dumps(stored.record)))
    return stored, rungs


def test_generations_have_a_fixed_size_and_poor_recipes_stop_early():
    stored, rungs = search(trials=24)
    assert [len(rung) for rung in rungs] == [10, 4, 2, 10, 4, 2, 4, 2, 1]
    assert [rung[0].recipe["epochs"] for rung in rungs] == [10, 30, 90] * 3
    best_four = sorted(rungs[0], key=lambda candidate: -peaked(candidate.recipe).accuracy)[:4]
    assert [each.trial for each in rungs[1]] == [each.trial for each in best_four]
    assert sorted(int(2 * math.log10(each.recipe["learning_rate"]) + 12) for each in rungs[0]) == list(range(10))
    assert peaked(stored.recipe).accuracy == max(each["accuracy"] for each in stored.record["scores"])
    assert stored.recipe["epochs"] == 90


def test_the_order_of_results_and_resuming_change_nothing():
    assert search()[0].record == search(backwards=True)[0].record == search(resuming=True)[0].record


@pytest.mark.parametrize(("accuracy", "winner"), [(0.89, "ok"), (0.6, "one_class")])
def test_a_one_class_finalist_wins_only_by_a_clear_margin(accuracy, winner):
    def score(recipe):
        loss = peaked(recipe).loss
        return Health("ok", accuracy, loss) if recipe["optimiser"] == "adam" else Health("one_class", 0.9, loss)

    stored, rungs = search(score)
    assert {candidate.recipe["optimiser"] for rung in rungs[2::3] for candidate in rung} == {"adam", "sgd"}
    assert score(stored.recipe).status == winner


def test_a_slow_learner_outlasts_untrained_and_diverged_networks():
    def score(recipe):
        if recipe["activation"] == "relu":
            return Health("ok", 0.87, 0.35) if recipe["epochs"] == 90 else Health("one_class", 0.85, 0.45)
        return Health("ok", 0.86, 0.69) if recipe["activation"] == "tanh" else Health("diverged", None, None)

    assert search(score, trials=10)[0].recipe["activation"] == "relu"
