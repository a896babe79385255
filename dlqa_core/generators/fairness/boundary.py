"""Boundary is dlqa's own generator. It aims real rows at the band in which twins get different classes."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.base.hamming import nearest_few
from dlqa_core.generators.fairness.additive_model import AdditiveModel
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.harness.input_space import InputSpace
from dlqa_core.harness.naturalness import ordinary

_MOST_SEEDS, _MOST_REAL_ROWS, _SIMILAR_ROWS = 3000, 10_000, 6
_MOST_MOVES, _STEPS = 4, (-1, 1, -2, 2, -4, 4)
# Beyond this, a logit says no more of where the boundary is.
_LARGEST_LOGIT = 12
# The rest were chosen on Adult, Bank, German and Credit. A move costs these shares: of its own effect, which is
# uncertain; of the distance to go, if no similar row has the value; and up to the last of that distance, at random.
_COST_OF_EFFECT, _COST_OF_UNUSUAL, _COST_BY_CHANCE = 0.25, 0.04, 0.15
# As shares of the band's width: near enough to its middle, and the least that is expected against the mean.
_NEAR_ENOUGH, _NARROWEST = 0.15, 0.5
# With labels alone, which are -1 and 1, a miss is taken to be at least this far from the boundary.
_LEAST_MISS = 0.2


@dataclass(frozen=True, kw_only=True)
class Boundary(Generator):
    """Boundary moves each real row's twins onto the decision boundary in few changes, and then takes the next row.

    This generator is dlqa's own. An input is an IDI when zero lies in the band between its twins' lowest and highest
    logits, so it aims at that band:

    - It fits an additive model of the band's middle and width to the checks that it has made anyway, which costs no
      queries.
    - It takes the unused seed that this model puts nearest to the band.
    - It changes up to four columns, so that their expected effects close the distance. It prefers small effects, and
      values that the six most similar training rows have.
    - After a miss, it aims again from the logits that it saw.

    It takes at most 3,000 seeds, and models a random 300 columns of a wider table. It was developed on Adult, Bank,
    German and Credit, where `uses: gradients` did not repay its queries.
    """

    name = "boundary"
    reads_tensors = True

    # What it uses of the model. From one that gives only labels, `scores` uses those.
    uses: Literal["scores", "gradients", "labels"] = "scores"
    # The most checks on one seed.
    steps_per_seed: int = 6

    def __post_init__(self) -> None:
        require(1 <= self.steps_per_seed <= 100, "steps_per_seed", "from 1 to 100", self.steps_per_seed)

    @property
    def checks_per_seed(self) -> int:
        return self.steps_per_seed

    def queries_per_step(self, space: InputSpace, per_gradient: int) -> float:
        return per_gradient / 2 if self.uses == "gradients" else 0

    def explore(self, phase: Phase) -> None:
        space, seeds = phase.space, phase.seed_rows[:_MOST_SEEDS]
        similar = phase.remember(("boundary", phase.seeds_key), lambda: _similar_rows(phase, seeds))
        # It predicts the middle and the width of the band of logits that an input's twins span.
        model = AdditiveModel(phase.table, phase.shape[0], 2, seeds.device)
        features = model.features(seeds)
        # A row is taken again only after all others. The fraction is a random order, for as long as nothing is known.
        times_taken = phase.uniform_per_run(len(seeds)).double() * 1e-3
        seed, age = torch.zeros(2, *phase.shape, dtype=torch.long, device=seeds.device)
        needs_seed, checked = torch.ones_like(phase.active), None
        for _ in phase.rounds():
            middles, widths = model.predict(features).unbind(2)
            widths = widths.maximum(_NARROWEST * widths.mean(dim=1, keepdim=True)).clamp(min=1e-9)
            remoteness = middles.abs() / widths
            order = (times_taken + 0.99 * remoteness / (remoteness + 10)).argsort(dim=1, stable=True)
            is_taking = needs_seed & phase.active
            seed = torch.where(needs_seed, order.gather(1, (is_taking.cumsum(dim=1) - 1) % len(seeds)), seed)
            times_taken.scatter_add_(1, seed, is_taking.double())
            inputs, middle, width = seeds[seed], middles.gather(1, seed), widths.gather(1, seed)
            if checked is not None:
                inputs = torch.where(needs_seed[..., None], inputs, checked.inputs)
                seen_middle, seen_width = self._band(checked)
                is_label = (seen_width == 0) & (seen_middle.abs() == 1)
                guess = seen_middle * model.predict(model.features(inputs))[..., 0]
                seen_middle = torch.where(is_label, seen_middle * guess.clamp(min=_LEAST_MISS), seen_middle)
                middle = torch.where(needs_seed, middle, seen_middle)
                width = torch.where(needs_seed | is_label, width, seen_width)
            values = torch.cat(
                [similar[seed].float(), space.clip(inputs.unsqueeze(2) + inputs.new_tensor(_STEPS)[:, None])], dim=2
            )
            effects = self._effects(phase, model, inputs, values, ~needs_seed)
            proposals = _aimed(phase, inputs, values, effects, -middle, width)
            nudged = space.nudge(proposals, phase.uniform(phase.proposals, 2))
            checked = phase.check(torch.where(phase.is_new(proposals)[..., None], proposals, nudged))
            model.add(checked.inputs, torch.stack(self._band(checked), dim=2), phase.active)
            age = torch.where(needs_seed, 1, age + 1)
            needs_seed = checked.is_idi | (age == self.steps_per_seed)

    def _band(self, checked: Checked) -> tuple[Tensor, Tensor]:
        """Return the midpoint of the twins' lowest and highest logits, and the width between them."""
        logits = checked.logits.double().nan_to_num().clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        if self.uses == "labels":
            logits = torch.where(logits > 0, 1.0, -1.0).to(logits)
        low, high = logits.amin(dim=2), logits.amax(dim=2)
        return (low + high) / 2, high - low

    def _effects(self, phase: Phase, model: AdditiveModel, inputs: Tensor, values: Tensor, missed: Tensor) -> Tensor:
        """Return what each of the `values` would add to the logit, in place of the input's own in its column."""
        effects = model.effects(values) - model.effects(inputs.unsqueeze(2))
        if self.uses != "gradients":
            return effects
        steps = values - inputs.unsqueeze(2)
        # A gradient says less about a long step.
        trust = missed[..., None, None] / steps.abs().clamp(min=1)
        return effects.lerp(
            (steps * phase.gradients(inputs, missed).nan_to_num().unsqueeze(2)).double(), trust.double()
        )


def _similar_rows(phase: Phase, seeds: Tensor) -> Tensor:
    """Return the training rows that are nearest to each seed, shaped (seeds, rows, columns)."""
    table, real = phase.table, phase.table.train.inputs[:_MOST_REAL_ROWS]
    nearest = nearest_few(ordinary(table, seeds.cpu().numpy()), ordinary(table, real), _SIMILAR_ROWS)
    return torch.tensor(real[nearest], device=seeds.device)


def _aimed(phase: Phase, inputs: Tensor, values: Tensor, effects: Tensor, need: Tensor, width: Tensor) -> Tensor:
    """Change a few columns of each input to its `values`, one at a time, so that the effects add up to `need`."""
    own, column = inputs.unsqueeze(2), torch.arange(inputs.shape[2], device=inputs.device)
    need, width = need[..., None, None], width[..., None, None]
    costs, distance = _COST_OF_EFFECT * effects.abs(), need.abs() + width
    costs[:, :, -len(_STEPS) :] += _COST_OF_UNUSUAL * distance
    costs = costs.masked_fill((values == own) | ~phase.space.is_movable, torch.inf)
    # From here on they are shaped (runs, lanes, proposals, moves).
    costs, effects, values = (each.flatten(2).unsqueeze(2) for each in (costs, effects, values))
    costs = costs + _COST_BY_CHANCE * distance * phase.uniform(phase.proposals, costs.shape[3])
    proposals, columns = own.repeat(1, 1, phase.proposals, 1), column.repeat(costs.shape[3] // len(column))
    for _ in range(_MOST_MOVES):
        left, best = ((need - effects).abs() + costs).min(dim=3, keepdim=True)
        helps = (left < need.abs()) & (need.abs() > _NEAR_ENOUGH * width)
        proposals = torch.where(helps & (column == columns[best]), values.take_along_dim(best, dim=3), proposals)
        need = need - helps * effects.take_along_dim(best, dim=3)
        costs = costs.masked_fill(helps & (columns == columns[best]), torch.inf)
    return proposals
