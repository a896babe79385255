"""DeepLogic orders inputs by the channels that they drive, and by the model's uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from dlqa_core.base.confidence import softmax_entropy, tau
from dlqa_core.base.errors import Undefined, require
from dlqa_core.base.rowwise import largest
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.prioritisers.base import Prioritiser, UnlabelledInputs, scores_of
from dlqa_core.metrics.prioritisers.logic import Logic, fit_logic, logic_degree


def _average_ranks(values: Tensor) -> Tensor:
    ordered = values.sort().values
    return (torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True) + 1).double() / 2


@dataclass(frozen=True, kw_only=True)
class DeepLogic(Prioritiser):
    """DeepLogic puts first the inputs whose strongest channels are unlike their class's, then the uncertain ones.

    An input's class is the predicted one.

    An input's logic units are its `k` strongest channels above `threshold`. A class's units are fitted once, on the
    training rows. The logic degree is the Jaccard distance of an input's units to those of its predicted class, over
    the sum of its distances to the others. Tau is `-sum(p^2 * log p)`. Larger comes first for both.

    The paper gives no values for its fusion of the two, so both fusions are dlqa's own. **Give the paper's `k: 50`
    where the layer has 64 channels or more:** the default hides much of the signal there. A narrower layer needs a
    smaller `k`, or all sets become equal.
    """

    name = "deeplogic"
    paper = "Lin et al. 2024"
    needs = frozenset({"classes", "activations"})
    revision = 2

    # Among the hidden layers, from 0 or from the end. By default the last convolution, or else the last.
    layer: int | None = None
    # A channel's value is its map's Frobenius norm, or its mean.
    value: Literal["norm", "mean"] = "norm"
    # The value that a channel must pass to be a unit.
    threshold: float = 0.13
    # The most units of an input or a class. By default a quarter of the channels, up to 50.
    k: int | None = None
    # `fitted` takes 20 steps of least squares, since a converged fit gives worse sets.
    class_units: Literal["fitted", "frequency"] = "fitted"
    # The measure of uncertainty.
    internal: Literal["tau", "entropy"] = "tau"
    # `cascade` puts first the degrees above the 95th percentile of the correct training rows', and the rest by tau.
    # `weighted` adds the two ranks.
    fusion: Literal["cascade", "weighted"] = "cascade"
    # The weight of the logic degree's rank in that sum.
    weight: float = 0.5

    def __post_init__(self) -> None:
        require(0 <= self.threshold < 1, "threshold", "at least 0 and below 1", self.threshold)
        require(self.k is None or self.k >= 1, "k", "at least 1", self.k)
        require(0 <= self.weight <= 1, "weight", "from 0 to 1", self.weight)

    def norms(self, subject: Subject) -> tuple[int]:
        layers = subject.model.layers
        if self.layer is None:
            convolutions = [at for at, each in enumerate(layers) if each.weights is not None and each.weights.ndim == 4]
            return (convolutions[-1] if convolutions else len(layers) - 1,)
        if not -len(layers) <= self.layer < len(layers):
            raise Undefined(f"skipped: the model has only {len(layers)} hidden layers")
        return (self.layer % len(layers),)

    def extractor(self, subject: Subject) -> Callable[[Trace], Tensor]:
        (layer,) = self.norms(subject)
        return lambda trace: trace.norms[layer] if self.value == "norm" else trace.layers[layer]

    def logic(self, subject: Subject) -> Logic:
        """Return the classes' logic units for the subject's model, fitting them only once."""
        (layer,), by_frequency = self.norms(subject), self.class_units == "frequency"
        return subject.remember(
            ("logic", layer, self.value, self.threshold, self.k, by_frequency),
            lambda: fit_logic(
                subject, self.extractor(subject), layer, self.threshold, self.k, by_frequency=by_frequency
            ),
        )

    def _attributes(self, subject: Subject, pool: UnlabelledInputs) -> tuple[Tensor, Tensor, Tensor]:
        """Return each input's logic units, logic degree and uncertainty."""
        logic = self.logic(subject)
        units = logic.units(pool.kept)
        degrees = logic_degree(logic.distances(units), pool.scores.argmax(dim=1))
        return units, degrees, (tau if self.internal == "tau" else softmax_entropy)(pool.scores)

    def score(self, subject: Subject, pool: UnlabelledInputs) -> Tensor:
        _, degrees, internal = self._attributes(subject, pool)
        if self.fusion == "weighted":
            return self.weight * _average_ranks(degrees) + (1 - self.weight) * _average_ranks(internal)
        by_internal = largest(internal)
        # Degrees that are equal but for the order of a sum must tie, so that tau decides between them.
        unusual = degrees.where(degrees > self.logic(subject).usual_degree + 1e-12, -1).round(decimals=12)
        return scores_of(by_internal[largest(unusual[by_internal])])

    def details(self, subject: Subject, pool: UnlabelledInputs) -> dict[str, Any]:
        units, degrees, internal = self._attributes(subject, pool)
        listed = [" ".join(map(str, each.nonzero()[0])) for each in units.cpu().numpy()]
        return {"logic_degree": degrees.cpu().numpy(), self.internal: internal.cpu().numpy(), "logic_units": listed}
