"""Predict the class of a code on the manifold, and how uncertain that is."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import entropy
from dlqa_core.data.images import Data, Images
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.manifold.vae import Autoencoder, Manifold, labelled_images
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import seeded
from dlqa_core.models.space import Recipe

PASSES, DROPOUT = 40, 0.3
_STEPS, _BATCH = 1500, 64


def entropy_in_bits(chances: Tensor) -> Tensor:
    """Return the entropy in bits, along the last dimension."""
    return entropy(chances) / math.log(2)


def _network(features: int, classes: int) -> nn.Sequential:
    hidden = (nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU())
    return nn.Sequential(*hidden, nn.Dropout(DROPOUT), nn.Linear(64, classes))


def features_of(autoencoder: Autoencoder, codes: Tensor, labels: Tensor) -> Tensor:
    """Return the classifier's input for the second stage's codes.

    A conditional code says nothing of the class, but what it decodes to does.
    """
    if not autoencoder.classes:
        return torch.special.ndtr(codes)
    return autoencoder.first.hidden(autoencoder.to_first_stage(codes, labels), autoencoder.given(codes, labels))


@dataclass(frozen=True, kw_only=True)
class ManifoldClassifier(Prerequisite):
    """The manifold classifier is a small network with dropout that predicts the class of a code."""

    name = "manifold_classifier"
    is_per_model = False

    manifold: Manifold

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return [self.manifold]

    def build(self, subject: Subject[Images]) -> Tensors:
        autoencoder, (images, labels) = self.manifold.autoencoder(subject), labelled_images(subject)
        rng, (mean, spread) = TorchRng(images.device, self.key), autoencoder.encode(images, labels)
        assert autoencoder.second is not None

        def batch(second: nn.Module, rows: Tensor) -> Tensor:
            lower = mean[rows] + spread[rows] * rng.normal(mean[rows].shape)
            given = autoencoder.given(lower, labels[rows])
            if autoencoder.classes:
                return autoencoder.first.hidden(lower, given)
            centre, width = second.encode(lower, given)  # type: ignore[operator]
            return features_of(autoencoder, centre + width * rng.normal(centre.shape), labels[rows])

        with seeded(self.key, images.device):
            width = batch(autoencoder.second, labels.new_zeros(1)).shape[1]
            network = _network(width, len(subject.data.label.words)).to(images.device)
            optimiser = torch.optim.Adam(network.parameters(), 2e-3, fused=True)
            for rows in rng.whole((_STEPS, _BATCH), 0, len(labels) - 1):
                with torch.enable_grad():
                    nn.functional.cross_entropy(network(batch(autoencoder.second, rows)), labels[rows]).backward()
                optimiser.step()
                optimiser.zero_grad()
        return network.state_dict()

    def seconds(self, data: Images, size: Size, recipe: Recipe) -> float:
        return _STEPS * 0.003

    def network(self, subject: Subject[Images]) -> nn.Sequential:
        weights = subject.shared(self)
        network = _network(weights["0.weight"].shape[1], len(subject.data.label.words))
        network.load_state_dict(weights)
        return network.to(subject.model.device).requires_grad_(False)

    def chances(self, subject: Subject[Images]) -> Callable[[Tensor, Tensor], Tensor]:
        """Return a function from codes and labels to their mean softmax over passes of dropout.

        All codes meet the same masks, so the passes are one product.
        """
        autoencoder, network = self.manifold.autoencoder(subject), self.network(subject)
        hidden, weight, bias = network[:-2], network.state_dict()["5.weight"], network.state_dict()["5.bias"]
        masks = (TorchRng(weight.device, self.key, "masks").uniform((PASSES, weight.shape[1])) >= DROPOUT) / (
            1 - DROPOUT
        )
        weights, biases = (weight.unsqueeze(1) * masks).flatten(0, 1), bias.repeat_interleave(PASSES).unsqueeze(1)

        def mean_softmax(codes: Tensor, labels: Tensor) -> Tensor:
            # Classes first: a softmax across a few adjacent values is not vectorised.
            logits = torch.addmm(biases, weights, hidden(features_of(autoencoder, codes, labels)).T)
            return logits.view(len(bias), PASSES, -1).softmax(dim=0).mean(dim=1).T

        return mean_softmax
