"""The studies that come with dlqa."""

from pathlib import Path

from dlqa_core.base.errors import InputError, unknown

_FOLDER = Path(__file__).parents[1] / "studies"


def bundled_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.yaml"), key=lambda path: path.stem)}


def bundled_study(name: str) -> Path:
    studies = bundled_studies()
    if name not in studies:
        raise unknown("bundled study", name, studies)
    return studies[name]


def find_study(name: str) -> Path:
    """A file if there is one of that name, else a bundled study."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if name in bundled_studies() or not (path.suffix or len(path.parts) > 1 or path.exists()):
        return bundled_study(name)
    raise InputError(f"{path} is a folder, not a study file." if path.is_dir() else f"There is no file {path}.")
