"""Mutators against SciPy, and the fuzzer against its own records and its one-at-a-time definition."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from dlqa_core import InputError, replay
from dlqa_core.base.rng import TorchRng
from dlqa_core.experiments.enhancing.failure_search import FailureSearch
from dlqa_core.experiments.fuzzing import Fuzzing
from dlqa_core.generators.fuzzing.campaign import FuzzingBudget
from dlqa_core.generators.fuzzing.gates import gate_of
from dlqa_core.generators.mutators.base import Mutation
from dlqa_core.harness.judge import is_valid_change
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.detectors.mahalanobis import Mahalanobis
from dlqa_core.metrics.novelty.fann import Fann
from dlqa_core.metrics.selectors.base import Selector
from tests.helpers import DEVICE, run_cell, values_of

IMAGE = np.random.default_rng(0).integers(256, size=(13, 16)).astype(float)
CENTRE = (np.array(IMAGE.shape) - 1) / 2
BLACK = {"order": 1, "mode": "grid-constant"}


def mutated(name, parameter, image=IMAGE):
    images = torch.tensor(image, device=DEVICE).byte()[None, None]
    return Mutation.named(name)().apply(images, torch.tensor([float(parameter)], device=DEVICE))[0, 0].cpu().numpy()


def bilateral(window):
    rows, columns = np.mgrid[-3:4, -3:4].reshape(2, -1)
    spatial = rows**2 + columns**2
    return np.average(window, weights=(spatial <= 9) * np.exp(-(spatial + (window - window[24]) ** 2) / 5000))


@pytest.mark.parametrize(
    ("name", "parameter", "expected"),
    [
        ("translation", -2, ndimage.shift(IMAGE, -2, **BLACK)),
        ("scale", 0.8, ndimage.affine_transform(IMAGE, np.eye(2) / 0.8, CENTRE - CENTRE / 0.8, **BLACK)),
        ("shear", 0.4, ndimage.affine_transform(IMAGE, [[1, 0], [0.4, 1]], **BLACK)),
        ("rotation", 25, ndimage.rotate(IMAGE, 25, reshape=False, **BLACK)),
        ("contrast", 1.25, 1.25 * IMAGE),
        ("brightness", -20, IMAGE - 20),
        *(("blur", size - 2, ndimage.uniform_filter(IMAGE, size, mode="nearest")) for size in (3, 4, 5)),
        *(
            ("blur", 3 + radius, ndimage.gaussian_filter(IMAGE, sigma, radius=radius, mode="nearest"))
            for radius, sigma in ((1, 0.8), (2, 1.1), (3, 1.4))
        ),
        *(("blur", variant, ndimage.median_filter(IMAGE, size, mode="nearest")) for variant, size in ((7, 3), (8, 5))),
        ("blur", 9, ndimage.generic_filter(IMAGE, bilateral, 7, mode="nearest")),
    ],
    ids=lambda each: "" if isinstance(each, np.ndarray) else None,
)
def test_mutators_agree_with_scipy(name, parameter, expected):
    assert np.abs(mutated(name, parameter) - expected.clip(0, 255)).max() <= 0.501


def test_each_noise_has_its_strength():
    faint, salted, speckled = (mutated("noise", 400 + each, np.full((300, 300), 60)) for each in (1, 2, 3))
    assert (faint != 60).mean() == pytest.approx(0.114, abs=0.005)  # the chance that N(0, 0.1) passes a half
    assert [(salted == each).mean() for each in (0, 255, 60)] == pytest.approx([0.002, 0.002, 0.996], abs=0.0006)
    assert np.percentile(speckled, [50, 84.13]) == pytest.approx([60, 120], abs=1)


def test_the_worked_example_of_validity():
    images = torch.zeros(3, 784, dtype=torch.uint8)
    images[0, :15], images[1, :16], images[2, :16] = 255, round(0.19 * 255), round(0.21 * 255)
    assert (
        is_valid_change(images, 0 * images).tolist()
        == is_valid_change(0 * images, images).tolist()
        == [True, True, False]
    )


def fuzz(subject, mutation, metric=None, **options):
    options = {"inputs": 20, "tests": 300, "budget": FuzzingBudget(mutants=3000)} | options
    return run_cell(Fuzzing(**options), subject, mutation, metric or Metric.named("none")())


@pytest.mark.parametrize(("validity", "picking"), [("released", "cycle"), ("strict", "uniform"), ("strict", "recent")])
def test_every_record_replays_to_its_prediction_and_obeys_the_constraint(lenet, validity, picking):
    outcome = fuzz(lenet, Mutation.named("all")(validity=validity), picking=picking)
    records, data = outcome.samples["tests"], lenet.data
    images = np.stack([replay(data, each["seed_row"], each["mutators"], each["parameters"]) for each in records])
    assert len(np.unique(images, axis=0)) == len(records) > 400
    predicted = lenet.model.scores(lenet.model.stored(images)).argmax(dim=1).tolist()
    assert [(str(each), str(each) != record["expected"]) for each, record in zip(predicted, records, strict=True)] == [
        (each["prediction"], each["is_failure"]) for each in records
    ]
    scores = Mahalanobis().fitted(lenet).scores(lenet.model.stored(images)).tolist()
    assert np.isclose(scores, [each["score"] for each in records], rtol=0.01, atol=0.01).mean() > 0.99
    assert max(len(each["mutators"]) for each in records) > 1
    unchecked = {"translation", "scale", "shear", "rotation"} | (
        {"contrast", "brightness", "blur"} if validity == "released" else set()
    )
    for image, record in zip(images, records, strict=True):
        steps = [step for step in zip(record["mutators"], record["parameters"], strict=True) if step[0] in unchecked]
        assert len(steps) <= 1
        if not steps or steps[0] == (record["mutators"][0], record["parameters"][0]):
            reference = replay(data, record["seed_row"], [name for name, _ in steps], [each for _, each in steps])
            change = np.abs(image.astype(int) - reference)
            assert change.max() < 51 or (change > 0).mean() < 0.02


def test_a_mutator_with_few_variants_reports_its_true_count_from_balanced_seeds(lenet):
    outcome = fuzz(lenet, Mutation.named("translation")(), budget=FuzzingBudget(mutants=6000))
    values, seeds = values_of(outcome), {each["seed_row"]: each["expected"] for each in outcome.samples["tests"]}
    assert (values["failures"] + values["benign"], values["mutants"]) == (20 * 6, 6000)
    assert sorted(seeds.values()) == sorted("0123456789" * 2)


@pytest.mark.parametrize("name", ["nc", "kmnc", "nbc", "snac", "tknc", "fann"])
def test_a_gate_admits_a_batch_as_it_would_one_input_at_a_time(lenet, name):
    guidance = Fann(radius=30**0.5) if name == "fann" else Metric.named(name)()
    inputs = lenet.model.stored(lenet.data.test.inputs[:120])
    trace, wanted = lenet.model.trace(inputs), torch.arange(120, device=DEVICE) % 7 > 0
    batched, single = gate_of(guidance, lenet), gate_of(guidance, lenet)
    expected = []
    for row in wanted.nonzero().flatten().tolist():
        before = single.adequacy()
        single.admit(trace, torch.arange(120, device=DEVICE) == row, 1)
        expected += [row] * (single.adequacy() > before)
    assert batched.admit(trace, wanted, 120).tolist() == expected != []
    assert batched.adequacy() == single.adequacy()
    assert len(expected) < wanted.sum() or name == "kmnc"


def test_guidance_keeps_fewer_benign_tests_and_peers_mend_more_familiar_failures(lenet):
    unguided = values_of(fuzz(lenet, Mutation.named("all")(), tests=2000, peers=("dense",)))
    guided = values_of(fuzz(lenet, Mutation.named("all")(), Metric.named("nc")(), tests=2000))
    assert 0 < guided["benign"] < unguided["benign"] / 5
    assert unguided["failures_tpr_99"] > unguided["benign_tpr_99"]
    assert unguided["peer_accuracy_familiar"] > unguided["peer_accuracy_unfamiliar"]


def test_a_detector_that_does_not_apply_leaves_the_counts(lenet):
    few = Subject(lenet.model, lenet.data, lenet.training.take(np.arange(40)))
    rows = {row.measure: row for row in fuzz(few, Mutation.named("rotation")()).rows}
    assert (rows["failures"].value > 0, rows["familiar_share"].value) == (True, None)
    assert "training rows here, and has 40" in rows["benign_tpr_99"].note


@pytest.mark.parametrize("record", [(0, ["blur"], [12]), (0, ["noise"], [1e9]), (0, ["all"], [1]), (10**6, [], [])])
def test_a_record_that_no_fuzzer_wrote_is_refused(digits, record):
    with pytest.raises(InputError):
        replay(digits, *record)


def test_bands_are_disjoint_equal_in_size_and_never_padded(lenet):
    pool = FailureSearch(generator=Mutation.named("all")(), from_training=True, inputs=200, seed="").against(lenet)
    fitted_detector = Mahalanobis().fitted(lenet)
    scores, edges = (
        fitted_detector.scores(pool.inputs),
        [-np.inf, *map(fitted_detector.threshold, (85, 95, 99)), np.inf],
    )

    # The bands stay those of the original model, whatever has been added since.
    later = lenet.retrained(pool.inputs, pool.labels, {**lenet.origin.recipe, "epochs": 1}, "")

    def chosen(name, **options):
        return Selector.named(name)(**options).select(later, pool, 10**6, TorchRng(DEVICE, "bands"))

    sizes = np.histogram(scores.cpu(), edges)[0]
    for name, low, high in zip(("id85", "id95", "ood95", "ood99"), edges, edges[1:], strict=False):
        rows = chosen(name)
        assert len(rows.unique()) == len(rows) == len(chosen("any_band")) == sizes.min() > 0
        assert low < scores[rows].min() <= scores[rows].max() <= high
    assert len(chosen("id95", cumulative=True, equal_sizes=False)) == sizes[:2].sum()
