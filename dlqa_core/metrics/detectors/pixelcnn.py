"""A small PixelCNN (van den Oord et al. 2016) gives the chance of each pixel, given those above it and to its left."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dlqa_core.base.devices import rows_per_pass
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Images
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_bytes, seeded
from dlqa_core.models.space import Recipe

_WIDTH, _BLOCKS, _LEVELS = 32, 3, 256
_LEARNING_RATE = 0.01
# Of a training step, and of a pass that scores. Each value has 256 logits.
_VALUES_PER_STEP, _VALUES_PER_PASS = 1 << 13, 1 << 12


class _MaskedConv2d(nn.Conv2d):
    """A masked convolution sees only the pixels above and to the left and, with `sees_centre`, the pixel itself."""

    mask: Tensor

    def __init__(self, inputs: int, size: int, *, sees_centre: bool) -> None:
        super().__init__(inputs, _WIDTH, size, padding=size // 2)
        self.register_buffer(
            "mask", (torch.arange(size * size) < size * size // 2 + sees_centre).view(size, size), persistent=False
        )

    def forward(self, maps: Tensor) -> Tensor:
        return self._conv_forward(maps, self.weight * self.mask, self.bias)


class PixelCnn(nn.Module):
    """A PixelCNN predicts each value of an image, as one of 256 levels, from the pixels before it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _MaskedConv2d(channels, 7, sees_centre=False)
        self.blocks = nn.ModuleList(_MaskedConv2d(_WIDTH, 3, sees_centre=True) for _ in range(_BLOCKS))
        self.last = nn.Linear(_WIDTH, channels * _LEVELS)

    def forward(self, images: Tensor) -> Tensor:
        """Return each image's negative log-likelihood in bits per value. The images are bytes."""
        # Black is not 0, so that it differs from the padding and the mask.
        maps = self.first((images / 127.5 - 1).clone(memory_format=torch.channels_last))
        for block in self.blocks:
            maps = maps + block(maps.relu())
        logits = self.last(maps.relu().permute(0, 2, 3, 1)).view(-1, _LEVELS)
        nats = nn.functional.cross_entropy(logits, images.permute(0, 2, 3, 1).flatten().long(), reduction="none")
        return nats.view(len(images), -1).mean(dim=1) / math.log(2)


@dataclass(frozen=True, kw_only=True)
class Density(Prerequisite):
    """A density is a PixelCNN trained on the dataset's own training images, whatever the model learnt from.

    In training, each value is replaced at random with the chance `corruption`.
    """

    name = "pixelcnn"
    is_per_model = False

    steps: int
    corruption: float = 0.0

    def build(self, subject: Subject[Images]) -> Tensors:
        device, images = subject.model.device, as_bytes(subject.model.stored(subject.data.train.inputs))
        with seeded("pixelcnn", device):
            network = PixelCnn(images.shape[1]).to(device)
        optimiser, rng = torch.optim.Adam(network.parameters(), fused=True), TorchRng(device, "pixelcnn")
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _LEARNING_RATE, total_steps=self.steps, pct_start=0.15
        )
        for _ in range(self.steps):
            batch = images[rng.whole((max(4, _VALUES_PER_STEP // images[0].numel()),), 0, len(images) - 1)]
            if self.corruption:
                batch = torch.where(
                    rng.uniform(batch.shape) < self.corruption, rng.whole(batch.shape, 0, 255).byte(), batch
                )
            with torch.enable_grad():
                network(batch).mean().backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        return network.state_dict()

    def seconds(self, data: Images, size: Size, recipe: Recipe) -> float:
        return self.steps * 8e-6 * max(_VALUES_PER_STEP, 4 * data.train.inputs[0].size)

    def bits(self, subject: Subject[Images], images: Tensor) -> Tensor:
        """Return the bits per value that the trained network needs for each image."""

        def load() -> PixelCnn:
            network = PixelCnn(images.shape[1]).to(images.device).requires_grad_(False)
            network.load_state_dict(subject.shared(self))
            return network

        network = subject.original.remember(("network", self), load)
        rows = rows_per_pass(_VALUES_PER_PASS * (1 if images.is_cpu else 256) // images[0].numel())
        return torch.cat([network(part) for part in images.split(rows)]).double()
