"""Failures with their labels, whichever generator made them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.harness.model_under_test import ModelUnderTest


@dataclass(frozen=True)
class Tests:
    """`fol` is for the model that they were made against. A test of fairness has a partner."""

    inputs: Tensor
    labels: Tensor
    fol: Tensor
    # For an attack, whether each seed withstood it. Otherwise, the share of the seeds or of the mutants that did.
    withstood: Tensor
    partners: Tensor | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def are_passed_by(self, model: ModelUnderTest) -> Tensor:
        expected = self.labels if self.partners is None else model.scores(self.partners).argmax(dim=1)
        return model.scores(self.inputs).argmax(dim=1) == expected

    def as_training(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs and labels. A pair gives both its members."""
        members = [each[chosen] for each in (self.inputs, self.partners) if each is not None]
        return torch.cat(members), self.labels[chosen].repeat(len(members))
