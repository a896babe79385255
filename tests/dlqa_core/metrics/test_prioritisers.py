import dataclasses
import decimal

import numpy as np
import pytest
import torch
from dnn_tip.apfd import apfd_from_order
from dnn_tip.prioritizers import cam
from dnn_tip.surprise import DSA
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch import nn

from dlqa_core.base.confidence import gini, one_minus_top_probability, softmax_entropy, tau
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.table import Split
from dlqa_core.experiments.prioritisation import Prioritisation
from dlqa_core.generators.pools.mixed import Mixed
from dlqa_core.generators.pools.natural import Clean
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.dsa import distance_ratios
from dlqa_core.metrics.coverage.profiles import compact, profiles_of
from dlqa_core.metrics.prioritisers.apfd import apfd_measures, found_in_first, risk, severities
from dlqa_core.metrics.prioritisers.base import Prioritiser, UnlabelledInputs, order_of, prioritise, read_once
from dlqa_core.metrics.prioritisers.deeplogic import DeepLogic
from dlqa_core.metrics.prioritisers.dropout import uncertainty
from dlqa_core.metrics.prioritisers.logic import jaccard_distances, logic_degree
from dlqa_core.models.convnets import LeNet5
from tests.helpers import DEVICE, image_subject, own_subject, plain_module, run_cell


def method(name, **parameters):
    return Prioritiser.named(name)(**parameters)


def from_chances(name, chances):
    logits = torch.tensor(chances, dtype=torch.float64).log()
    return method(name).score(None, UnlabelledInputs(logits, logits, logits, TorchRng(torch.device("cpu"))))


def masks(sets, size):
    return torch.tensor([[cell in each for cell in range(size)] for each in sets])


def every_test_input(subject):
    return subject.model.stored(subject.data.test.inputs)


def test_the_worked_example_of_the_measures():
    severity = torch.tensor([5, 0, 100, 0, 0, 10, 0, 0, 0, 0])
    expected = {"apfd": 0.716667, "apfd_best": 0.85, "apfd_normalised": 0.809524, "ratio_to_ideal": 23 / 27}
    assert apfd_measures(severity > 0) == pytest.approx(expected, abs=1e-6)
    assert apfd_measures(severity > 0)["apfd"] == pytest.approx(apfd_from_order((severity > 0).numpy(), np.arange(10)))
    assert (risk(severity), risk(severity.sort(descending=True).values)) == pytest.approx((12.166667, 4.5))
    assert [found_in_first(severity > 0, each) for each in (10, 25, 50)] == pytest.approx([1 / 3, 1 / 3, 2 / 3])
    assert severities(torch.tensor([[4.0, 4, 2, 1, 0]] * 5), torch.arange(5)).tolist() == [0, 5, 10, 100, 100]
    assert apfd_measures(torch.ones(4, dtype=torch.bool))["apfd_normalised"] is None


def test_the_worked_examples_of_the_scores():
    classes, inputs = masks([{0, 1, 2}, {2, 3, 4}, {5, 6, 7}], 8), masks([{0, 1, 2}, {0, 1, 3}, {2, 3, 4}], 8)
    degrees = logic_degree(jaccard_distances(inputs, classes), torch.zeros(3, dtype=torch.long))
    assert degrees.tolist() == pytest.approx([0, 0.277778, 0.8], abs=1e-6)
    assert jaccard_distances(masks([set()], 2), masks([set()], 2)).item() == 1
    one = [[0.7, 0.2, 0.1]]
    scores = [tau(torch.tensor(one).log()), from_chances("entropy", one), from_chances("deepgini", one)]
    assert [each.item() for each in scores] == pytest.approx([0.262174, 0.801819, 0.46], abs=1e-6)

    rows = [[0.5, 0.45, 0.05], [0.48, 0.42, 0.1], [0.1, 0.6, 0.3], [0.2, 0.1, 0.7], [0.9, 0.06, 0.04]]
    assert [order_of(from_chances(name, rows)).tolist() for name in ("deepgini", "mcp")] == [
        [1, 0, 2, 3, 4],
        [0, 2, 3, 1, 4],
    ]
    profiles = profiles_of(compact(masks([{1, 2, 3}, {1, 2}, {4}, {3, 4}], 5)))
    assert (order_of(torch.tensor(profiles.sizes).double()).tolist(), profiles.greedy_order().tolist()) == (
        [0, 1, 3, 2],
        [0, 2, 1, 3],
    )

    assert uncertainty(torch.tensor([[[0.9, 0.1]], [[0.5, 0.5]]]).log(), is_regression=False).item() == pytest.approx(
        0.610864
    )
    assert uncertainty(torch.tensor([[[1.0, 0]], [[3, 2]], [[2, 4]]]), is_regression=True).item() == pytest.approx(
        10 / 3
    )
    first, _ = distance_ratios([torch.tensor([[0.0, 0]]), torch.tensor([[3.0, 0]])])
    assert first(torch.tensor([[1.0, 1]])).item() == pytest.approx(0.471405, abs=1e-6)


def exact_uncertainties(logits):
    with decimal.localcontext(prec=300):
        weights = [decimal.Decimal(each).exp() for each in logits]
        chances = [each / sum(weights) for each in weights]
        sums = [-sum(each**power * each.ln() for each in chances if each) for power in (1, 2)]
        return [float(each) for each in (1 - sum(each**2 for each in chances), *sums, 1 - max(chances))]


@pytest.mark.parametrize("scale", [0, 0.01, 1, 20, 100])
def test_uncertainties_agree_with_arithmetic_of_300_digits(scale):
    logits = scale * torch.randn(12, 4, generator=torch.Generator().manual_seed(0))
    logits[0, 1] = -torch.inf
    ours = torch.stack([each(logits) for each in (gini, softmax_entropy, tau, one_minus_top_probability)], dim=1)
    np.testing.assert_allclose(ours, list(map(exact_uncertainties, logits.tolist())), rtol=1e-11)


@pytest.mark.parametrize("scale", [1, 40, 800, 1e6, 1e30])
@pytest.mark.parametrize("classes", [2, 5])
def test_confident_inputs_do_not_tie(classes, scale):
    random = torch.Generator().manual_seed(0)
    gaps = scale * (2.5 + torch.randperm(200, generator=random) / 100)
    logits = gaps[:, None] * torch.eye(classes)[torch.randint(classes, (200,), generator=random)]
    pool = UnlabelledInputs(logits, logits, logits, TorchRng(torch.device("cpu")))
    scores = [method(name).score(None, pool) for name in ("deepgini", "entropy", "mcp")]
    scores += [tau(logits), uncertainty(torch.stack([logits, 1.5 * logits]), is_regression=False)]
    assert [order_of(each).tolist() for each in scores] == [gaps.argsort().tolist()] * 5


def test_a_certain_input_scores_zero_and_a_broken_one_nothing():
    logits = torch.tensor([[0, -torch.inf], [torch.nan, 0]])
    for measure in (gini, softmax_entropy, tau, one_minus_top_probability):
        np.testing.assert_array_equal(measure(logits), [0, np.nan])


@settings(deadline=None, derandomize=True, max_examples=60)
@given(arrays(bool, st.tuples(st.integers(1, 30), st.integers(1, 70)), fill=st.just(False)))
def test_the_additional_order_is_dnn_tips_for_masks_and_for_numbers(hits):
    sizes = hits.sum(axis=1)
    # A little less for each later row, since their sort leaves ties open.
    theirs = list(cam(sizes - np.arange(len(hits)) / 100, hits.copy()))
    numbers = np.where(hits, np.arange(hits.shape[1]), -1)
    for form in (hits, numbers):
        assert profiles_of(compact(torch.tensor(form))).greedy_order().tolist() == theirs


@pytest.mark.parametrize("layers", ["last", "logits", "last_and_logits"])
def test_dsa_agrees_with_dnn_tip_on_each_choice_of_layers(lenet, layers):
    module, inputs = plain_module(lenet), every_test_input(lenet)[:40]

    def traces(images):
        with torch.no_grad():
            hidden = module[:-1](images / 255)
            parts = {"last": [hidden], "logits": [module[-1](hidden)], "last_and_logits": [hidden, module[-1](hidden)]}
        return torch.cat(parts[layers], dim=1).double().cpu().numpy(), parts["logits"][0].argmax(dim=1).cpu().numpy()

    (ours,) = prioritise(lenet, inputs, [method("dsa", layers=layers)], "")
    assert ours.cpu().numpy() == pytest.approx(DSA(*traces(lenet.training_inputs()))(*traces(inputs)), rel=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"class_units": "frequency", "value": "mean", "layer": 0, "k": 3}, {"layer": -1}]
)
def test_deeplogic_is_its_definition_written_out(lenet, options):
    module, layer = plain_module(lenet), options.get("layer", 1)
    k = options.get("k", 4 if layer == 1 else 21)

    def best(values):
        return {int(at) for at in np.argsort(-values, kind="stable")[:k] if values[at] > 0.13}

    def image_format(images):
        with torch.no_grad():
            maps, chances = (
                module[: {0: 2, 1: 5, -1: -1}[layer]](images / 255),
                module(images / 255).double().softmax(1),
            )
        values = maps if layer == -1 else maps.mean((2, 3)) if "value" in options else maps.square().sum((2, 3)).sqrt()
        return [best(each) for each in values.cpu().numpy()], chances.cpu().numpy()

    sets, chances = image_format(lenet.training_inputs())
    members, classes = masks(sets, 84).double().numpy(), np.eye(10)[lenet.training.labels]
    weights = members.T @ classes / classes.sum(axis=0) if "class_units" in options else np.zeros((84, 10))
    for _ in range(0 if "class_units" in options else 20):
        weights -= members.T @ (members @ weights - classes) / np.linalg.eigvalsh(members.T @ members)[-1]
    units = [best(column / column.max()) for column in weights.T]

    def degree(own, predicted):
        distances = [1 - len(own & each) / max(len(own | each), 1) for each in units]
        return round(distances[predicted] / max(sum(np.delete(distances, predicted)), 1e-12), 10)

    right = np.flatnonzero(chances.argmax(axis=1) == lenet.training.labels)
    theta = np.quantile([degree(sets[row], lenet.training.labels[row]) for row in right], 0.95)
    sets, chances = image_format(every_test_input(lenet))
    degrees, taus = (
        np.array(list(map(degree, sets, chances.argmax(axis=1)))),
        -(chances**2 * np.log(chances)).sum(axis=1),
    )
    expected = sorted(range(len(sets)), key=lambda row: (-degrees[row] * (degrees[row] > theta), -taus[row]))
    cascade, alone = prioritise(
        lenet, every_test_input(lenet), [DeepLogic(**options), DeepLogic(**options, fusion="weighted", weight=0)], ""
    )
    assert order_of(cascade)[:100].tolist() == expected[:100]
    assert order_of(alone)[:50].tolist() == np.argsort(-taus)[:50].tolist()


class Skipping(nn.Module):
    def __init__(self, skips):
        super().__init__()
        self.first, self.norm, self.last, self.skips = nn.Linear(64, 32), nn.BatchNorm1d(32), nn.Linear(32, 10), skips
        self.first.register_forward_hook(lambda module, inputs, outputs: ROWS.append(len(outputs)))

    def forward(self, images):
        hidden = self.norm(10 * self.first(images.flatten(1)))
        dropped = nn.functional.dropout(hidden, 0.5, self.training)
        return self.last(dropped + hidden if self.skips else dropped)


ROWS = []


@pytest.mark.parametrize("skips", [False, True])
def test_dropout_is_the_plain_loops_and_reuses_the_layers_before_it(digits, skips):
    torch.manual_seed(0)
    module = Skipping(skips).to(DEVICE).eval()
    subject, inputs = own_subject(module, digits), torch.tensor(digits.test.inputs[:30], device=DEVICE)
    ROWS.clear()
    first, again = (prioritise(subject, inputs, [method("dropout", passes=1000)], "")[0] for _ in range(2))
    assert (sum(ROWS) > 30_000) == skips
    module.training = True
    with torch.no_grad():
        plain = uncertainty(module((inputs / 255).repeat(1000, 1, 1, 1)).view(1000, 30, 10), is_regression=False)
    assert torch.equal(first, again)
    assert first.cpu().numpy() == pytest.approx(plain.cpu().numpy(), abs=0.12)


@pytest.fixture(scope="module")
def dropping(digits):
    return image_subject(digits, LeNet5(dropout=0.2), epochs=8, learning_rate=0.004)


@pytest.mark.parametrize("name", Prioritiser.available())
def test_no_prioritiser_depends_on_test_labels_or_on_the_others_in_its_pass(dropping, name):
    data, inputs = dropping.data, every_test_input(dropping)
    (alone,) = prioritise(dropping, inputs, [method(name)], "")
    assert not len(dropping.blind().data.test.labels)
    scrambled = dataclasses.replace(data, test=Split(data.test.inputs, data.test.labels[::-1]))
    together = prioritise(Subject(dropping.model, scrambled, data.train), inputs, [DeepLogic(), method(name)], "")
    assert torch.allclose(together[1], alone, rtol=1e-3)
    values = final_values(run_cell(Prioritisation(), dropping, Clean(), method(name)))
    assert values["fault_rate"] == pytest.approx(1 - dropping.health().accuracy)
    assert name in ("random", "ctm", "cam") or values["apfd_normalised"] > 0.75


def final_values(outcome):
    return {row.measure: row.value for row in outcome.rows if row.step is None}


def test_the_scores_share_one_pass(dropping):
    inputs, several = (
        every_test_input(dropping),
        [method(name) for name in ("deeplogic", "entropy", "mcp", "dsa", "lsa", "cam")],
    )
    prioritise(dropping, inputs, several, "")
    before = dropping.model.queries
    prioritise(dropping, inputs, several, "")
    assert dropping.model.queries - before == len(inputs)


@pytest.mark.parametrize("name", [name for name in Metric.available() if name not in ("none", "mcc")])
def test_any_criterion_gives_an_additional_order_that_covers_at_once(subject, name):
    metric, inputs = (
        Metric.named(name)(),
        subject.space.at(torch.rand(150, 6, generator=torch.Generator().manual_seed(0)).to(DEVICE)),
    )
    (scores,) = prioritise(subject, inputs, [method("cam", criterion=metric)], "")
    by_prefix = [metric.adequacy(subject, inputs[order_of(scores)[:count]]) for count in range(0, 151, 10)]
    gains = np.diff(by_prefix)
    assert gains[0] > 0
    assert (np.diff(gains) <= 1e-9).all()


def test_the_mixed_pool_is_seven_tenths_clean_and_keeps_failed_attacks(lenet):
    pool = Mixed(cw_steps=50).draw(lenet, 200, "")
    change = (pool.inputs - pool.originals).flatten(1).abs().amax(dim=1)
    is_fgsm = (change - 0.093).abs() < 1e-6
    assert (is_fgsm.sum(), len(pool.originals.unique(dim=0))) == (20, 200)
    assert 140 <= (change == 0).sum() < 160
    assert 0 < (lenet.model.scores(pool.inputs).argmax(dim=1) == pool.labels)[is_fgsm].sum() < 20
    values = final_values(run_cell(Prioritisation(inputs=200), lenet, Mixed(cw_steps=50), DeepLogic()))
    assert (0 < values["change_rate"] <= 1, values["logic_units"]) == (True, 4)


def test_a_pool_with_no_fault_has_no_apfd(lenet):
    (seen,) = read_once(lenet, every_test_input(lenet), [method("random")], "")
    flawless = dataclasses.replace(
        lenet.data, test=Split(lenet.data.test.inputs, seen.scores.argmax(dim=1).cpu().numpy())
    )
    rows = run_cell(Prioritisation(), Subject(lenet.model, flawless, flawless.train), Clean(), method("entropy")).rows
    assert {(row.value, row.note) for row in rows if "apfd" in row.measure} == {(None, "the pool has no fault")}
