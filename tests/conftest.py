from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference values that may lie beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("../shared, with the real data and reference values, is absent")
    return SHARED
