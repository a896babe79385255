"""NeuronFair follows the gradients of the neurons that respond most to the sensitive columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.generators.fairness.adf import Adf
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.generators.fairness.steps import either, furthest_twin, signed_steps
from dlqa_core.harness.input_space import InputSpace, pick
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.subject import Subject

_MOST_ROWS = 1000

# From inputs, their twins and the lanes that want one, to the gradient of the loss of each against its twin.
_Gradients = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class NeuronFair(Adf):
    """NeuronFair steps so as to part an input from its twin in one layer's biased neurons, and then as ADF does.

    The choice of biased neurons is known only from third parties' code.
    """

    name = "neuronfair"
    paper = "Zheng et al. 2022"
    needs = frozenset({"activations", "backpropagation"})

    steps_per_seed: int = 40
    # `active` follows the authors' code, which takes the more active half of the middle layer and has no momentum.
    neurons: Literal["biased", "active"] = "biased"
    # The momentum of the global phase.
    momentum: float = 0.1
    # The momentum of the local phase.
    local_momentum: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("momentum", "local_momentum"):
            require(0 <= getattr(self, key) <= 1, key, "from 0 to 1", getattr(self, key))

    def queries_per_step(self, space: InputSpace, per_gradient: int) -> float:
        return 3

    def explore(self, phase: Phase) -> None:
        gradients_of, space = self._gradients(phase), phase.space
        needs_seed, age = torch.ones_like(phase.active), torch.zeros_like(phase.active, dtype=torch.long)
        accumulated, *earlier = space.highest.new_zeros(3, *phase.shape, len(space.highest))
        checked = None
        for _ in phase.rounds():
            proposals = phase.seed_inputs(needs_seed)
            if checked is not None:
                twins, is_going = space.twin(checked.inputs, furthest_twin(phase, checked)), ~needs_seed[..., None]
                accumulated = (
                    self.momentum * accumulated + gradients_of(checked.inputs, twins, ~needs_seed)
                ) * is_going
                signs = accumulated.sign() * space.is_movable
                is_stuck = (signs == 0).all(dim=2) | (signs == earlier[0]).all(dim=2)
                signs = torch.where(is_stuck[..., None], pick(phase.uniform(signs.shape[2]), 3) - 1.0, signs)
                earlier = [earlier[1] * is_going, signs * space.is_movable * is_going]
                proposals = torch.where(is_going[..., None], signed_steps(phase, checked.inputs, signs), proposals)
            checked = phase.check(proposals)
            age = torch.where(needs_seed, 1, age + 1)
            needs_seed = checked.is_idi | (age == self.steps_per_seed)

    def exploit(self, phase: Phase, start: Checked) -> None:
        gradients_of, current, accumulated = self._gradients(phase), start, torch.zeros_like(start.inputs[:, :, None])
        for _ in phase.rounds():
            pair = current.inputs, phase.space.twin(current.inputs, self._other_class_twin(phase, current))
            gradients = torch.stack([gradients_of(*each, phase.active) for each in (pair, pair[::-1])], dim=2)
            accumulated = self.local_momentum * accumulated + gradients
            checked = self._step_flat_column(phase, current, self._flatness_of(phase, accumulated.double()))
            current, accumulated = either(checked.is_idi, checked, start), accumulated * checked.is_idi[..., None, None]

    def _gradients(self, phase: Phase) -> _Gradients:
        layer, mask = phase.set_up(("neuronfair", self.neurons), self._chosen_neurons)

        def loss(inputs: Tensor, trace: Trace, of_twins: Tensor) -> Tensor:
            # Its gradient with respect to the masked activations is the bracket, as in TensorFlow's cross-entropy.
            masked = mask * trace.layers[layer]
            return (masked * (masked.softmax(dim=1) - mask * of_twins).detach()).sum(dim=1)

        def gradients(inputs: Tensor, twins: Tensor, wanted: Tensor) -> Tensor:
            of_twins = phase.activations(twins, wanted, layer)
            return phase.value_and_gradient(inputs, wanted, loss, of_twins, traced=True)[1].nan_to_num()

        return gradients

    def _chosen_neurons(self, subject: Subject) -> tuple[int, Tensor]:
        """Return a layer and a mask of its neurons, from training rows and their twins in the first or last group."""
        model, space = subject.model, subject.space
        rows = model.as_inputs(subject.training.inputs[:_MOST_ROWS])
        twins = space.twin(rows, (space.group_of(rows) == 0) * (space.groups - 1))
        layers = list(zip(model.trace(rows).layers, model.trace(twins).layers, strict=True))
        if self.neurons == "active":
            activity = sum(each.abs().mean(dim=0) for each in layers[len(layers) // 2])
            assert isinstance(activity, Tensor)
            return len(layers) // 2, (activity >= activity.quantile(0.5)).float()
        scores = [(own - other).abs().mean(dim=0).tanh() for own, other in layers]
        layer = int(torch.stack([each.mean() for each in scores]).nan_to_num().argmax())
        return layer, biased_neurons(scores[layer]).float()


def biased_neurons(scores: Tensor) -> Tensor:
    """Return a mask of the scores from t up, where t equals the share of the neurons that score so high."""
    shares = torch.arange(1, len(scores) + 1, device=scores.device) / len(scores)
    return (scores >= scores.sort(descending=True).values.minimum(shares).max()) & (scores > 0)
