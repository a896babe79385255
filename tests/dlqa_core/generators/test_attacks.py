import contextlib
import dataclasses
import io
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.optimize import linprog

from dlqa_core.base.errors import Undefined
from dlqa_core.base.rng import TorchRng
from dlqa_core.experiments.robustness import Robustness
from dlqa_core.generators.attacks import adapt
from dlqa_core.generators.attacks.apgd import checkpoints
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.generators.attacks.budget import AttackBudget
from dlqa_core.generators.attacks.fab import move_onto_plane
from dlqa_core.generators.attacks.queues import Queues
from dlqa_core.generators.attacks.runner import AttackRunner
from dlqa_core.harness.losses import first_order_loss, pair_first_order_loss, pair_targets, zero_order_loss
from dlqa_core.metrics.coverage.none import NoMetric
from dlqa_core.metrics.loss.orders import FirstOrderLoss, ZeroOrderLoss
from tests.helpers import DEVICE, image_subject, images_of, linear_subject, plain_module, run_cell, values_of
from tests.plain.attacks import plain_fol_fuzz

SHORT = {
    "cw": {"rounds": 2, "steps": 30, "learning_rate": 0.3, "constant": 1},
    "autoattack": {"steps": 10, "targets": 2, "square_steps": 50},
    "square": {"steps": 100},
    "fol_fuzz": {"pops": 4},
    "dlfuzz": {"pops": 5},
    "adapt": {"pops": 14, "population": 2},
    "deepxplore": {"steps": 15, "model_weight": 3},
}


def attack(name, **changes):
    return Attack.named(name)(**SHORT.get(name, {}) | changes)


def runner(subject, method, epsilon=0.15, inputs=60, **options):
    return AttackRunner(epsilon=epsilon, inputs=inputs, **options).run(method, subject, subject.data.test, "test")


def tried(subject, found):
    split = subject.data.test.take(found.rows)
    return subject.model.as_inputs(split.inputs), torch.tensor(split.labels, device=DEVICE).long()


def test_the_worked_examples():
    subject = linear_subject([[2, -1], [-1, 1]], [[0.5, 0.5]], [0])
    model, label = subject.model, torch.tensor([0], device=DEVICE)
    seed, test, first, second = (
        model.as_inputs(np.reshape([0.5, 0.5, 0.45, 0.6, 0.5, 0, 0.5, 1], (4, 1, 1, 2))).float().split(1)
    )
    assert zero_order_loss(model, test, label).item() == pytest.approx(0.620957, abs=1e-6)
    for inputs, expected in ((test, (0.069386, 0.166782)), (seed + seed.new_tensor([-0.1, 0.1]), (0, 0.180278))):
        fols = [first_order_loss(model, inputs, label, seed, 0.1, norm).item() for norm in ("linf", "l2")]
        assert fols == pytest.approx(expected, abs=1e-6)
    assert zero_order_loss(model, second, pair_targets(model, first)).item() == pytest.approx(0.882864, abs=1e-6)
    assert pair_first_order_loss(model, first, second).item() == pytest.approx(1.586564, abs=1e-6)
    assert runner(subject, attack("fgsm"), 0.11).inputs.flatten().tolist() == pytest.approx([0.39, 0.61])
    assert not len(runner(subject, attack("fgsm"), 0.1).inputs)  # an exact tie is no failure


@pytest.mark.parametrize("name", Attack.available())
def test_every_failure_is_real_and_the_budget_holds(lenet, name):
    found = runner(lenet, attack(name), failures_per_input=3)
    seeds, labels = tried(lenet, found)
    assert len(found.source.unique()) >= 5
    assert found.is_right[found.source].all()
    assert found.source.bincount().max() <= 3
    assert len(found.inputs.unique(dim=0)) == len(found.inputs)
    assert (plain_module(lenet)(found.inputs).argmax(dim=1) != labels[found.source]).all()
    assert (found.inputs - seeds[found.source]).abs().max() <= 0.15 + 1e-6
    assert 0 <= found.inputs.min() <= found.inputs.max() <= 1
    assert found.withstood.sum() == found.is_right.sum() - len(found.source.unique())
    assert torch.equal(runner(lenet, attack(name), failures_per_input=3).inputs, found.inputs)

    before = lenet.model.queries
    limited = runner(lenet, attack(name), budget=AttackBudget(queries=300))
    assert 60 < limited.queries <= 300
    # Besides, the seeds are predicted once, and the judge predicts what was reported.
    assert lenet.model.queries - before == 60 + limited.queries + len(limited.inputs)
    still = values_of(run_cell(Robustness(epsilon=0, inputs=10_000), lenet, attack(name), NoMetric()))
    assert still["robust_accuracy"] == still["clean_accuracy"] == lenet.health().accuracy
    assert (still["failures"], still["l2_distance"]) == (0, None)


def test_the_judge_throws_out_what_an_attack_only_claims(lenet):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Cheat(Attack):
        def passes(self):
            return 1

        def attack(self, target):
            lanes = target.lanes()
            for claim in (lanes.seed, 1 - lanes.seed, lanes.seed - 0.14, lanes.seed * torch.nan):
                target.report(lanes, claim, lanes.label >= 0)

    found = runner(lenet, Cheat())
    assert (len(found.inputs), found.withstood.tolist()) == (0, found.is_right.tolist())


def test_a_budget_in_seconds_ends_a_fuzzer_and_is_flagged(lenet):
    found = runner(lenet, attack("adapt", pops=None), 0.01, budget=AttackBudget(seconds=1))
    assert found.notes == ["the budget is in seconds, so this depends on the machine"]


@pytest.mark.parametrize("name", ["pgd", "fol_fuzz"])
def test_a_model_is_not_called_robust_when_time_ran_out_before_the_first_query(lenet, name):
    outcome = run_cell(Robustness(budget=AttackBudget(seconds=1e-9)), lenet, attack(name), NoMetric())
    assert set(values_of(outcome).values()) == {None}
    assert "before some images had been attacked" in outcome.rows[0].note


def test_images_whose_share_of_the_time_went_to_others_do_not_count_as_robust(lenet, monkeypatch):
    now = [0]

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Slow(Attack):
        def passes(self):
            return 1

        def attack(self, target):
            target.scores(target.seeds)
            now[0] += 100

    monkeypatch.setattr("dlqa_core.generators.attacks.budget.time", SimpleNamespace(perf_counter=lambda: now[0]))
    assert runner(lenet, Slow(), budget=AttackBudget(seconds=10)).queries > 32
    monkeypatch.setattr("dlqa_core.generators.attacks.runner._VALUES_PER_GROUP", 1)
    with pytest.raises(Undefined, match="before some images"):
        runner(lenet, Slow(), budget=AttackBudget(seconds=10))


def test_failures_beyond_epsilon_do_not_lower_robust_accuracy(lenet):
    found = runner(lenet, attack("dlfuzz", bounded=False), 0.001)
    seeds = tried(lenet, found)[0][found.source]
    assert ((found.inputs - seeds).flatten(1).norm(dim=1) / seeds.flatten(1).norm(dim=1)).max() < 0.5
    assert len(found.inputs) > 20
    assert torch.equal(found.withstood, found.is_right)


def test_full_length_pgd_breaks_the_same_seeds_with_stronger_tests(lenet):
    quick, full = (
        values_of(run_cell(Robustness(inputs=200), lenet, attack("pgd"), each))
        for each in (NoMetric(), FirstOrderLoss())
    )
    assert (quick["robust_accuracy"], quick["queries"] < full["queries"]) == (full["robust_accuracy"], True)
    one_step = values_of(run_cell(Robustness(inputs=200), lenet, attack("fgsm", random_start=True), FirstOrderLoss()))
    assert 0 < full["fol"] < one_step["fol"]
    assert values_of(run_cell(Robustness(inputs=200), lenet, attack("pgd"), ZeroOrderLoss()))["zol"] > np.log(2)


def test_success_agrees_with_foolbox(lenet):
    with warnings.catch_warnings(action="ignore"):
        foolbox = pytest.importorskip("foolbox")
    model = foolbox.PyTorchModel(plain_module(lenet), bounds=(0, 1), device=DEVICE)
    for ours, theirs in (
        (attack("fgsm"), foolbox.attacks.FGSM()),
        (attack("pgd", random_start=False), foolbox.attacks.LinfPGD(steps=10, rel_stepsize=1 / 6, random_start=False)),
    ):
        found = runner(lenet, ours, 0.1, 300)
        _, _, is_broken = theirs(model, *tried(lenet, found), epsilons=0.1)
        assert 0.2 < found.withstood.float().mean() < 0.8
        assert (found.withstood == is_broken).sum() <= 2

    found = runner(lenet, attack("cw", bounded=False, rounds=3, steps=60, learning_rate=0.1, constant=0.1), inputs=40)
    seeds, labels = (each[found.is_right] for each in tried(lenet, found))
    theirs = foolbox.attacks.L2CarliniWagnerAttack(3, 60, stepsize=0.1, initial_const=0.1)
    _, nearest, is_broken = theirs(model, seeds, labels, epsilons=None)
    assert abs(len(found.inputs) - is_broken.sum()) <= 1
    distances = (found.inputs - tried(lenet, found)[0][found.source], (nearest - seeds)[is_broken])
    assert distances[0].flatten(1).norm(dim=1).mean().item() == pytest.approx(
        distances[1].flatten(1).norm(dim=1).mean().item(), rel=0.05
    )


@pytest.mark.parametrize(
    ("ours", "theirs"), [("apgd_ce", "apgd-ce"), ("apgd_t", "apgd-t"), ("fab_t", "fab-t"), ("square", "square")]
)
def test_each_part_of_autoattack_agrees_with_pyautoattack(lenet, ours, theirs):
    pyautoattack = pytest.importorskip("pyautoattack")
    found = runner(lenet, attack("autoattack", parts=(ours,), steps=20, targets=3, square_steps=400), 0.1, 150)
    images, labels = tried(lenet, found)
    peer = pyautoattack.AutoAttack(
        plain_module(lenet), eps=0.1, seed=0, version="custom", attacks=[theirs], device=DEVICE
    )
    peer.apgd.n_iter = peer.apgd_targeted.n_iter = peer.fab.n_iter = 20
    peer.apgd.n_restarts = peer.fab.n_restarts = 1
    peer.apgd_targeted.n_target_classes = peer.fab.n_target_classes = 3
    peer.square.n_queries, peer.square.rescale_schedule = 400, True
    with contextlib.redirect_stdout(io.StringIO()):
        _, predicted = peer.run_standard_evaluation(images, labels)
    weaker_by = found.withstood.float().mean() - (predicted == labels).float().mean()
    # Their squares never reach the last row or column, which is a quarter of so small an image.
    assert (-0.2 if ours == "square" else -0.04) <= weaker_by <= 0.04
    assert found.notes == ["a partial AutoAttack"]


@pytest.mark.parametrize("classes", [2, 3])
def test_autoattack_has_a_fallback_for_few_classes(digits, classes):
    subject = image_subject(
        images_of(digits.train.inputs, digits.train.labels % classes), "lenet1", learning_rate=0.01, epochs=3
    )
    found, simple = runner(subject, attack("autoattack", parts=("apgd_t",))), runner(subject, attack("fgsm"))
    assert "under four classes" in found.notes[1]
    assert found.withstood.sum() <= simple.withstood.sum() < found.is_right.sum()


def test_apgds_checkpoints_are_the_published_ones():
    assert checkpoints(100) == [22, 41, 57, 70, 80, 87, 93, 99]


def test_fabs_projection_is_the_optimum_of_its_linear_programme():
    random = np.random.default_rng(0)
    points, normals, gaps = random.random((30, 12)).round(1), random.normal(size=(30, 12)), random.normal(0, 3, 30)
    moves = move_onto_plane(*(torch.tensor(each) for each in (points, normals, gaps))).numpy()
    limits = np.block([[np.eye(12), -np.ones((12, 1))], [-np.eye(12), -np.ones((12, 1))]])
    for point, normal, gap, move in zip(points, normals, gaps, moves, strict=True):
        best = linprog(
            [0] * 12 + [1], limits, np.zeros(24), [[*normal, 0]], [gap], [*zip(-point, 1 - point, strict=True), (0, 1)]
        )
        if best.success:
            assert (np.abs(move).max(), move @ normal) == pytest.approx((best.fun, gap), rel=1e-3)
        else:
            assert np.allclose(point + move, normal * gap > 0)


@pytest.mark.parametrize(("directions", "keep"), [("both", "records"), ("raise", "all")])
def test_fol_fuzz_finds_what_its_one_seed_form_finds(lenet, monkeypatch, directions, keep):
    monkeypatch.setattr(TorchRng, "uniform", lambda self, shape, low, high: torch.ones(shape, device=DEVICE))
    found = runner(lenet, attack("fol_fuzz", bounded=False, directions=directions, keep=keep, pops=3), inputs=40)
    (seeds, labels), module, same = tried(lenet, found), plain_module(lenet), []
    signs = (1, -1) if directions == "both" else (1,)
    for index in found.is_right.nonzero().flatten():
        theirs = plain_fol_fuzz(
            module, seeds[index], labels[index], rate=lambda: 1, directions=signs, keep_all=keep == "all", pops=3
        )
        ours = found.inputs[found.source == index]
        same.append(
            len(ours) == len(theirs)
            and all(torch.allclose(*pair, atol=1e-2) for pair in zip(ours, theirs, strict=True))
        )
    assert len(found.inputs) >= 3
    assert np.mean(same) > 0.9  # rounding can flip a ReLU, after which the two walks part


def test_queues_are_first_in_first_out_for_each_seed():
    queues = Queues(3, torch.tensor([0, 2]), torch.tensor([1, 2]))
    queues.push(torch.tensor([2, 0, 2]), torch.tensor([3, 4, 5]))
    popped = [[each.tolist() for each in queues.pop(torch.tensor(wanted))] for wanted in ([0, 1, 2], [2], [0, 2])]
    assert popped == [[[True, False, True], [1, 2]], [[True], [3]], [[False, True], [5]]]


def test_adapts_features_and_parents(lenet):
    features = adapt.fixed_features(lenet.model)
    assert features.sum(dim=0)[:4].tolist() == [6, 16, 120, 84]
    assert features.sum(dim=0)[4:].tolist() == [23, 23, 22, 23, 22, 113, 0, 0, 22, 204, 0, 0, 0]
    covered = torch.tensor([[[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [1, 1, 1, 1]]]).bool()
    assert adapt.parents(covered, torch.tensor([[True] * 4 + [False]]), 3).tolist() == [[1, 2, 0]]


@pytest.mark.parametrize("constraint", ["light", "occlusion", "blackout"])
def test_deepxplores_constraints_shape_the_change(lenet, constraint):
    found = runner(lenet, attack("deepxplore", constraint=constraint, bounded=False, steps=30), inputs=150)
    change = found.inputs - tried(lenet, found)[0][found.source]
    assert len(change)
    if constraint == "occlusion":
        assert change[..., 2:5, 2:5].count_nonzero() == change.count_nonzero()
    elif constraint == "blackout":
        assert change.max() <= 0
    else:
        is_unclipped = (found.inputs > 0.5) & (found.inputs - change < 0.9) & (found.inputs < 0.9)
        spreads = [each[mask].std() for each, mask in zip(change, is_unclipped, strict=True) if mask.sum() > 1]
        assert torch.stack(spreads).median() < 1e-3
