"""Join a mitigation and an architecture into the architecture of a mitigated model."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from dlqa_core.base.errors import InputError, at
from dlqa_core.base.identity import random_stream
from dlqa_core.base.user_code import blaming
from dlqa_core.data.splitting import stratified_split
from dlqa_core.data.table import Split, Table
from dlqa_core.models.base import Architecture, Layer, Network, Size, TrainingSpec
from dlqa_core.models.mitigations.base import Mitigation
from dlqa_core.models.space import Hyperparameter, Recipe, Space

_PREFIX = "mitigation."
_PROBE_ROWS = 100


class MitigatedNetwork(Network):
    """A mitigated network puts a mitigation's changes to inputs and logits around a trained network."""

    def __init__(self, inner: Network, mitigation: Mitigation, table: Table) -> None:
        super().__init__()
        self.inner, self._mitigation, self._table = inner, mitigation, table
        self.is_differentiable, self.highest = inner.is_differentiable, inner.highest
        self.fewest_rows_per_pass = inner.fewest_rows_per_pass
        # Its buffers are what the mitigation has fitted.
        self.fitted = nn.Module()

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        logits, layers = self.inner.trace(self._mitigation.inputs(self._table, inputs))
        return self._mitigation.logits(self._table, dict(self.fitted.named_buffers()), inputs, logits), layers

    def describe_layers(self, probe: Tensor) -> list[Layer]:
        return self.inner.describe_layers(probe)

    def trainable(self) -> list[nn.Parameter]:
        return self.inner.trainable()

    def remember(self, fitted: Mapping[str, Tensor]) -> Self:
        for name, each in fitted.items():
            self.fitted.register_buffer(name, torch.as_tensor(each))
        return self

    def weights(self) -> dict[str, Tensor]:
        return self.inner.weights() | {_PREFIX + name: each for name, each in self.fitted.named_buffers()}

    def load_weights(self, weights: Mapping[str, Tensor]) -> Self:
        self.inner.load_weights({name: each for name, each in weights.items() if not name.startswith(_PREFIX)})
        return self.remember({name[len(_PREFIX) :]: each for name, each in weights.items() if name.startswith(_PREFIX)})


@dataclass(frozen=True, kw_only=True)
class Mitigated(Architecture[Table]):
    """A mitigated architecture trains the models of a plain one under a mitigation."""

    name = "mitigated"

    architecture: Architecture[Table]
    mitigation: Mitigation

    @property
    def plain(self) -> Architecture[Table]:
        return self.architecture

    @property
    def reads_real_values(self) -> bool:
        return self.architecture.reads_real_values

    def written(self) -> dict[str, Any]:
        return self.architecture.written() | {
            "mitigation": {"name": self.mitigation.name, **self.mitigation.parameters()}
        }

    def identity(self) -> list[Any]:
        return [self.architecture.identity(), self.mitigation.identity()]

    def check(self, data: Table) -> None:
        """Refuse what cannot go together, by training a model on a few rows."""
        self.architecture.check(data)
        with at("mitigation"), blaming(f"Trying the mitigation {self.mitigation.name}"):
            self.mitigation.check(data)
            recipe = Space(self.hyperparameters(), {}).default_recipe
            recipe |= {"epochs": 1} if "epochs" in recipe else {}
            rows = np.concatenate(
                [np.flatnonzero(data.train.labels.reshape(-1) == each)[:_PROBE_ROWS] for each in (0, 1)]
            )
            self.train(data, [TrainingSpec(recipe, data.train.take(rows), "probe")], torch.device("cpu"))

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return self.architecture.hyperparameters()

    def build(self, data: Table, recipe: Recipe) -> Network:
        return MitigatedNetwork(self.architecture.build(data, recipe), self.mitigation, data)

    def train(self, data: Table, specs: Sequence[TrainingSpec], device: torch.device) -> list[Network]:
        parts = [self._parts(data, spec) for spec in specs]
        changed = [dataclasses.replace(spec, data=rows) for spec, (rows, _) in zip(specs, parts, strict=True)]
        networks: list[Network] = []
        for inner, (_, held_out) in zip(
            self.mitigation.train(self.architecture, data, changed, device), parts, strict=True
        ):
            codes = self.mitigation.inputs(data, torch.tensor(held_out.inputs, device=device).float())
            with torch.no_grad():
                logits = torch.cat([inner.eval()(each) for each in codes.split(10_000)]).cpu()
            fitted = self.mitigation.fit(data, held_out, logits)
            networks.append(MitigatedNetwork(inner, self.mitigation, data).remember(fitted).to(device))
        return networks

    def _parts(self, data: Table, spec: TrainingSpec) -> tuple[Split, Split]:
        """Return the rows that the model is trained on, as it gets them, and those that are held out."""
        random, rows, held_out = random_stream("mitigation", spec.seed), spec.data, spec.data.take(np.arange(0))
        if share := self.mitigation.held_out_share:
            strata = np.unique(2 * data.groups_of(rows.inputs) + rows.labels, return_inverse=True)[1]
            rows, held_out = map(rows.take, stratified_split(strata, 1 - share, random))
        rows = self.mitigation.training_data(data, rows, random)
        codes = self.mitigation.inputs(data, torch.tensor(np.asarray(rows.inputs)).float()).numpy()
        labels, weights = (
            np.asarray(rows.labels),
            None if rows.weights is None else np.asarray(rows.weights, np.float32),
        )
        is_shaped = len(labels) and codes.shape == (len(labels), *data.input_shape) and labels.ndim == 1
        if not (
            is_shaped
            and ((codes >= 0) & (codes <= data.highest) & (codes % 1 == 0)).all()
            and np.isin(labels, (0, 1)).all()
        ):
            raise InputError(
                f"The mitigation {self.mitigation.name} must give rows of legal codes, with labels 0 or 1."
            )
        if weights is not None and not (
            weights.shape == labels.shape and (np.isfinite(weights) & (weights >= 0)).all()
        ):
            raise InputError(f"The mitigation {self.mitigation.name} must give each row one weight, of at least 0.")
        return Split(
            codes.astype(data.train.inputs.dtype), labels.astype(data.train.labels.dtype), weights=weights
        ), held_out

    def shape(self, recipe: Recipe) -> Hashable:
        return self.architecture.shape(recipe)

    def stack_limit(self, data: Table, recipe: Recipe) -> int:
        return self.architecture.stack_limit(data, recipe)

    def size(self, data: Table, recipe: Recipe) -> Size:
        return self.architecture.size(data, recipe)

    def training_seconds(self, data: Table, recipe: Recipe, members: int) -> float:
        return self.mitigation.cost(data) * self.architecture.training_seconds(data, recipe, members)
