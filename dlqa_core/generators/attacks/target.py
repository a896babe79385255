"""An attack sees the model and a group of seeds through a `AttackTarget`."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace

import torch
from torch import Tensor

from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import fingerprints, largest
from dlqa_core.data.images import Images
from dlqa_core.generators.attacks.budget import BudgetMeter
from dlqa_core.harness.judge import is_wrong
from dlqa_core.harness.model_under_test import Trace, ValueAndGradient
from dlqa_core.harness.subject import Subject


class Lanes(SimpleNamespace):
    """Lanes hold tensors with one row for each seed that is still being attacked. An attack adds its own attributes.

    `index` is the seed's place in the target, and `low` and `high` are the bounds of each pixel.
    """

    def __len__(self) -> int:
        return len(self.index)

    def keep(self, mask: Tensor) -> None:
        """Drop the seeds outside the mask from every tensor, so that they cost nothing more."""
        if not mask.all():
            rows = mask.nonzero().squeeze(1)
            vars(self).update({name: each.index_select(0, rows) for name, each in vars(self).items()})

    def project(self, inputs: Tensor) -> Tensor:
        """Clip each pixel to its bounds."""
        return torch.minimum(torch.maximum(inputs, self.low), self.high)


class AttackTarget:
    """A target gives an attack its seeds and metered access to the model, and collects the failures that it reports.

    The runner gives it only seeds that the model gets right. With `wants_strongest`, an attack should go on after its
    first success.
    """

    def __init__(
        self,
        subject: Subject[Images],
        seeds: Tensor,
        labels: Tensor,
        *,
        epsilon: float,
        meter: BudgetMeter,
        rng: TorchRng,
        most_per_seed: int,
        wants_strongest: bool,
        judges_exactly: bool = False,
    ) -> None:
        self.subject, self._model = subject, subject.model
        self.seeds, self.labels, self.epsilon, self.rng = seeds, labels, epsilon, rng
        self.wants_strongest, self.has_budget = wants_strongest, meter.budget is not None
        self.meter, self._counts = meter, torch.zeros_like(labels)
        self._keys = labels.new_full((len(labels), most_per_seed), -1)
        # Each failure's seed, the failure, and the queries that had been spent.
        self.reported = [(labels[:0], seeds[:0], labels[:0])]
        # For a pool that keeps failed attacks too: each seed's latest failure, or else what was left for it.
        self.best_tries = seeds.clone() if wants_strongest else seeds
        self.notes: set[str] = set()
        self._judges_exactly = judges_exactly

    def lanes(self, *, unbroken: bool = False) -> Lanes:
        """Return lanes for the seeds that may have more failures or, with `unbroken`, for those that have none yet."""
        index = (self._counts < (1 if unbroken else self._keys.shape[1])).nonzero().squeeze(1)
        seeds = self.seeds[index]
        low, high = (seeds - self.epsilon).clamp_(min=0), (seeds + self.epsilon).clamp_(max=1)
        return Lanes(index=index, seed=seeds, label=self.labels[index], low=low, high=high)

    def lanes_for_each_rival(self, count: int) -> Iterator[Lanes]:
        """Yield the unbroken seeds once for each of their likeliest other classes, which is set as `lanes.rival`."""
        lanes = self.lanes(unbroken=True)
        others = self.scores(lanes.seed).scatter(1, lanes.label.unsqueeze(1), -torch.inf)
        rivals = self.labels.new_zeros(len(self.labels), min(count, others.shape[1] - 1))
        rivals[lanes.index] = largest(others, rivals.shape[1])
        for rival in rivals.unbind(1):
            if len(lanes := self.lanes(unbroken=True)):
                lanes.rival = rival[lanes.index]
                yield lanes

    def is_wrong(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Return whether the judge would take each input for misclassified."""
        return is_wrong(scores, labels, exactly=self._judges_exactly)

    def is_open(self, lanes: Lanes) -> Tensor:
        """Return a mask of the lanes whose seeds may have more failures."""
        return self._counts[lanes.index] < self._keys.shape[1]

    def report(self, lanes: Lanes, inputs: Tensor, mask: Tensor) -> None:
        """Put the inputs in the mask before the judge. Repeats, and those past a seed's limit, are passed over."""
        if not mask.any():
            return
        index, inputs = lanes.index[mask], inputs[mask]
        keys = fingerprints(inputs)
        is_new = (self._keys[index] != keys.unsqueeze(1)).all(dim=1) & (self._counts[index] < self._keys.shape[1])
        index = index[is_new]
        self._keys[index, self._counts[index]] = keys[is_new]
        self._counts[index] += 1
        self.reported.append((index, inputs[is_new], torch.full_like(index, self.meter.queries)))
        self.leave(index, inputs[is_new])

    def leave(self, index: Tensor, inputs: Tensor) -> None:
        """Store the inputs as their seeds' best tries, whether they fail or not, if the strongest are wanted."""
        if self.wants_strongest:
            self.best_tries[index] = inputs

    def finish(self, lanes: Lanes, inputs: Tensor, mask: Tensor) -> None:
        """Report the inputs in the mask, and drop their lanes."""
        self.report(lanes, inputs, mask)
        lanes.keep(~mask)

    def scores(self, inputs: Tensor) -> Tensor:
        self.meter.spend(len(inputs))
        return self._model.scores(inputs)

    def trace(self, inputs: Tensor) -> Trace:
        self.meter.spend(len(inputs))
        return self._model.trace(inputs)

    def value_and_gradient(
        self, inputs: Tensor, objective: Callable[..., Tensor], *per_row: Tensor, **options: bool
    ) -> ValueAndGradient:
        self.meter.spend(len(inputs))
        evaluated = self._model.value_and_gradient(inputs, objective, *per_row, **options)
        evaluated.gradients.nan_to_num_(0, 0, 0)
        return evaluated
