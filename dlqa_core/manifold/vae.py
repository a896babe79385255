"""Train a VAE once for a dataset, and use it to encode and decode images."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from dlqa_core.base.devices import rows_per_pass
from dlqa_core.base.errors import InputError, Undefined, require
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Data, Images
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.manifold.networks import CodeStage, ImageStage, Stage, vae_loss
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_floats, seeded
from dlqa_core.models.space import Recipe

_BATCH, _VALUES_PER_PASS = 64, 1 << 18
_LARGEST_SIDE, _MOST_DIMENSIONS = 128, 512
# The share of the epochs after which the rate is halved, each time.
_HALVING = 3 / 8
_GAMMA_OF_CODES = 0.01


class _Preset(NamedTuple):
    """A preset gives the widths and the training schedule of one size of VAE."""

    channels: int
    dense: int
    epochs: int
    learning_rate: float
    # Gamma must fall by several powers of e, which a short training at the common rate would not reach.
    gamma_rate: float


_PRESETS = {"small": _Preset(16, 256, 20, 1e-3, 1e-2), "published": _Preset(64, 1024, 400, 1e-4, 1e-4)}


@dataclass(frozen=True, kw_only=True)
class Vae:
    """A `Vae` holds the options for a VAE that a study file can give.

    VAEs follow Dai and Wipf (2019), and take images of up to 128 pixels a side. Each is trained on the dataset's own
    training split, whatever the context. Two things depart from that paper, for the sake of short trainings. A small
    VAE's gamma learns at ten times the rate. The second stage starts as one Gaussian for each class, with a gamma of
    0.01, since from a random start it collapses to one image.
    """

    # `small` has 16 and 32 channels, dense layers of 256 and a rate of 1e-3. `published` is for a GPU, with 64 and 128,
    # 1,024 and 1e-4.
    size: Literal["small", "published"] = "small"
    # By default 20, or the published 400. A second stage has twice as many. The rate is halved after every three
    # eighths.
    epochs: int | None = None
    # The variance of the likelihood. `fixed` at 1 is the plain VAE, whose images are blurred.
    gamma: Literal["learnt", "fixed"] = "learnt"

    def __post_init__(self) -> None:
        require(self.epochs is None or 1 <= self.epochs <= 100_000, "epochs", "from 1 to 100,000", self.epochs)

    @property
    def preset(self) -> _Preset:
        return _PRESETS[self.size]._replace(epochs=self.epochs or _PRESETS[self.size].epochs)


def in_passes(compute: Callable[..., Tensor], values_per_row: int, *columns: Tensor) -> Tensor:
    """Apply `compute` to the rows of `columns` a batch at a time, and concatenate the results."""
    rows = rows_per_pass(_VALUES_PER_PASS * (1 if columns[0].is_cpu else 64) // values_per_row)
    return torch.cat([compute(*parts) for parts in zip(*(each.split(rows) for each in columns), strict=True)])


class Autoencoder(nn.Module):
    """An autoencoder holds the one or two stages of a VAE.

    Unless it is conditional, its `classes` is 0 and labels are ignored.
    """

    def __init__(self, manifold: "Manifold", shape: tuple[int, ...], classes: int) -> None:
        super().__init__()
        preset, self._values = manifold.vae.preset, math.prod(shape)
        self.classes = classes if manifold.is_conditional else 0
        self.first = ImageStage(shape, manifold.dimensions, self.classes, preset.channels, preset.dense)
        gamma = _GAMMA_OF_CODES if manifold.vae.gamma == "learnt" else 1
        self.second = (
            CodeStage(manifold.dimensions, self.classes, preset.dense, gamma) if manifold.stages == 2 else None
        )

    def given(self, like: Tensor, labels: Tensor | None) -> Tensor:
        """Return the one-hot labels that the stages are conditioned on, or else a tensor with no columns."""
        if not self.classes or labels is None:
            return torch.zeros(len(like), 0, device=like.device)
        return nn.functional.one_hot(labels, self.classes).float()

    def encode(self, images: Tensor, labels: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the means and standard deviations of the first stage's codes."""

        def both(part: Tensor, given: Tensor) -> Tensor:
            return torch.stack(self.first.encode(as_floats(part), given), dim=1)

        mean, spread = in_passes(both, self._values, images, self.given(images, labels)).unbind(1)
        return mean, spread

    def decode(self, codes: Tensor, labels: Tensor | None = None) -> Tensor:
        return in_passes(self.first.decode, self._values, codes, self.given(codes, labels))

    def to_first_stage(self, codes: Tensor, labels: Tensor | None, rng: TorchRng | None = None) -> Tensor:
        """Decode the second stage's codes to the first's. Without `rng` there is no noise, so one code is one image."""
        assert self.second is not None
        lower = self.second.decode(codes, self.given(codes, labels))
        return lower + (self.second.log_gamma / 2).exp() * rng.normal(lower.shape) if rng else lower


@dataclass(frozen=True, kw_only=True)
class Manifold(Prerequisite):
    """A manifold is a VAE trained on the dataset's own training images, whatever a context does to them."""

    name = "vae"
    is_per_model = False

    vae: Vae
    dimensions: int
    stages: int = 1
    is_conditional: bool = False

    def __post_init__(self) -> None:
        require(
            1 <= self.dimensions <= _MOST_DIMENSIONS, "dimensions", f"from 1 to {_MOST_DIMENSIONS}", self.dimensions
        )

    @staticmethod
    def check(data: Data) -> None:
        if not isinstance(data, Images):
            raise InputError("A VAE is for images.")
        require_small(data.input_shape)

    def trained(self, images: Tensor, labels: Tensor | None = None, classes: int = 0, seed: str = "") -> Autoencoder:
        if len(images) < 2:
            raise Undefined("a VAE needs at least two images")
        with seeded(self.key + seed, images.device):
            autoencoder = Autoencoder(self, tuple(images.shape[1:]), classes).to(images.device)
        rng = TorchRng(images.device, self.key, seed)
        given, epochs = autoencoder.given(images, labels), self.vae.preset.epochs
        self._fit(autoencoder.first, lambda rows: as_floats(images[rows]), given, epochs, rng)
        if autoencoder.second:
            mean, spread = autoencoder.encode(images, labels)
            if mean.isfinite().all() and spread.isfinite().all():
                autoencoder.second.start_from(mean, spread, given)
            self._fit(autoencoder.second, lambda rows: _drawn(mean[rows], spread[rows], rng), given, 2 * epochs, rng)
        if not all(each.isfinite().all() for each in autoencoder.parameters()):
            raise Undefined("training the VAE diverged")
        return autoencoder.eval()

    def _fit(self, stage: Stage, batch: Callable[[Tensor], Tensor], given: Tensor, epochs: int, rng: TorchRng) -> None:
        preset = self.vae.preset
        groups: list[dict[str, object]] = [
            {"params": [each for each in stage.parameters() if each is not stage.log_gamma]},
            {"params": [stage.log_gamma], "lr": preset.gamma_rate if self.vae.gamma == "learnt" else 0.0},
        ]
        optimiser = torch.optim.Adam(groups, preset.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.StepLR(optimiser, math.ceil(_HALVING * epochs), 0.5)
        for _ in range(epochs):
            # Even parts, as batch norm cannot train on one row left over.
            for rows in rng.permutation(len(given)).tensor_split(math.ceil(len(given) / _BATCH)):
                with torch.enable_grad():
                    mean, spread = stage.encode(inputs := batch(rows), given[rows])
                    decoded = stage.decode(_drawn(mean, spread, rng), given[rows])
                    vae_loss(inputs, decoded, stage.log_gamma, mean, spread).mean().backward()
                optimiser.step()
                optimiser.zero_grad()
            schedule.step()
        stage.eval().requires_grad_(False)

    def build(self, subject: Subject[Images]) -> Tensors:
        return self.trained(*labelled_images(subject), len(subject.data.label.words)).state_dict()

    def seconds(self, data: Images, size: Size, recipe: Recipe) -> float:
        preset = self.vae.preset
        step = 0.004 * self.stages**2 + 2e-5 * math.prod(data.input_shape[1:]) * (preset.channels / 16) ** 2
        return preset.epochs * len(data.train) / _BATCH * step

    def autoencoder(self, subject: Subject[Images]) -> Autoencoder:
        """Return the trained autoencoder, on the model's device."""

        def load() -> Autoencoder:
            autoencoder = Autoencoder(self, subject.data.input_shape, len(subject.data.label.words))
            autoencoder.load_state_dict(subject.shared(self))
            return autoencoder.to(subject.model.device).eval().requires_grad_(False)

        return subject.original.remember(self, load)


def require_small(shape: tuple[int, ...]) -> None:
    """Raise `InputError` if images of this shape are too large for a VAE."""
    if max(shape[1:]) > _LARGEST_SIDE:
        raise InputError(f"A VAE takes images of up to {_LARGEST_SIDE} pixels a side. Give a smaller size.")


def labelled_images(subject: Subject[Images]) -> tuple[Tensor, Tensor]:
    """Return the dataset's training images and their labels, on the model's device."""
    train = subject.data.train
    return subject.model.stored(train.inputs), torch.tensor(train.labels, device=subject.model.device).long()


def _drawn(mean: Tensor, spread: Tensor, rng: TorchRng) -> Tensor:
    return mean + spread * rng.normal(mean.shape)
