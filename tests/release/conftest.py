import pytest

from tests.release.pins import RAISED_REVISIONS, built_in_methods, first_revision


@pytest.fixture(autouse=True)
def released_revisions(monkeypatch):
    """A raised revision excuses its own cells and no others, so with it set back everything must be as it was."""
    for name in RAISED_REVISIONS:
        monkeypatch.setattr(built_in_methods()[name], "revision", first_revision(name))
