"""A small CycleGAN (Zhu et al. 2017) turns images of one group into the other and back."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, l1_loss

from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Images
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_floats, seeded
from dlqa_core.models.space import Recipe

_WIDTH, _BLOCKS, _BATCH = 16, 2, 8
# The paper has 10, and may add an identity loss. Either holds a translator that starts as the identity right there.
_CYCLE_WEIGHT = 2
_LEARNING_RATE, _BETAS = 5e-4, (0.5, 0.999)


def _conv_block(inputs: int, outputs: int, *, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.LeakyReLU(0.2, inplace=True))


class _Translator(nn.Module):
    """A translator network turns images of one group into the other.

    It learns the change, and so starts as the identity: a short training could not learn to copy a face.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.down = nn.Sequential(_conv_block(channels, _WIDTH, stride=2), _conv_block(_WIDTH, 2 * _WIDTH, stride=2))
        self.blocks = nn.ModuleList(_conv_block(2 * _WIDTH, 2 * _WIDTH) for _ in range(_BLOCKS))
        self.up, self.change = _conv_block(2 * _WIDTH, _WIDTH), nn.Conv2d(_WIDTH, channels, 3, padding=1)
        for parameter in self.change.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.down(2 * images - 1)
        for block in self.blocks:
            maps = maps + block(maps)
        maps = interpolate(self.up(interpolate(maps, scale_factor=2)), images.shape[2:], mode="bilinear")
        return (images + self.change(maps)).clamp(0, 1)


def _critic(channels: int) -> nn.Module:
    """Build a discriminator, which scores how real each patch of an image looks."""
    widths = (channels, _WIDTH, 2 * _WIDTH, 4 * _WIDTH)
    return nn.Sequential(
        *(_conv_block(*ends, stride=2) for ends in pairwise(widths)), nn.Conv2d(widths[-1], 1, 3, padding=1)
    )


def _translators(channels: int) -> nn.ModuleList:
    """Build the translators of both directions. The first leads away from the first group."""
    return nn.ModuleList([_Translator(channels), _Translator(channels)])


@dataclass(frozen=True, kw_only=True)
class CycleGan(Prerequisite):
    """A CycleGAN is trained once for each dataset, to translate images between two `groups`."""

    name = "cyclegan"
    is_per_model = False

    groups: tuple[int, int]
    steps: int

    def build(self, subject: Subject[Images]) -> Tensors:
        data, device = subject.data, subject.model.device
        domains = [subject.model.stored(data.train.inputs[data.train.groups == each]) for each in self.groups]
        with seeded(self.key, device):
            translators = _translators(data.input_shape[0])
            critics = nn.ModuleList(_critic(data.input_shape[0]) for _ in domains)
        of_translators, of_critics = (
            torch.optim.Adam(
                each.to(device, memory_format=torch.channels_last).parameters(),  # type: ignore[call-overload]
                _LEARNING_RATE,
                _BETAS,
                fused=True,
            )
            for each in (translators, critics)
        )
        rng = TorchRng(device, self.key)

        def critic_loss(side: int, images: Tensor, wanted: float) -> Tensor:
            return (critics[side](2 * images - 1) - wanted).square().mean()

        for _ in range(self.steps):
            real = [as_floats(each[rng.whole((_BATCH,), 0, len(each) - 1)]) for each in domains]
            made, losses = [], []
            critics.requires_grad_(False)
            for side, other in ((0, 1), (1, 0)):
                translated = translators[side](real[side])
                losses += [
                    critic_loss(other, translated, 1),
                    _CYCLE_WEIGHT * l1_loss(translators[other](translated), real[side]),
                ]
                made.append(translated.detach())
            _descend(of_translators, losses)
            critics.requires_grad_(True)
            _descend(
                of_critics, [critic_loss(side, real[side], 1) + critic_loss(side, made[1 - side], 0) for side in (0, 1)]
            )
        return translators.state_dict()

    def seconds(self, data: Images, size: Size, recipe: Recipe) -> float:
        return self.steps * (0.015 + 2e-5 * data.input_shape[1] * data.input_shape[2])

    def translate(self, subject: Subject[Images], images: Tensor, groups: Tensor) -> Tensor:
        """Return each image translated from its own group into the other."""

        def load() -> nn.ModuleList:
            translators = _translators(images.shape[1]).to(images.device).requires_grad_(False)
            translators.load_state_dict(subject.shared(self))
            return translators

        partners = torch.empty_like(images)
        for group, translator in zip(self.groups, subject.original.remember(self, load), strict=True):
            for rows in (groups == group).nonzero().squeeze(1).split(subject.model.batch_size):
                partners[rows] = translator(images[rows])
        return partners


def _descend(optimiser: torch.optim.Optimizer, losses: list[Tensor]) -> None:
    optimiser.zero_grad()
    torch.stack(losses).sum().backward()
    optimiser.step()
