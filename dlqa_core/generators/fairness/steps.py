"""Several generators share these steps."""

import torch
from torch import Tensor

from dlqa_core.generators.fairness.phase import Checked, Phase


def own_logit(phase: Phase, checked: Checked) -> Tensor:
    """Return the logit of each checked input itself, from among those of its twins."""
    return checked.logits.gather(2, phase.space.group_of(checked.inputs).unsqueeze(2)).squeeze(2)


def either(mask: Tensor, chosen: Checked, other: Checked) -> Checked:
    """Return `other`, with the inputs and logits of `chosen` in the lanes of the mask."""
    mask = mask.unsqueeze(2)
    return other._replace(
        inputs=torch.where(mask, chosen.inputs, other.inputs), logits=torch.where(mask, chosen.logits, other.logits)
    )


def of_lanes(values: Tensor, lanes: Tensor) -> Tensor:
    """Return the values of those lanes of each run. `lanes` is shaped (runs, ...)."""
    return values[torch.arange(len(lanes), device=lanes.device).view(-1, *[1] * (lanes.ndim - 1)), lanes]


def probability_gap(logits: Tensor) -> Tensor:
    """Return the widest gap in probability between twins."""
    chances = logits.double().nan_to_num().sigmoid()
    return chances.amax(dim=-1) - chances.amin(dim=-1)


def furthest_twin(phase: Phase, checked: Checked) -> Tensor:
    """Return the group whose probability differs most from the input's own."""
    logits, own = checked.logits.double(), own_logit(phase, checked).double().unsqueeze(2)
    # The chance of the class that the input does not get differs just as p does, and does not round to 1.
    side = torch.where(own > 0, -1, 1)
    return (torch.sigmoid(side * logits) - torch.sigmoid(side * own)).abs().argmax(dim=2)


def signed_steps(phase: Phase, inputs: Tensor, signs: Tensor) -> Tensor:
    """Propose the full step along `signs` on the movable columns, then versions that keep about half of it.

    A proposal that would stay where it is gets a random nudge instead.
    """
    space, origin = phase.space, inputs.unsqueeze(2)
    steps = (space.clip(inputs + signs * space.is_movable) - inputs).unsqueeze(2)
    if phase.proposals > 1:
        kept = phase.uniform(phase.proposals - 1, inputs.shape[-1]) < 0.5
        steps = torch.cat([steps, steps * kept], dim=2)
    moves = steps.abs().amax(dim=-1, keepdim=True) > 0
    return torch.where(moves, origin + steps, space.nudge(origin, phase.uniform(phase.proposals, 2)))
