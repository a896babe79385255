import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import gaussian_kde

from dlqa_core.base.errors import Undefined
from dlqa_core.data.loading import table_from_frame
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.surprise import score_by_class
from tests.helpers import DEVICE, hand_set_network, run_fairness, subject_of, trained_network, values_of

METRICS = [name for name in Metric.available() if name not in ("none", "mcc")]


def metric(name, **parameters):
    return Metric.named(name)(**parameters)


def adequacy(subject, chosen, inputs, batch_size=None):
    criterion = chosen.fitted(subject)
    coverage = criterion.coverage(1, DEVICE)
    for batch in subject.model.as_inputs(inputs).split(batch_size or len(inputs)):
        for trace in subject.model.traces(batch):
            coverage.add(criterion.hits(trace), torch.zeros(len(trace.logits), dtype=torch.long, device=DEVICE))
        coverage.end_round()
    return coverage.adequacy().item()


@pytest.fixture(scope="module")
def hand_set():
    """Inputs (a, b, group). The neurons are a, b, a copy of b, and a dead one; training has a in 0-4, b in 1-2."""
    frame = pd.DataFrame(
        {"a": [0, 1, 2, 3, 4] * 20, "b": [1, 2] * 50, "group": [0, 0, 1, 1] * 25, "y": [0] * 50 + [1] * 50}
    )
    table = table_from_frame(frame, label="y", positive=1, sensitive=["group"])
    table.train.inputs[:, 1] += 1
    hidden = [[1, 0, 0], [0, 1, 0], [0, 1, 0], [-1, -1, 0]], [0, 0, 0, 0]
    return subject_of(hand_set_network([1, 1, 1], [hidden, ([[1, 0, 0, 0]], [-2.5])]), table)


@pytest.mark.parametrize(
    ("chosen", "inputs", "expected"),
    [
        (metric("nc"), [[4, 3, 0]], 1 / 4),  # scaled: 1, 0.75, 0.75, 0; the threshold must be exceeded
        (metric("nc", threshold=0.5), [[4, 3, 0]], 3 / 4),
        (metric("nc"), [[4, 1, 0], [0, 1, 0]], 3 / 4),
        (metric("nc", threshold=0), [[0, 0, 0]], 0),  # a constant layer
        (metric("kmnc", sections=4), [[0, 1, 0]], 3 / 16),  # the dead neuron has no sections to hit
        (metric("kmnc", sections=4), [[3, 2, 0], [4, 2, 0]], 3 / 16),  # the top belongs to the last section
        (metric("kmnc", sections=4), [[5, 0, 0], [1, 3, 0], [2, 3, 0]], 2 / 16),
        (metric("nbc"), [[4, 2, 0], [0, 1, 0]], 0),  # reaching a bound is not passing it
        (metric("nbc"), [[5, 0, 0]], 3 / 8),
        (metric("nbc"), [[5, 0, 0], [0, 3, 0]], 5 / 8),
        (metric("snac"), [[5, 0, 0]], 1 / 4),
        (metric("snac"), [[5, 3, 0]], 3 / 4),
        (metric("tknc", k=1), [[0, 2, 0]], 1 / 4),  # of the two equal neurons, only the first
        (metric("tknc"), [[3, 2, 0]], 2 / 4),
        (metric("tknc"), [[3, 2, 0], [1, 2, 0]], 3 / 4),
        (metric("tknc", k=9), [[3, 2, 0]], 1),
        (metric("tknp"), [[3, 2, 0], [4, 1, 0], [2, 2, 0], [0, 0, 0]], 1),  # always the first two
        (metric("tknp"), [[3, 2, 0], [1, 2, 0], [0, 1, 0]], 2),
    ],
)
def test_worked_examples(hand_set, chosen, inputs, expected):
    assert adequacy(hand_set, chosen, inputs) == expected


def points(*rows):
    return torch.tensor(rows, dtype=torch.float64, device=DEVICE)


def test_dsa_measures_the_other_class_from_the_neighbour():
    first, second = metric("dsa").scorers([points([0, 0], [10, 0]), points([0, 2], [14, 3])])
    assert first(points([3, 4], [10, 0], [13, 4])).tolist() == [5 / 2, 0, 5 / 5]
    assert second(points([14, 4])).tolist() == [1 / 5]
    touching, _ = metric("dsa").scorers([points([0, 0]), points([0, 0])])
    assert touching(points([0, 1])).tolist() == [1e12]


def test_dsa_gives_a_tie_to_the_first_reference_whichever_way_it_is_rounded():
    scorer, _ = metric("dsa").scorers([points([4, 0], [6, 0]), points([0, 0])])
    assert scorer(points([5 - 1e-7, 0], [5 + 1e-7, 0], [5.01, 0])).tolist() == pytest.approx([1 / 4, 1 / 4, 0.99 / 6])


def test_lsa_of_two_points_on_a_line():
    scorer, undefined = metric("lsa").scorers([points([-1, 7], [1, 7]), points([3, 3], [3, 3])])
    variance = 2 * 2 ** (-2 / 5)
    assert scorer(points([0, 100])).item() == pytest.approx(0.5 / variance + 0.5 * np.log(2 * np.pi * variance))
    assert undefined is None


@pytest.fixture(scope="module")
def clouds():
    random = np.random.default_rng(0)
    train, test = random.normal(size=(400, 6)) @ random.normal(size=(6, 6)), random.normal(size=(80, 6))
    return train, (train[:, 0] > 0).astype(int), test, (test[:, 0] > 0).astype(int)


def surprise(name, train, train_classes, test, test_classes):
    scorers = metric(name).scorers([points(*train[train_classes == each].tolist()) for each in (0, 1)])
    return score_by_class(scorers, points(*test.tolist()), torch.tensor(test_classes, device=DEVICE)).cpu().numpy()


def test_dsa_agrees_with_dnn_tip(clouds):
    theirs = pytest.importorskip("dnn_tip.surprise").DSA(*clouds[:2])(*clouds[2:])
    np.testing.assert_allclose(surprise("dsa", *clouds), theirs, rtol=1e-10)


@pytest.mark.filterwarnings("ignore:The version of scipy")
def test_lsa_agrees_with_dnn_tip(clouds):
    train, train_classes, test, test_classes = clouds
    test = train[:80] + 0.1 * test  # dnn-tip takes the log of a density, which underflows far from the data
    ours, lsa = surprise("lsa", train, train_classes, test, test_classes), pytest.importorskip("dnn_tip.surprise").LSA
    for each in (0, 1):
        theirs = lsa(train[train_classes == each])(test[test_classes == each])
        np.testing.assert_allclose(ours[test_classes == each], theirs, rtol=1e-8)


def test_lsa_ignores_dead_and_repeated_neurons_and_stays_finite_far_away(clouds):
    train, train_classes, test, test_classes = clouds

    def padded(traces):
        return np.hstack([traces / np.sqrt(2), traces / np.sqrt(2), np.zeros((len(traces), 1))])

    ours = surprise("lsa", padded(train), train_classes, padded(50 * test), test_classes)
    theirs = -gaussian_kde(train[train_classes == 1].T).logpdf(50 * test[test_classes == 1].T)
    np.testing.assert_allclose(ours[test_classes == 1], theirs, rtol=1e-7)


def test_lsa_with_fewer_rows_than_neurons(clouds):
    train, _, test, test_classes = clouds
    assert np.isfinite(surprise("lsa", train[:6], np.array([0, 0, 0, 1, 1, 1]), test, test_classes)).all()


def test_neuron_criteria_agree_with_dnn_tip(arrests):
    tip = pytest.importorskip("dnn_tip.neuron_coverage")
    # tanh has no ties or dead neurons, on which the two follow different conventions.
    subject = subject_of(trained_network(arrests, activation="tanh", epochs=2), arrests)
    inputs = np.random.default_rng(0).uniform(-1, arrests.highest + 1, (25, 7))

    def layers(rows):
        traces = [trace.layers for trace in subject.model.traces(subject.model.as_inputs(rows))]
        return [torch.cat(layer).cpu().numpy() for layer in zip(*traces, strict=True)]

    seen, training = layers(inputs), layers(arrests.train.inputs)
    low, high, ones = ([function(layer, axis=0) for layer in training] for function in (np.min, np.max, np.any))
    scaled = [(each - each.min(axis=1, keepdims=True)) / np.ptp(each, axis=1, keepdims=True) for each in seen]
    theirs = {
        "nc": tip.NAC(0.75)(scaled),
        "kmnc": tip.KMNC(low, high, 100)(seen),
        "nbc": tip.NBC(low, high, ones, 1e-6)(seen),
        "snac": tip.SNAC(high, ones, 1e-6)(seen),
        "tknc": tip.TKNC(2)(seen),
    }
    for name, (_, profiles) in theirs.items():
        assert 0 < adequacy(subject, metric(name), inputs) == profiles.any(axis=0).mean() < 1, name
    assert adequacy(subject, metric("tknp"), inputs) == len(np.unique(theirs["tknc"][1], axis=0))


@pytest.mark.parametrize("name", ["lsa", "dsa"])
def test_buckets_span_the_middle_98_percent(name, subject):
    inputs = np.random.default_rng(0).integers(0, subject.data.highest + 1, (3000, 6))
    criterion = metric(name, buckets=10).fitted(subject)
    (trace,) = subject.model.traces(subject.model.as_inputs(inputs))
    buckets, scores = criterion.hits(trace)[:, 0], criterion.surprise(trace)
    inside = buckets >= 0
    assert 0.95 < inside.float().mean() < 0.999
    assert (buckets[inside][scores[inside].argsort()].diff() >= 0).all()
    assert (buckets[inside].min(), buckets.max()) == (0, 9)


@pytest.mark.parametrize("name", METRICS)
def test_batches_of_1_and_64_give_the_same_coverage(name, subject):
    inputs = np.random.default_rng(1).integers(0, subject.data.highest + 1, (128, 6))
    assert adequacy(subject, metric(name), inputs, 1) == adequacy(subject, metric(name), inputs, 64) > 0


def test_a_class_never_predicted(loans):
    network = trained_network(loans)
    with torch.no_grad():
        network.layers[-1].bias += 1000
    subject = subject_of(network, loans)
    assert values_of(run_fairness(subject, "adf", "lsa"))["adequacy"] > 0
    outcome = run_fairness(subject, "adf", "dsa")
    assert values_of(outcome) == {"adequacy": None} | values_of(run_fairness(subject, "adf"))
    assert "never predicted" in outcome.rows[0].note


def test_a_constant_layer(loans):
    subject = subject_of(
        hand_set_network(loans.highest.tolist(), [([[0] * 6] * 3, [1, 1, 1]), ([[1, 1, 1]], [0])]), loans
    )
    for name in ("nc", "kmnc", "nbc", "snac"):
        assert adequacy(subject, metric(name), loans.test.inputs) == 0
    with pytest.raises(Undefined, match="vary"):
        metric("lsa").fitted(subject)
