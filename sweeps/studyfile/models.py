"""Read the `models` of a study file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dlqa_core.base.errors import InputError, Place, at, unknown
from dlqa_core.base.local_paths import LocalPath
from dlqa_core.base.user_code import is_reference, refer_to
from dlqa_core.data.table import Modality
from dlqa_core.models.base import Architecture
from dlqa_core.models.mitigations.base import Mitigation
from dlqa_core.models.mitigations.mitigated import Mitigated
from dlqa_core.models.space import Space
from dlqa_core.models.trades import Trades
from dlqa_core.models.user.estimator_factory import estimator_factory
from dlqa_core.models.user.image_architectures import FixedImageWeights, ImageFactory
from dlqa_core.models.user.outputs import FORMS
from dlqa_core.models.user.saved_networks import SavedWeights, saved_architecture
from dlqa_core.models.user.table_architectures import Factory, FixedWeights
from dlqa_core.models.weights import read_recipe, read_weights_file
from sweeps.studyfile.entries import NamedMethod, alias_of, read_method, spelled_out
from sweeps.studyfile.study import ModelEntry
from sweeps.studyfile.values import as_mapping, convert, refuse_unknown_keys

_COMMON_KEYS = ("hyperparameters", "space", "mitigation")


def read_model(entry: object, place: Place, folder: Path, modalities: Sequence[Modality]) -> ModelEntry:
    """Read one entry of `models`.

    - `name` is a built-in model, or `file.py:name` of a factory of your own.
    - `hyperparameters` narrows the space that tuning and the `hyperparameters` context explore. Give each a value, a
      list of choices, or a range `{min, max}` with an optional `log`. The others keep their default space.
    - `space` names another space to start from, such as `practical`.
    - `mitigation` names a mitigation, for a model of tables.
    - `weights` names a file of fixed weights, and `preprocess` a function from the data to that model's input.
    - `outputs` is `logits`, `probabilities`, `log_probabilities` or `classes`, where dlqa cannot detect what your model
      returns.
    - `for` is `tables` or `images`, for your own model in a study that has both.

    A factory of networks gets the number of columns as its first parameter without a default. If it has `units`,
    `layers` or `activation`, those are hyperparameters too (two numbers and a name), beside `learning_rate`, `l2`,
    `batch_size`, `epochs` and `optimiser`. Its module gets each code divided by its column's largest, and gives one
    output or two. For images, the factory gets the number of classes, and the module gets pixels within the dataset's
    `bounds`, through any `preprocess`.

    An estimator from a factory gets a DataFrame of each code's typical real value, with pandas categories. If it
    refuses that, it gets one-hot categories and standardised numbers. `hyperparameters` may name the factory's
    parameters and the estimator's own. Untuned, each has its first choice or the middle of its range. dlqa sets
    `random_state` and `n_jobs`.
    """
    if isinstance(entry, dict) and "weights" in entry:
        entry = {"name": Path(str(entry["weights"])).stem} | entry
    given = spelled_out(entry)
    if "weights" in given or is_reference(given["name"]):
        alias, architecture, resolved = _own_model(given, folder, modalities)
    else:
        alias, architecture, resolved = read_method([Architecture], given, folder, other_keys=_COMMON_KEYS)
    if architecture.modality not in modalities:
        raise InputError(f"{alias} is a model for {architecture.modality}, and the study has none.")
    with at("space"):
        named = _named_space(architecture, given.get("space"))
    with at("hyperparameters"):
        space = Space(architecture.hyperparameters(), named | _hyperparameters(given))
    resolved |= {"hyperparameters": space.written()}
    if given.get("mitigation") not in (None, "none"):
        with at("mitigation"):
            if architecture.modality != "tables" or not architecture.is_trained_here:
                raise InputError("A mitigation is for a model of tables that the study trains.")
            mitigation = read_method([Mitigation], spelled_out(given["mitigation"]), folder)
        architecture = Mitigated(architecture=architecture, mitigation=mitigation.method)
        alias = alias_of(given, f"{alias}+{mitigation.alias}")
        resolved |= {"alias": alias, "mitigation": mitigation.resolved}
    return ModelEntry(alias=alias, resolved=resolved, place=place, architecture=architecture, space=space)


def _hyperparameters(given: dict[str, Any]) -> dict[str, Any]:
    return as_mapping(given.get("hyperparameters") or {}, "{epochs: 10}")


def _named_space(architecture: Architecture, name: object) -> dict[str, Any]:
    """Return the dimensions that a space's name stands for, of those that the architecture has."""
    if name is None:
        return {}
    if not (spaces := architecture.named_spaces()):
        raise InputError("Only networks for tables have named spaces. Narrow this model's with `hyperparameters`.")
    if convert(name, str, "space") not in spaces:
        raise unknown("space", name, spaces)
    dimensions = spaces[str(name)]
    return {each.name: dimensions[each.name] for each in architecture.hyperparameters() if each.name in dimensions}


def _own_model(given: dict[str, Any], folder: Path, modalities: Sequence[Modality]) -> NamedMethod:
    """Read a model of the user's own, which is a factory, a file of weights, or both."""
    if "for" not in given and len(modalities) > 1:
        raise InputError("The study has tables and images, so say `for: tables` or `for: images`.")
    with at("for"):
        is_for_images = convert(given.get("for", modalities[0]), Modality, "kind of data") == "images"
    # A factory's module for tables is trained on codes, which leaves nothing to preprocess.
    can_preprocess = "weights" in given or is_for_images
    valid_keys = ["name", "alias", "for", *_COMMON_KEYS, "outputs", "weights"]
    if can_preprocess:
        valid_keys.append("preprocess")
    if is_for_images and "weights" not in given:
        valid_keys.append("trades")
    refuse_unknown_keys(given, valid_keys)
    if (outputs := given.get("outputs")) not in (None, *FORMS):
        raise unknown("form of outputs", outputs, FORMS, "outputs")
    code = {}
    for key in ("name", "preprocess"):
        with at(key):
            if key in given and (key == "preprocess" or is_reference(given[key])):
                code[key] = refer_to(convert(given[key], str, key), folder)
    alias = alias_of(given, code["name"].attribute if "name" in code else given["name"])
    resolved = given | {"alias": alias} | {key: reference.spec for key, reference in code.items()}
    parts: dict[str, Any] = {"factory": code.get("name"), "outputs": outputs}
    parts |= {"preprocess": code.get("preprocess")} if can_preprocess else {}
    if "trades" in given:
        with at("trades"):
            parts["trades"] = convert(given["trades"], Trades | None, "trades")
    if "weights" not in given and not is_for_images:
        with at("hyperparameters"):
            dimensions = _hyperparameters(given)
        if estimator := estimator_factory(code["name"], dimensions, outputs):
            return NamedMethod(alias, estimator, resolved)
    if "weights" not in given:
        return NamedMethod(alias, (ImageFactory if is_for_images else Factory)(**parts), resolved)
    with at("weights"):
        path = (folder / Path(convert(given["weights"], str, "weights")).expanduser()).resolve()
        weights = read_weights_file(path)
        kept = f"weights/given/{hashlib.sha256(weights).hexdigest()[:12]}{path.suffix}"
        resolved |= {"weights": LocalPath(path, kept, {kept: weights})}
        if not is_for_images and "preprocess" not in code and saved_architecture(weights, code.get("name")):
            saved = SavedWeights(weights=weights, factory=code.get("name"))
            return NamedMethod(alias, saved, resolved)
        stands_alone = path.suffix == ".pt2" or (is_for_images and "name" not in code and bool(read_recipe(weights)))
        if ("name" in code) == stands_alone:
            raise InputError(
                "Give a .pt2 file alone, or dlqa's own weights, or a state file with its factory as `name`."
            )
    fixed = (FixedImageWeights if is_for_images else FixedWeights)(weights=weights, **parts)
    return NamedMethod(alias, fixed, resolved)
