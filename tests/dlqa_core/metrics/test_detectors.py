"""Detectors of unfamiliar inputs, against worked examples, scikit-learn and pytorch-ood."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from dlqa_core import InputError, load_images
from dlqa_core.base.confidence import one_minus_top_probability
from dlqa_core.base.errors import Undefined
from dlqa_core.experiments.base import Procedure
from dlqa_core.experiments.ood import OutOfDistribution
from dlqa_core.experiments.robustness import Robustness
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.generators.outliers.base import Outliers
from dlqa_core.harness.auxiliary_images import AuxiliaryImages
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.metrics.detectors.gaussians import Gaussians
from dlqa_core.metrics.detectors.pixelcnn import PixelCnn
from dlqa_core.metrics.detectors.rates import aupr, auroc, flagged, fpr_at_95_tpr, threshold
from dlqa_core.models.exposure import distance_from_uniform
from tests.helpers import (
    DEVICE,
    image_subject,
    linear_subject,
    loans_table,
    own_subject,
    plain_module,
    run_cell,
    run_fairness,
    subject_of,
    trained_network,
    values_of,
)


def detector(name, **parameters):
    return Detector.named(name)(**parameters)


def rates(subject, outliers, method):
    return values_of(run_cell(OutOfDistribution(), subject, Outliers.named(outliers)(), method))


def test_the_worked_example_of_rates():
    familiar, outliers = torch.arange(1, 11).double() / 10, torch.tensor([0.35, 0.8, 0.95, 1, 1.2], dtype=torch.float64)
    assert auroc(familiar, outliers) == pytest.approx(0.78)
    assert [threshold(familiar, each) for each in (80, 95)] == [0.8, 1]
    assert [flagged(outliers, each) for each in (0.8, 1)] == pytest.approx([0.6, 0.2])
    assert threshold(torch.arange(1, 1001).double(), 99.9) == 999


def test_auroc_agrees_with_scikit_learn_among_ties():
    scores = torch.randint(12, (500,), generator=torch.Generator().manual_seed(0)) + 2 * (torch.arange(500) >= 300)
    assert auroc(scores[:300], scores[300:]) == pytest.approx(roc_auc_score(np.arange(500) >= 300, scores))


@pytest.mark.parametrize("scale", [100, 1e4, 1e7])
@pytest.mark.parametrize("name", ["msp", "odin"])
def test_a_very_confident_model_still_orders_its_inputs(name, scale):
    linear = linear_subject([[scale, 0], [0, scale]], [[0.5, 0.5], [0, 1]], [0, 1])
    points = torch.tensor([[0.5 + step / 20, 0] for step in range(10)], device=DEVICE).view(10, 1, 1, 2)
    assert (detector(name).fit(linear)(points).diff() < 0).all()
    # ODIN's step raises the confidence, even where the probabilities have no gradient left.
    moved, unmoved = (detector("odin", step_size=each).fit(linear)(points) for each in (0.01, 0))
    assert (moved < unmoved).all()


def test_the_worked_examples_of_confidence():
    logits = torch.tensor([[2.0, 1, 0]])
    found = torch.cat(
        [one_minus_top_probability(logits), one_minus_top_probability(logits, 1000), distance_from_uniform(logits)]
    )
    assert found.tolist() == pytest.approx([0.334759, 0.666333, 1.407606], abs=1e-6)
    assert one_minus_top_probability(60 * logits) > one_minus_top_probability(70 * logits) > 0
    linear = linear_subject([[2, -1], [-1, 1]], [[0.5, 0.5], [0, 1]], [0, 1])
    point = torch.full((1, 1, 1, 2), 0.5, device=DEVICE)
    scores = [detector("odin", temperature=2, step_size=each).fit(linear)(point).item() for each in (0, 0.1)]
    assert scores == pytest.approx([0.437823, 0.377541], abs=1e-6)


@pytest.mark.parametrize("scale", [1, 1e-6, 1e5])
def test_the_worked_example_of_mahalanobis_holds_with_dead_twin_and_rescaled_units(scale):
    def units(points):
        return torch.cat([points * torch.tensor([scale, 1]), points[:, 1:], 0 * points], dim=1)

    first, fitted = torch.tensor([[0.0, 0], [2, 0], [0, 1], [2, 1]]), Gaussians(5, 3, torch.device("cpu"))
    for label, points in ((0, first), (2, first + torch.tensor([4, 0]))):
        fitted.add(units(points), torch.full((4,), label))
    assert fitted.finish_fit().distances(units(torch.tensor([[2.0, 2]]))).item() == pytest.approx(10, rel=1e-5)


@pytest.mark.parametrize("name", ["msp", "odin", "mahalanobis", "mahalanobis with a step"])
def test_scores_agree_with_pytorch_ood(lenet, name):
    pytest.importorskip("pytorch_ood")
    from tests.plain.detectors import counterparts

    inputs = torch.cat(
        [lenet.model.as_inputs(lenet.data.test.inputs), Outliers.named("photos")().draw(lenet, 100) / 255]
    )
    own, theirs = counterparts(lenet)[name]
    found, expected = own.fitted(lenet).scores(inputs), theirs(inputs).double()
    # The sign of a gradient near zero may differ, and they add 1e-6 to a covariance that is not divided by N.
    assert torch.isclose(found, expected, rtol=0.02 if "mahalanobis" in name else 0, atol=1e-5).float().mean() > 0.98


@pytest.mark.parametrize(
    ("name", "share"), [("energy", 1e-5), ("knn", 1e-4), ("vim", 1e-3), ("relative_mahalanobis", 0.02)]
)
def test_the_later_detectors_agree_with_pytorch_ood(lenet, name, share):
    pytest.importorskip("pytorch_ood")
    from tests.plain.detectors import counterparts

    inputs = lenet.model.as_inputs(lenet.data.test.inputs)
    own, theirs = counterparts(lenet)[name]
    found, expected = own.fitted(lenet).scores(inputs), theirs(inputs).double()
    # They work in float32, and a relative distance is the difference of two large ones.
    assert ((found - expected).abs() <= share * expected.abs().mean()).float().mean() > 0.95


@pytest.mark.parametrize("levels", [3, 12, 10_000])
def test_fpr_and_aupr_agree_with_pytorch_ood_among_ties(levels):
    theirs = pytest.importorskip("pytorch_ood.metrics.functional")
    labels = -(torch.arange(437) >= 300).long()
    scores = (
        torch.randint(levels, (437,), generator=torch.Generator().manual_seed(0)) - labels * (levels // 3)
    ).double()
    familiar, outliers = scores[:300], scores[300:]
    found = fpr_at_95_tpr(familiar, outliers), aupr(familiar, outliers), aupr(-outliers, -familiar)
    expected = theirs.fpr_at_tpr(scores, labels), theirs.aupr(scores, labels), theirs.aupr(scores, labels, "id")
    assert found == pytest.approx([each.item() for each in expected])


def test_a_training_row_is_not_its_own_nearest_neighbour(lenet):
    assert rates(lenet, "test", detector("knn", k=1))["tpr_95"] < 0.12


@pytest.mark.parametrize("name", ["energy", "vim"])
def test_a_model_without_free_logits_has_no_energy(lenet, name):
    module = plain_module(lenet)
    # Written out, since dlqa reads the logits that go into a softmax.
    module.register_forward_hook(lambda _, inputs, logits: logits.exp() / logits.exp().sum(dim=1, keepdim=True))
    subject = own_subject(module, lenet.data)
    with pytest.raises(Undefined, match="gives probabilities"):
        detector(name).fitted(subject)
    table = loans_table()
    with pytest.raises(Undefined, match="a single one"):
        detector(name).fitted(subject_of(trained_network(table, (8,), epochs=1), table))


def test_a_pixelcnn_is_a_distribution_that_never_looks_ahead():
    torch.manual_seed(0)
    every = torch.cartesian_prod(torch.arange(256), torch.arange(256)).byte()
    network = PixelCnn(1).requires_grad_(False)
    for shape in ((1, 2), (2, 1)):
        total = sum((-2 * network(part.view(-1, 1, *shape))).double().exp2().sum() for part in every.split(8192))
        assert total.item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("method", "least"),
    [
        (detector("mahalanobis"), 0.95),
        (detector("mahalanobis", outliers="fgsm", layers="all"), 0.9),
        (detector("odin", outliers="synthetic"), 0.7),
        (detector("outlier_exposure", epochs=4, learning_rate=0.01), 0.95),
        (detector("likelihood_ratio", steps=40), 0.95),
        (detector("likelihood_ratio", steps=40, variant="background"), 0.9),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_photographs_score_higher_than_digits_and_test_digits_are_seldom_flagged(lenet, method, least):
    before = {name: each.clone() for name, each in lenet.model.weights().items()}
    assert rates(lenet, "photos", method)["auroc"] > least
    same = rates(lenet, "test", method)
    assert 0.08 < same["tpr_85"] < 0.3
    assert same["tpr_99"] < 0.06
    assert all(torch.equal(each, before[name]) for name, each in lenet.model.weights().items())


def test_outlier_exposure_refuses_a_copy_that_has_lost_its_accuracy(lenet):
    ruinous = detector("outlier_exposure", epochs=1, learning_rate=0.5)
    rows = run_cell(OutOfDistribution(), lenet, Outliers.named("photos")(), ruinous).rows
    assert {row.value for row in rows} == {None}
    assert all(f"cut the copy's accuracy from {lenet.health().accuracy:.1%} to" in row.note for row in rows)


def test_outlier_exposure_refuses_a_copy_that_names_only_the_commonest_class(monkeypatch):
    subject = linear_subject([[1, 0], [0, 1]], [[1, 0]] * 19 + [[0, 1]], [0] * 19 + [1])
    (name,) = subject.model.weights()
    monkeypatch.setattr(subject, "shared", lambda _: {name: torch.tensor([[1.0, 1], [0, 0]], device=DEVICE)})
    with pytest.raises(Undefined, match=r"from 100\.0% to 95\.0%"):
        detector("outlier_exposure").fit(subject)


def test_a_class_split_lies_between_the_other_settings():
    half = image_subject(load_images("digits", classes=[0, 1, 2, 3, 4]), epochs=15, learning_rate=0.004)
    assert half.model.scores(half.training_inputs()).shape[1] == 5
    same, near, far = (
        rates(half, each, detector("mahalanobis"))["tpr_95"] for each in ("test", "other_classes", "photos")
    )
    assert same < near < far


def test_what_a_detector_learnt_from_cannot_score_it(digits):
    for outliers, method in (
        (Outliers.named("noise")(), detector("outlier_exposure")),
        (Outliers.named("dataset")(path="kmnist"), detector("mahalanobis", outliers="kmnist")),
    ):
        with pytest.raises(InputError, match="cannot also score it"):
            Procedure(OutOfDistribution(), outliers, method).check(digits)
    with pytest.raises(InputError, match="holds 100% of the training images"):
        AuxiliaryImages(source="digits", labelled=False).load(digits)


def test_a_larger_attack_gives_less_familiar_failures(lenet):
    small, large = (
        values_of(
            run_cell(
                Robustness(epsilon=each, detector=detector("mahalanobis")),
                lenet,
                Attack.named("fgsm")(),
                Metric.named("none")(),
            )
        )
        for each in (0.03, 0.5)
    )
    assert small["familiar_share"] > 0.3 > 0.05 > large["familiar_share"]
    assert small["familiar_failures"] == pytest.approx(small["familiar_share"] * small["failures"])


def test_a_tables_failures_are_split_too(subject):
    plain, screened = (
        values_of(run_fairness(subject, "adf", detector=each)) for each in (None, detector("mahalanobis"))
    )
    assert plain.items() <= screened.items()
    assert 0 < screened["familiar_failures"] == round(screened["familiar_share"] * screened["idis"]) < screened["idis"]
