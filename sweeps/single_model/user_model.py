"""Load the user's one model, as a command names it."""

import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from dlqa_core.base.devices import fault_of, use_float32
from dlqa_core.base.errors import InputError, require
from dlqa_core.base.user_code import blaming, is_reference, load_together
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.metrics.detectors.mahalanobis import Mahalanobis
from dlqa_core.models.user.exported import load_exported
from dlqa_core.models.user.onnx_models import load_onnx
from dlqa_core.models.user.saved_networks import saved_architecture, saved_model
from dlqa_core.models.weights import read_weights_file
from sweeps.studyfile.entries import method_from_text


def require_model_for(model: Any, preprocess: Any, outputs: str | None, classes: object) -> None:
    """Refuse the options that describe a model, if there is none."""
    if model is None and (preprocess is not None or outputs or classes is not None):
        raise InputError("preprocess, outputs and classes describe a model of your own, but no model was given.")


def detector_from(text: str) -> Detector | None:
    """Return the detector that an option names, or None for `none`.

    An audit is quick, so the default takes fewer references than in a study, and no step.
    """
    if text == "none":
        return None
    if text == "mahalanobis":
        return Mahalanobis(references=2000, step_size=0)
    return method_from_text([Detector], text).method


def device_from(given: str | torch.device | None) -> torch.device | None:
    """Return the device that an option names, if PyTorch can really use it."""
    if given is None:
        return None
    require(bool(re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", str(given))), "--device", "cpu, cuda or cuda:N", given)
    if fault := fault_of(torch.device(given)):
        raise InputError(f"PyTorch cannot use the device {given}: {fault}.")
    return torch.device(given)


def loaded(model: Any, preprocess: Any) -> list[Any]:
    """Return the model and its preprocessing, each as it is or loaded from what a text or a path names."""
    if isinstance(model, str | Path) and Path(model).suffix == ".safetensors":
        content = read_weights_file(Path(model).expanduser())
        if saved_architecture(content):
            if preprocess is not None:
                raise InputError(f"{model} codes its own rows, so it takes no --preprocess.")
            return list(saved_model(content))
    given = model, preprocess
    names = [str(each) for each in given if isinstance(each, str | Path)]
    specs = [name for name in names if is_reference(name) and not Path(name).expanduser().is_file()]
    found = {name: _exported(Path(name).expanduser()) for name in names if name not in specs}
    found |= zip(specs, load_together(specs, Path.cwd()), strict=True)
    use_float32()
    return [found[str(each)] if isinstance(each, str | Path) else each for each in given]


def _exported(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Name a model as file.py:name, module:name or a .pt2 or .onnx file.")
    if path.suffix == ".py":
        raise InputError(f"Say which object of {path} is meant, as {path}:name.")
    if path.suffix == ".safetensors":
        raise InputError(f"{path} holds only weights. Load them into their module in a Python file, and name that.")
    if path.suffix.lower() == ".onnx":
        return load_onnx(path)
    if path.suffix != ".pt2" or not zipfile.is_zipfile(path):
        raise InputError(
            f"{path} is neither ONNX nor a .pt2 file, and other saved models can run code as they load. "
            "If you trust it, load it in a Python file of your own, and name that as file.py:name."
        )
    with blaming(f"Loading {path}"):
        return load_exported(path.read_bytes())
