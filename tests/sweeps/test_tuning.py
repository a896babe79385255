import json
import math

from dlqa_core.models.health import Health
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Space
from sweeps.studyfile.study import Tuning
from sweeps.tuning import StoredSearch

SPACE = Space(Mlp().hyperparameters(), {"epochs": 90})


def peaked(recipe):
    return Health("ok", 1 - abs(math.log10(recipe["learning_rate"]) + 3) / 10)


def search(score=peaked, trials=30, *, resuming=False, backwards=False):
    stored, rungs = StoredSearch(SPACE, Tuning(trials=trials), "id", {"recipe": None, "scores": []}), []
    while stored.recipe is None:
        rungs.append(stored.rung)
        for candidate in stored.rung[:: -1 if backwards else 1]:
            stored.add([candidate], [score(candidate.recipe)])
        if resuming:
            stored = StoredSearch(SPACE, Tuning(trials=trials), "id", json.loads(json.dumps(stored.record)))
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


def test_a_usable_model_beats_a_more_accurate_one_class_model():
    def score(recipe):
        return {"relu": Health("ok", 0.6), "tanh": Health("one_class", 0.9)}.get(
            recipe["activation"], Health("diverged", None)
        )

    assert search(score, trials=10)[0].recipe["activation"] == "relu"
