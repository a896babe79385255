import shlex
from pathlib import Path

from dlqa_core.base.errors import InputError
from sweeps.studyfile.bundled import bundled_studies, bundled_study


def init_command(study: str, out: Path | None) -> None:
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
    print(f"Wrote {target}. Edit it, then run: dlqa run {shlex.quote(str(target))}")
