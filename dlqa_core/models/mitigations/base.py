"""Define what every mitigation provides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.base.methods import Method
from dlqa_core.data.table import Split, Table
from dlqa_core.models.base import Architecture, Network, TrainingSpec


@dataclass(frozen=True, kw_only=True)
class Mitigation(Method):
    """A mitigation changes a model's training rows, its inputs, its training or its outputs. By default it does none.

    It comes after the context, so a mitigated model starts from the same rows, recipe and seed as its plain twin.
    """

    family = "mitigation"

    def check(self, data: Table) -> None:
        if not data.sensitive:
            raise InputError(f"{self.name} needs a dataset with `sensitive` columns.")
        if data.regression:
            raise InputError(f"{self.name} needs classes, and not a regression.")

    def training_data(self, table: Table, rows: Split, random: np.random.Generator) -> Split:
        """Return the rows to train on, perhaps with `weights`, leaving `rows` as they are."""
        return rows

    def inputs(self, table: Table, codes: Tensor) -> Tensor:
        """Return the legal codes that the model gets in place of these, both in training and afterwards."""
        return codes

    def train(
        self, architecture: Architecture, table: Table, specs: Sequence[TrainingSpec], device: torch.device
    ) -> list[Network]:
        """Train a network for each spec."""
        return architecture.train(table, specs, device)

    @property
    def held_out_share(self) -> float:
        """Return the share of the rows that are kept from training, for `fit`."""
        return 0.0

    def fit(self, table: Table, held_out: Split, logits: Tensor) -> dict[str, Tensor]:
        """Return what `logits` needs to know, from the trained model's logits for the held-out rows."""
        return {}

    def logits(self, table: Table, fitted: Mapping[str, Tensor], codes: Tensor, logits: Tensor) -> Tensor:
        """Return the mitigated model's logits from the trained model's. A logit above 0 is a positive prediction."""
        return logits

    def cost(self, table: Table) -> float:
        """Estimate how many times as long training takes."""
        return 1.0
