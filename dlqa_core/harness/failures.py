"""Hold failures with their labels, whichever generator made them."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from dlqa_core.harness.losses import Norm, first_order_loss, pair_first_order_loss
from dlqa_core.harness.model_under_test import ModelUnderTest


@dataclass(frozen=True)
class FailureSet:
    """A failure set holds the inputs on which a model failed, with their labels.

    `fol` is each input's first-order loss on the model that it was made against. In a test of fairness, each input has
    a partner, which should get the same prediction.
    """

    inputs: Tensor
    labels: Tensor
    fol: Tensor
    # For an attack, whether each seed withstood it. Otherwise, the share of the seeds or of the mutants that did.
    withstood: Tensor
    partners: Tensor | None = None

    @classmethod
    def of_pairs(cls, model: ModelUnderTest, pairs: Tensor, labels: Tensor, failed_share: float) -> Self:
        """Make a set from pairs shaped (pairs, 2, ...), to which `failed_share` of the seeds led."""
        firsts, seconds = pairs[:, 0], pairs[:, 1]
        fol = pair_first_order_loss(model, firsts, seconds) if "backpropagation" in model.offers else _unknown(labels)
        return cls(firsts, labels, fol, fol.new_tensor([1 - failed_share]), seconds)

    def __len__(self) -> int:
        return len(self.labels)

    def are_passed_by(self, model: ModelUnderTest) -> Tensor:
        """Return whether the model gives each input its label or, in a pair, the same class as its partner."""
        expected = self.labels if self.partners is None else model.scores(self.partners).argmax(dim=1)
        return model.scores(self.inputs).argmax(dim=1) == expected

    def as_training(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Return the chosen failures as inputs and labels to train on. A pair gives both its members."""
        members = [each[chosen] for each in (self.inputs, self.partners) if each is not None]
        return torch.cat(members), self.labels[chosen].repeat(len(members))


def fol_if_differentiable(
    model: ModelUnderTest, inputs: Tensor, labels: Tensor, seeds: Tensor, epsilon: float, norm: Norm
) -> Tensor:
    """Return each input's first-order loss (FOL), which is NaN for a model without gradients."""
    if "backpropagation" not in model.offers:
        return _unknown(labels)
    return first_order_loss(model, inputs, labels, seeds, epsilon, norm)


def _unknown(like: Tensor) -> Tensor:
    return torch.full_like(like, torch.nan, dtype=torch.float64)
