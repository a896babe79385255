"""Define the two stages of Dai and Wipf's (2019) VAE.

Throughout, `given` is a one-hot label, or else has no columns.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

_LEAST_GAMMA = 1e-6


def vae_loss(inputs: Tensor, decoded: Tensor, log_gamma: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
    """Return each input's negative log-likelihood under the variance gamma, plus its code's KL divergence."""
    log_gamma = log_gamma.clamp(min=math.log(_LEAST_GAMMA))
    errors = (inputs - decoded).flatten(1).square()
    reconstruction = errors.sum(dim=1) / log_gamma.exp() + errors.shape[1] * (math.log(2 * math.pi) + log_gamma)
    return 0.5 * (reconstruction + (mean.square() + spread.square() - 1 - 2 * spread.log()).sum(dim=1))


class Stage(nn.Module):
    """A stage is one VAE: an encoder, a decoder, and the variance gamma of the decoder's output."""

    def __init__(self) -> None:
        super().__init__()
        self.log_gamma = nn.Parameter(torch.zeros(()))

    def heads(self, inputs: Tensor, given: Tensor) -> Tensor:
        """Return the encoder's raw output: each code's mean, followed by its spread before the softplus."""
        raise NotImplementedError

    def decode(self, codes: Tensor, given: Tensor) -> Tensor:
        raise NotImplementedError

    def encode(self, inputs: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and the standard deviation of each code."""
        mean, spread = self.heads(inputs, given).chunk(2, dim=1)
        return mean, softplus(spread) + 1e-6


class ImageStage(Stage):
    """The first stage is a convolutional VAE between images and codes."""

    def __init__(self, shape: Sequence[int], dimensions: int, classes: int, channels: int, dense: int) -> None:
        super().__init__()
        colours, self._height, self._width = shape
        maps = (2 * channels, -(-self._height // 4), -(-self._width // 4))
        self.convolutions = nn.Sequential(
            *(nn.Conv2d(colours, channels, 4, 2, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(channels, maps[0], 4, 2, 1), nn.BatchNorm2d(maps[0]), nn.LeakyReLU(0.2), nn.Flatten()),
        )
        self.to_code = nn.Sequential(
            nn.Linear(math.prod(maps) + classes, dense),
            *(nn.BatchNorm1d(dense), nn.LeakyReLU(0.2), nn.Linear(dense, 2 * dimensions)),
        )
        self.from_code = nn.Sequential(
            *(nn.Linear(dimensions + classes, dense), nn.BatchNorm1d(dense), nn.ReLU()),
            *(nn.Linear(dense, math.prod(maps)), nn.BatchNorm1d(math.prod(maps)), nn.ReLU()),
        )
        self.to_image = nn.Sequential(
            *(nn.Unflatten(1, maps), nn.ConvTranspose2d(maps[0], channels, 4, 2, 1), nn.BatchNorm2d(channels)),
            *(nn.ReLU(), nn.ConvTranspose2d(channels, colours, 4, 2, 1), nn.Sigmoid()),
        )

    def heads(self, inputs: Tensor, given: Tensor) -> Tensor:
        features = self.convolutions(pad(inputs, (0, -self._width % 4, 0, -self._height % 4)))
        return self.to_code(torch.cat([features, given], dim=1))

    def hidden(self, codes: Tensor, given: Tensor) -> Tensor:
        """Return the output of the decoder's last dense layer."""
        return self.from_code(torch.cat([codes, given], dim=1))

    def decode(self, codes: Tensor, given: Tensor) -> Tensor:
        return self.to_image(self.hidden(codes, given))[..., : self._height, : self._width]


class _Block(nn.Module):
    """A block has three dense layers, and a linear head that also sees the block's input."""

    def __init__(self, inputs: int, dense: int, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(layer for width in (inputs, dense, dense) for layer in (nn.Linear(width, dense), nn.ReLU()))
        )
        self.head = nn.Linear(inputs + dense, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, inputs: Tensor, given: Tensor) -> Tensor:
        inputs = torch.cat([inputs, given], dim=1)
        return self.head(torch.cat([inputs, self.layers(inputs)], dim=1))


class CodeStage(Stage):
    """The second stage models the first stage's codes, which do not quite follow the prior.

    It starts as one Gaussian for each class, with a small `gamma`. From a random start, a short training takes all the
    codes for noise, so that every code of its own decodes to one image.
    """

    centres: Tensor
    roots: Tensor
    inverse_roots: Tensor

    def __init__(self, dimensions: int, classes: int, dense: int, gamma: float) -> None:
        super().__init__()
        self.encoder, self.decoder = (_Block(dimensions + classes, dense, each * dimensions) for each in (2, 1))
        with torch.no_grad():
            self.log_gamma.fill_(math.log(gamma))
            self.encoder.head.bias[dimensions:] = math.log(math.expm1(math.sqrt(gamma)))
            for block in (self.encoder, self.decoder):
                block.head.weight[:dimensions, :dimensions].fill_diagonal_(1)
        self.register_buffer("centres", torch.zeros(max(1, classes), dimensions))
        for name in ("roots", "inverse_roots"):
            self.register_buffer(name, torch.eye(dimensions).repeat(max(1, classes), 1, 1))

    def start_from(self, mean: Tensor, spread: Tensor, given: Tensor) -> None:
        """Fit the Gaussian of each class to the first stage's codes."""
        classes = _classes(given)
        for each in classes.unique().tolist():
            own, noise = mean[classes == each].double(), spread[classes == each].double().square().mean(dim=0)
            variances, directions = torch.linalg.eigh(own.T.cov(correction=0) + noise.diag())
            self.centres[each] = own.mean(dim=0)
            self.roots[each], self.inverse_roots[each] = (
                directions * variances**power @ directions.T for power in (0.5, -0.5)
            )

    def heads(self, inputs: Tensor, given: Tensor) -> Tensor:
        classes = _classes(given)
        return self.encoder(_times(self.inverse_roots, classes, inputs - self.centres[classes]), given)

    def decode(self, codes: Tensor, given: Tensor) -> Tensor:
        classes = _classes(given)
        return self.centres[classes] + _times(self.roots, classes, self.decoder(codes, given))


def _classes(given: Tensor) -> Tensor:
    return given.argmax(dim=1) if given.shape[1] else given.new_zeros(len(given), dtype=torch.long)


def _times(matrices: Tensor, classes: Tensor, codes: Tensor) -> Tensor:
    """Multiply each code by the matrix of its class."""
    return (matrices[classes] * codes.unsqueeze(1)).sum(dim=2)
