import numpy as np
import pytest

from dlqa_core import load_images
from dlqa_core.base.errors import InputError
from dlqa_core.contexts.balancing import balanced
from dlqa_core.contexts.base import Context
from dlqa_core.contexts.reassigning import largest_remainder
from dlqa_core.contexts.selection_bias import _shares
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Space

SPACE = Space(Mlp().hyperparameters(), {})


def context(name, **parameters):
    return Context.named(name)(**parameters)


def sample(chosen, table, count=10):
    return chosen.sample(count, table, SPACE, np.random.default_rng(0))


def counts(table, data):
    """Rows by group and label."""
    return np.bincount(2 * table.groups_of(data.inputs) + data.labels, minlength=2 * table.group_count).reshape(-1, 2)


def one_per_slice(values, low, high):
    return sorted(np.floor((np.array(values) - low) / (high - low) * len(values))) == list(range(len(values)))


@pytest.mark.parametrize("name", Context.available())
def test_contract(name, arrests):
    """Repeatable, leaves the table and the ordinary columns alone, and accepts its own settings."""
    chosen, before = context(name), (arrests.train.inputs.copy(), arrests.train.labels.copy())
    settings = sample(chosen, arrests, 3)
    assert settings == sample(chosen, arrests, 3)
    assert settings[0] != settings[1]
    assert chosen.checked(settings[0], arrests, SPACE) == settings[0]
    first, second = (chosen.training_data(arrests, settings[0], np.random.default_rng(1)) for _ in range(2))
    assert np.array_equal(first.inputs, second.inputs)
    assert np.array_equal(first.labels, second.labels)
    assert np.array_equal(*(np.delete(each, arrests.sensitive, axis=1) for each in (first.inputs, before[0])))
    assert np.array_equal(first.labels, before[1]) == (name not in ("label_bias", "combined"))
    assert np.array_equal(arrests.train.inputs, before[0])
    assert np.array_equal(arrests.train.labels, before[1])


def test_largest_remainder():
    assert largest_remainder(np.array([0.47, 0.16, 0.37]), 10).tolist() == [5, 1, 4]


def test_baseline_has_equal_groups_and_rates_and_deals_every_row(arrests):
    data = balanced(arrests)
    assert np.ptp(counts(arrests, data), axis=0).max() <= 1
    kept = arrests.groups_of(data.inputs) == arrests.groups_of(arrests.train.inputs)
    assert kept.mean() == pytest.approx(1 / 4, abs=0.03)


def test_all_nine_hyperparameters_form_a_latin_hypercube(arrests):
    settings = sample(context("hyperparameters"), arrests, 126)
    column = {name: [setting[name] for setting in settings] for name in settings[0]}
    assert len(column) == 9
    assert one_per_slice(np.log10(column["learning_rate"]), -6, -1)
    assert one_per_slice(np.log10(column["l2"]), -5, -1)
    choices = {"batch_size": 7, "units": 7, "layers": 9, "optimiser": 2, "initialisation": 3, "activation": 3}
    for name, count in choices.items():
        assert np.unique(column[name], return_counts=True)[1].tolist() == [126 // count] * count
    assert (min(column["epochs"]), max(column["epochs"])) in {(low, high) for low in (50, 51) for high in (199, 200)}


def test_selection_shares_follow_the_formulas(arrests):
    assert _shares(np.array([0.25])) == pytest.approx([0.7, 0.3])
    assert _shares(np.array([0.25, 0.2])) == pytest.approx(0.1 + 0.7 * np.array([0.5, 0.4, 0.1]))
    assert _shares(np.full(20, 0.9)).sum() == pytest.approx(1)
    settings = sample(context("selection_bias"), arrests)
    assert one_per_slice([setting["sex=Male"] for setting in settings], 0.1, 0.9)


@pytest.mark.parametrize("within", ["both", "positives"])
def test_selection_bias_reaches_its_shares(within, arrests):
    chosen = context("selection_bias", within=within)
    setting = chosen.checked({"colour=Black": 0.2, "sex=Female": 0.7}, arrests, SPACE)
    reached = counts(arrests, chosen.training_data(arrests, setting, np.random.default_rng(0)))
    wanted = np.array([0.14, 0.06, 0.56, 0.24])
    assert reached[:, 1] == pytest.approx(wanted * reached[:, 1].sum(), abs=1)
    assert reached[:, 0] == pytest.approx(
        (wanted if within == "both" else np.full(4, 0.25)) * reached[:, 0].sum(), abs=1
    )


def test_label_bias_flips_the_fewest_labels(arrests):
    chosen = context("label_bias")
    setting = chosen.checked({"colour=Black, sex=Female": 0.95, "sex=Female": 0.3}, arrests, SPACE)
    before, data = balanced(arrests), chosen.training_data(arrests, setting, np.random.default_rng(0))
    reached, started = counts(arrests, data), counts(arrests, before)
    assert (reached[:, 1] / reached.sum(axis=1))[[0, 2]] == pytest.approx([0.95, 0.3], abs=0.001)
    assert np.array_equal(reached[[1, 3]], started[[1, 3]])
    assert (data.labels != before.labels).sum() == abs(reached - started)[:, 1].sum()


@pytest.mark.parametrize(("given", "expected"), [(None, (0.25, 0.75)), ((0.1, 0.2), (0.1, 0.2))])
def test_label_bias_has_one_dimension_per_group(given, expected, arrests):
    settings = sample(context("label_bias", range=given), arrests)
    assert all(one_per_slice([setting[group] for setting in settings], *expected) for group in arrests.group_names)


def test_a_shared_rate_favours_no_group(arrests):
    chosen = context("label_bias", rates="shared")
    settings = sample(chosen, arrests)
    assert one_per_slice([setting[arrests.group_names[0]] for setting in settings], 0.25, 0.75)
    reached = counts(arrests, chosen.training_data(arrests, settings[0], np.random.default_rng(0)))
    (rate,) = set(settings[0].values())
    assert reached[:, 1] / reached.sum(axis=1) == pytest.approx([rate] * 4, abs=0.001)
    digits = load_images("digits")
    assert [(len(each), len(set(each.values()))) for each in sample(chosen, digits, 2)] == [(10, 1)] * 2


def test_a_listed_shared_rate_is_one_for_all_groups(arrests):
    chosen, everywhere = context("label_bias", rates="shared"), dict.fromkeys(arrests.group_names, 0.3)
    for setting in ({"rate": 0.3}, everywhere, {"sex=Female": 0.3, "sex=Male": 0.3}):
        assert chosen.checked(setting, arrests, None) == everywhere
    for setting in ({"sex=Female": 0.3}, {"sex=Female": 0.1, "sex=Male": 0.9}):
        with pytest.raises(InputError, match="one rate for all groups"):
            chosen.checked(setting, arrests, None)


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("selection_bias", {"sex=Femal": 0.2}, "Did you mean 'sex=Female'"),
        ("selection_bias", {"sex=Female": 0.2, "sex=Male": 0.2}, "add up to 1"),
        ("label_bias", {"sex=Female": 1.2}, "from 0 to 1"),
        ("baseline", {"epochs": 3}, "Unknown key"),
        ("hyperparameters", {"epoch": 3}, "Did you mean 'epochs'"),
    ],
)
def test_bad_settings(name, setting, message, arrests):
    with pytest.raises(InputError, match=message):
        context(name).checked(setting, arrests, SPACE)


def test_combined_reaches_its_shares_and_then_its_rates(arrests):
    chosen = context("combined")
    settings = sample(chosen, arrests)
    assert one_per_slice([each["selection_bias"]["sex=Female"] for each in settings], 0.1, 0.9)
    for setting in settings:
        reached = counts(arrests, chosen.training_data(arrests, setting, np.random.default_rng(0)))
        sizes, shares = reached.sum(axis=1), list(setting["selection_bias"].values())
        assert np.abs(sizes - np.outer(shares[:2], shares[2:]).ravel() * sizes.sum()).max() <= 2
        assert np.abs(reached[:, 1] - sizes * list(setting["label_bias"].values())).max() <= 0.5
        assert chosen.recipe_changes(setting) == setting["hyperparameters"]
