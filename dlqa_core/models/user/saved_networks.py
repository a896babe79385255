"""Load a model of tables from the weights that dlqa saved for it, to be tested in a study or an audit."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import Reference
from dlqa_core.data.stored_coding import encode, table_of_coding, written_coding
from dlqa_core.data.table import Table
from dlqa_core.models.base import Architecture, Network, Size, TrainingSpec
from dlqa_core.models.mitigations.base import Mitigation
from dlqa_core.models.mitigations.mitigated import Mitigated
from dlqa_core.models.space import Hyperparameter, Recipe
from dlqa_core.models.user.estimator_factory import EstimatorFactory
from dlqa_core.models.user.table_architectures import Factory
from dlqa_core.models.weights import read_recipe, read_weights

log = logging.getLogger(__name__)


def saved_architecture(content: bytes, factory: Reference | None = None) -> Architecture[Table] | None:
    """Return the architecture of weights that a study trained on a table, and else None.

    Those of the user's own model need its `factory`.
    """
    recipe, architecture = read_recipe(content), Architecture.available().get(str(read_recipe(content).get("model")))
    if recipe.get("model") in (Factory.name, EstimatorFactory.name):
        if factory is None:
            raise InputError(
                "These weights were trained on a table's codes, for a model of your own. Name them in a study beside "
                'its factory, as {name: "file.py:make", weights: FILE}.'
            )
        return _mitigated(recipe, (Factory if recipe["model"] == Factory.name else EstimatorFactory)(factory=factory))
    if factory is not None or architecture is None or architecture.modality != "tables":
        return None
    given = {each.name: recipe[each.name] for each in dataclasses.fields(architecture) if each.name in recipe}
    return _mitigated(
        recipe, architecture(**{name: tuple(own) if isinstance(own, list) else own for name, own in given.items()})
    )


def _mitigated(recipe: Recipe, architecture: Architecture[Table]) -> Architecture[Table]:
    if (parameters := recipe.get("mitigation")) is None:
        return architecture
    if (name := parameters.pop("name")) not in Mitigation.available():
        raise InputError(f"These weights need the code of the mitigation {name}, so they load only in their own study.")
    return Mitigated(architecture=architecture, mitigation=Mitigation.available()[name](**parameters))


def _recipe(content: bytes) -> Recipe:
    return {name: own for name, own in read_recipe(content).items() if name not in ("model", "table", "mitigation")}


def _network(content: bytes, table: Table, factory: Reference | None = None) -> Network:
    architecture = saved_architecture(content, factory)
    assert architecture is not None
    try:
        return architecture.build(table, _recipe(content)).load_weights(read_weights(content)).eval()
    except (RuntimeError, KeyError) as error:
        raise InputError("These weights do not fit the table's columns, or are damaged.") from error


class _RealUnits(nn.Module):
    """This module gives a saved network's outputs in the label's own terms."""

    def __init__(self, network: Network, table: Table) -> None:
        super().__init__()
        self.network, self._regression = network, table.regression
        if not table.regression:
            self.classes_ = table.label.words

    def forward(self, codes: Tensor) -> Tensor:
        outputs = self.network(codes)
        return self._regression.unscaled(outputs.double()) if self._regression else outputs


def saved_model(content: bytes) -> tuple[nn.Module, Callable[[pd.DataFrame], Any]]:
    """Return a saved model as a module that takes codes, and the function that codes real rows for it."""
    if (coding := read_recipe(content).get("table")) is None:
        raise InputError(
            "These weights were saved without their table's coding, so they take only its codes. Name them in a "
            "study of the same dataset and seed, as {weights: FILE}."
        )
    table = table_of_coding(coding)
    return _RealUnits(_network(content, table), table), lambda frame: encode(table, frame).astype(np.float32)


class _RecodingNetwork(Network):
    """A recoding network takes one table's codes, and gives a saved network its own codes for their typical values."""

    is_differentiable = False
    sources: Tensor
    codes: Tensor

    def __init__(self, inner: Network, own: Table, table: Table) -> None:
        super().__init__()
        self.inner, self.highest = inner, table.highest.tolist()
        names = [each.name for each in table.columns]
        every_code = np.minimum(np.arange(table.highest.max() + 1)[:, None], table.highest)
        codes = encode(own, dataclasses.replace(table, originals=None).decode(every_code))
        sources = [names.index(each.name) if len(each.words) > 1 else 0 for each in own.columns]
        self.register_buffer("codes", torch.tensor(codes).float(), persistent=False)
        self.register_buffer("sources", torch.tensor(sources), persistent=False)

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        codes = inputs.detach().nan_to_num().round().clamp(0, len(self.codes) - 1).long()
        return self.inner.trace(self.codes.gather(0, codes[:, self.sources]))

    def weights(self) -> dict[str, Tensor]:
        return self.inner.weights()

    def load_weights(self, weights: Any) -> Any:
        self.inner.load_weights(weights)
        return self


@dataclass(frozen=True, kw_only=True)
class SavedWeights(Architecture[Table]):
    """Saved weights are a model of tables that dlqa trained, tested as it is. `weights` is its file's content."""

    name = "saved"
    is_trained_here = False

    weights: bytes = field(repr=False)
    factory: Reference | None = None

    def parameters(self) -> dict[str, Any]:
        return {}

    def written(self) -> dict[str, Any]:
        return {"table": None} | read_recipe(self.weights)

    def identity(self) -> list[Any]:
        return [
            self.name,
            self.revision,
            hashlib.sha256(self.weights).hexdigest(),
            self.factory and self.factory.identity(),
        ]

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return ()

    def check(self, data: Table) -> None:
        self.build(data, {})
        if (read_recipe(self.weights).get("table") or {}).get("identity") != data.identity:
            log.warning(
                "Unless these weights come from this very dataset and seed, they may have been trained on some of "
                "its test rows, and would then seem more accurate than they are."
            )

    def build(self, data: Table, recipe: Recipe) -> Network:
        if (coding := read_recipe(self.weights).get("table")) is None:
            # All that such a file tells of its table is the number of codes in each column.
            if not self.factory and read_weights(self.weights)["scale"].tolist() != data.highest.clip(min=1).tolist():
                raise InputError("These weights were trained on a table with other codes. Use its dataset and seed.")
            return _network(self.weights, data, self.factory)
        own, ours = table_of_coding(coding), written_coding(data)
        if (own.label.words, bool(own.regression)) != (data.label.words, bool(data.regression)):
            raise InputError(f"These weights predict {' or '.join(own.label.words)}, and not the dataset's label.")
        if all(coding[key] == ours[key] for key in ("columns", "regression")):
            return _network(self.weights, own, self.factory)
        if data.regression:
            raise InputError("These weights were trained on other rows of a regression. Use their dataset and seed.")
        return _RecodingNetwork(_network(self.weights, own, self.factory), own, data)

    def train(self, data: Table, specs: Sequence[TrainingSpec], device: torch.device) -> list[Network]:
        return [self.build(data, spec.recipe).to(device) for spec in specs]

    def shape(self, recipe: Recipe) -> Hashable:
        return None

    def stack_limit(self, data: Table, recipe: Recipe) -> int:
        return 1

    def size(self, data: Table, recipe: Recipe) -> Size:
        architecture = saved_architecture(self.weights, self.factory)
        assert architecture is not None
        return architecture.size(data, _recipe(self.weights))

    def training_seconds(self, data: Table, recipe: Recipe, members: int) -> float:
        return 0.1 * members
