"""Find and copy the studies that come with dlqa."""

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
    """Return the file of that name if there is one, and otherwise the bundled study."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if name in bundled_studies() or not (path.suffix or len(path.parts) > 1 or path.exists()):
        return bundled_study(name)
    raise InputError(f"{path} is a folder, not a study file." if path.is_dir() else f"There is no file {path}.")


def copy_study(study: str, out: Path | None) -> Path:
    """Write a copy of a bundled study, and return its path. A new `.yaml` name gets the quick start."""
    if out is None and Path(study).suffix in (".yaml", ".yml"):
        out = Path(study)
        study = out.stem if out.stem in bundled_studies() else "quickstart"
    content, target = bundled_study(study).read_text(), out or Path(f"{study}.yaml")
    if target.is_dir():
        target /= f"{study}.yaml"
    try:
        with target.open("x") as file:
            file.write(content)
    except FileExistsError as error:
        raise InputError(f"{target} already exists. Name another file with --out.") from error
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from error
    return target
