"""Stored results are found by identity, so a changed identity or default would orphan them or misuse them."""

import pytest

from tests.release.pins import (
    RELEASE,
    RELEASES,
    built_in_methods,
    identities,
    method_defaults,
    pinned,
    plan_pinned_study,
)

STUDIES = sorted(path.stem for path in (RELEASE / "studies").glob("*.yaml"))


@pytest.mark.parametrize("study", STUDIES)
def test_models_prerequisites_and_cells_keep_their_identities(study, tmp_path):
    expected = {key: each for key, each in pinned("identities").items() if key.startswith(f"{study}/")}
    found = identities(plan_pinned_study(study, tmp_path))
    assert {f"{study}/{grid}": each for grid, each in found.items()} == expected


@pytest.mark.parametrize("release", RELEASES)
def test_methods_keep_their_revisions_and_defaults(release):
    for name, expected in pinned("methods", release).items():
        found = method_defaults(built_in_methods()[name])
        # A release may add parameters.
        found["parameters"] = {key: found["parameters"][key] for key in expected["parameters"]}
        assert {key: found[key] for key in expected} == expected, name
