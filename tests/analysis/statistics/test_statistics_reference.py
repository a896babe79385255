"""Every value that R gave. Where it gave none, the package's conventions for degenerate input decide."""

import json
import math
from dataclasses import asdict

import numpy as np
import pytest

from analysis.statistics import (
    autocorrelation,
    correlation_length,
    effect_sizes,
    fitness_distance_correlation,
    harmonic_mean_p,
    pairwise_rank_sum,
    rank_sum,
    scott_knott,
    spearman,
)
from analysis.statistics.landscape import nearest_distances
from analysis.statistics.moments import Moments
from analysis.statistics.scott_knott import classic_lambda

CASE_COUNTS = {
    "scott_knott": 32,
    "scott_knott_esd": 32,
    "harmonic_mean_p": 30,
    "effect_sizes": 30,
    "rank_sum": 34,
    "landscape": 42,
}
NAN = math.nan
REFUSED = "refused"

# What stands in for null, by file and case. Any other null must be None here too.
CONVENTIONS = {
    ("scott_knott", "one_group"): {"ranks": {"g01": 1}},
    ("scott_knott", "one_value_per_group"): REFUSED,
    ("scott_knott_esd", "one_value_per_group"): REFUSED,
    ("harmonic_mean_p", "contains_zero"): {"p": 0},
    ("effect_sizes", "all_values_equal"): {"cohens_d": 0, "cohens_d_magnitude": "negligible"},
    ("effect_sizes", "two_different_constants"): {"cohens_d": -math.inf},
    ("effect_sizes", "one_value_each"): {
        "cliffs_delta": -1,
        "cliffs_delta_magnitude": "large",
        "cohens_d": NAN,
    },
    ("effect_sizes", "one_against_many"): {"cohens_d": NAN},
    ("rank_sum", "all_values_equal"): {"p": 1, "p_no_continuity": 1},
    ("landscape", "flat_fitness"): {"fdc": NAN},
    ("landscape", "constant_distance"): {"fdc": NAN},
    ("landscape", "one_point"): {"fdc": NAN},
    ("landscape", "constant"): {"acf": NAN, "autocorrelation": NAN, "correlation_length": NAN},
    ("landscape", "alternating"): {"correlation_length": math.inf},
    ("landscape", "zero_autocorrelation"): {"correlation_length": 0},
    ("landscape", "smooth_wave_estimate_above_one"): {"correlation_length": math.inf},
    ("landscape", "spearman_monotone"): {"p": 0},
    ("landscape", "spearman_reversed"): {"p": 0},
    ("landscape", "spearman_constant"): {"rho": NAN, "p": NAN},
}


@pytest.fixture(scope="module")
def reference(shared):
    files = (shared / "reference" / "statistics").glob("*.json")
    return {file.stem: json.loads(file.read_text())["cases"] for file in files}


def classic(given):
    ranks = scott_knott(given["groups"], variant="classic", alpha=given["alpha"])
    moments = Moments.of([np.array(given["groups"][name], dtype=float) for name in ranks])
    return {
        "ranks": ranks,
        "first_lambda": classic_lambda(moments, 0, len(ranks)) if len(ranks) > 1 else None,
    }


def esd(given):
    groups = given["groups"]
    variants = {"v2": "esd_v2", "v3_p": "parametric", "v3_np": "nonparametric"}
    found = {field: scott_knott(groups, variant=variant) for field, variant in variants.items()}
    # R's labelling fault deals the ranks out in mean order, which is the order of the v2 result.
    return found | {"v3_np_as_printed": dict(zip(found["v2"], found["v3_np"].values(), strict=True))}


def combined(given):
    return asdict(harmonic_mean_p(given["p"], weights=given["weights"], family_size=given["L"]))


def rank_sums(given):
    if given["kind"] == "two_sample":
        return asdict(rank_sum(given["x"], given["y"]))
    p_values = pairwise_rank_sum(given["groups"])
    return {"p_values": p_values.tolist(), **asdict(harmonic_mean_p(p_values))}


def landscape(given):
    if given["kind"] == "spearman":
        return asdict(spearman(given["x"], given["y"]))
    if given["kind"] == "fdc":
        fdc = fitness_distance_correlation(given["points"], given["fitness"], given["optima"])
        distances = nearest_distances(given["points"], given["optima"]).tolist()
        return {"distances": distances, "fdc": fdc, "closed_form": fdc}
    walk, lag = given["fitness"], given["lag"]
    r = autocorrelation(walk, lag=lag)
    return {
        "acf": r * (len(walk) - lag) / len(walk),
        "autocorrelation": r,
        "correlation_length": correlation_length(walk, lag=lag),
        "closed_form": r,
    }


METHODS = {
    "scott_knott": classic,
    "scott_knott_esd": esd,
    "harmonic_mean_p": combined,
    "effect_sizes": lambda given: asdict(effect_sizes(given["x"], given["y"])),
    "rank_sum": rank_sums,
    "landscape": landscape,
}


def within_tolerance(field, value):
    if value is None or isinstance(value, str | dict):
        return value
    is_p_value = field in ("p", "hmp") or field.startswith("p_")
    relative = 1e-5 if field == "first_lambda" else 1e-9
    return pytest.approx(value, rel=relative, abs=0 if is_p_value else 1e-12, nan_ok=True)


def check_long_onemax_walk(bits, expected):
    """These are true values, which a walk only approaches, so the allowance is for sampling error."""
    flipped = np.random.default_rng(bits).integers(bits, size=400_000)
    ones = np.bitwise_count(np.bitwise_xor.accumulate(1 << flipped))
    assert autocorrelation(ones) == pytest.approx(expected["autocorrelation"], abs=0.005)
    assert correlation_length(ones) == pytest.approx(expected["correlation_length"], rel=0.05)


def test_all_200_cases_are_checked(reference):
    assert {file: len(cases) for file, cases in reference.items()} == CASE_COUNTS
    assert sum(CASE_COUNTS.values()) == 200


@pytest.mark.parametrize(
    ("file", "index"), [(file, index) for file, count in CASE_COUNTS.items() for index in range(count)]
)
def test_agrees_with_r(reference, file, index):
    case = reference[file][index]
    given, conventions = case["input"], CONVENTIONS.get((file, case["name"]), {})
    if given.get("kind") == "onemax_population":
        check_long_onemax_walk(given["n"], case["expected"])
        return
    if conventions == REFUSED:
        with pytest.raises(ValueError, match="at least two"):
            METHODS[file](given)
        return

    found = METHODS[file](given)
    for field, value in case["expected"].items():
        if value is None and file == "scott_knott_esd":
            continue  # the tests of Scott-Knott itself cover unequal sizes and constant groups
        expected = conventions.get(field) if value is None else value
        assert found[field] == within_tolerance(field, expected), f"{field} of {case['name']}"
