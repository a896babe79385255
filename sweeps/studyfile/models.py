"""The `models` of a study file."""

from pathlib import Path
from typing import Any

from dlqa_core.errors import InputError, Place, at, unknown
from dlqa_core.models.base import Architecture
from dlqa_core.models.space import Space
from dlqa_core.own.architectures import Factory, FixedWeights
from dlqa_core.own.code import is_reference, refer_to
from dlqa_core.own.outputs import FORMS
from sweeps.studyfile.entries import NamedMethod, alias_of, read_method, spelled_out
from sweeps.studyfile.study import ModelEntry
from sweeps.studyfile.values import as_mapping, convert, refuse_unknown_keys

MOST_WEIGHT_BYTES = 1 << 30


def read_model(entry: object, place: Place, folder: Path) -> ModelEntry:
    if isinstance(entry, dict) and "weights" in entry:
        entry = {"name": Path(str(entry["weights"])).stem} | entry
    given = spelled_out(entry)
    if "weights" in given or is_reference(given["name"]):
        alias, architecture, resolved = _own_model(given, folder)
    else:
        alias, architecture, resolved = read_method(Architecture, given, folder, other_keys=["hyperparameters"])
    with at("hyperparameters"):
        space = Space(architecture.hyperparameters(), as_mapping(given.get("hyperparameters") or {}, "{epochs: 10}"))
    resolved |= {"hyperparameters": space.written()}
    return ModelEntry(alias=alias, resolved=resolved, place=place, architecture=architecture, space=space)


def _own_model(given: dict[str, Any], folder: Path) -> NamedMethod:
    # A factory's module is trained on codes, so only fixed weights have anything to preprocess.
    refuse_unknown_keys(
        given, ["name", "alias", "hyperparameters", "outputs", "weights", *["preprocess"] * ("weights" in given)]
    )
    if (outputs := given.get("outputs")) not in (None, *FORMS):
        raise unknown("form of outputs", outputs, FORMS, "outputs")
    code = {}
    for key in ("name", "preprocess"):
        with at(key):
            if key in given and (key == "preprocess" or is_reference(given[key])):
                code[key] = refer_to(convert(given[key], str, key), folder)
    alias = alias_of(given, code["name"].attribute if "name" in code else given["name"])
    resolved = given | {"alias": alias} | {key: reference.spec for key, reference in code.items()}
    if "weights" not in given:
        return NamedMethod(alias, Factory(factory=code["name"], outputs=outputs), resolved)
    with at("weights"):
        path = (folder / Path(convert(given["weights"], str, "weights")).expanduser()).resolve()
        if ("name" in code) == (path.suffix == ".pt2"):
            raise InputError("Give a .pt2 file alone, or a state file with the factory of its module as `name`.")
        fixed = FixedWeights(
            weights=_read(path), factory=code.get("name"), preprocess=code.get("preprocess"), outputs=outputs
        )
    return NamedMethod(alias, fixed, resolved | {"weights": str(path)})


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_WEIGHT_BYTES:
            raise InputError(f"{path} is larger than weights may be (1 GB).")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
