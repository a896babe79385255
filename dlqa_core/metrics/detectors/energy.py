"""These detectors read the size of the logits, which a softmax hides."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.errors import Undefined, require
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector, Scorer
from dlqa_core.metrics.detectors.features import training_features

_PROBE_ROWS = 1000
# Relative to the size of what is compared. Below this lies float32's rounding.
_ROUNDING = 1e-4


@dataclass(frozen=True, kw_only=True)
class Energy(Detector):
    """The energy of an input is minus the log of the sum of the exponentials of its logits.

    It is undefined for a model with a single logit, such as `mlp`, or one that gives only probabilities.
    """

    name = "energy"
    paper = "Liu et al. 2020"

    # What the logits are divided by.
    temperature: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.temperature > 0, "temperature", "above 0", self.temperature)

    def fit(self, subject: Subject) -> Scorer:
        _require_logits(self.name, subject)
        return lambda inputs: _energy(subject.model.logits(inputs), self.temperature)


@dataclass(frozen=True, kw_only=True)
class VirtualLogitMatching(Detector):
    """ViM adds to the energy how far the last hidden layer lies outside its principal subspace.

    The logits must come from that layer by one dense layer. The paper's subspace has 512 or 1,000 dimensions, which
    suits only the widest networks. It is undefined where the energy is.
    """

    name = "vim"
    paper = "Wang et al. 2022"
    needs = frozenset({"classes", "activations", "weights"})

    # Of the principal subspace. By default half of those in which the training rows vary.
    dimensions: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.dimensions is None or self.dimensions >= 1, "dimensions", "at least 1", self.dimensions)

    def fit(self, subject: Subject) -> Scorer:
        _require_logits(self.name, subject)
        features, logits, _ = training_features(self.name, subject)
        weight, bias = _last_layer(subject, features[:_PROBE_ROWS], logits[:_PROBE_ROWS])
        origin = -torch.linalg.pinv(weight) @ bias
        centred = features - origin
        squares, directions = torch.linalg.eigh(centred.T @ centred)
        rank = int((squares > _ROUNDING**2 * squares[-1]).sum())
        if (dimensions := self.dimensions or max(1, rank // 2)) >= rank:
            raise Undefined(f"vim needs fewer `dimensions` than the {rank} in which the training rows vary")
        outside = directions[:, :-dimensions]
        scale = logits.amax(dim=1).mean() / (centred @ outside).norm(dim=1).mean()
        if not scale > 0:
            raise Undefined("vim needs a top logit that is positive on average")

        def score(inputs: Tensor) -> Tensor:
            trace = subject.model.trace(inputs)
            return scale * ((trace.layers[-1].double() - origin) @ outside).norm(dim=1) + _energy(trace.logits)

        return score


def _energy(logits: Tensor, temperature: float = 1.0) -> Tensor:
    return -temperature * (logits.double() / temperature).logsumexp(dim=1)


def _require_logits(name: str, subject: Subject) -> None:
    """Raise `Undefined` unless the model has a logit for each class, and their sum is free."""
    logits = subject.model.logits(subject.model.stored(subject.training.inputs[:_PROBE_ROWS]))
    if logits.ndim == 1:
        raise Undefined(f"skipped: {name} needs a logit for each class, and the model has a single one")
    if _energy(logits).abs().max() < 100 * _ROUNDING:
        raise Undefined(f"skipped: {name} needs logits, and the model gives probabilities")


def _last_layer(subject: Subject, features: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias of the dense layer that turns those features into those logits."""
    for weight in subject.model.weights().values():
        if weight.shape == (logits.shape[1], features.shape[1]):
            offsets = logits - features @ weight.double().T
            if offsets.std(dim=0).max() <= _ROUNDING * logits.abs().max():
                return weight.double(), offsets.mean(dim=0)
    raise Undefined("skipped: vim needs logits that come from the last hidden layer by one dense layer")
