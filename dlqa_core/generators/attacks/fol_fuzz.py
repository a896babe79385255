"""FOL-guided fuzzing searches images for failures by following the first-order loss (FOL)."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.rowwise import broadcast_rows, largest
from dlqa_core.generators.attacks.base import Unbounded, require_positive, require_steps
from dlqa_core.generators.attacks.queues import Queues
from dlqa_core.generators.attacks.target import AttackTarget, Lanes
from dlqa_core.harness.judge import is_wrong, relative_distance
from dlqa_core.harness.losses import differentiable_fol
from dlqa_core.harness.model_under_test import Trace

DIRECTIONS = {"both": (1, -1), "raise": (1,), "lower": (-1,)}
Directions = Literal["both", "raise", "lower"]


@dataclass(frozen=True, kw_only=True)
class FolFuzzAttack(Unbounded):
    """FOL fuzzing takes gradient steps towards other classes, and pursues the inputs that set a record of FOL.

    As in the paper, it raises the FOL and then lowers it, and a budget is shared between the two. The authors' code
    only raises it. Unlike the paper, it needs a record to be beaten strictly, and limits the inputs taken, or it would
    never end on a flat gradient.
    """

    name = "fol_fuzz"
    paper = "Chen et al. 2023"
    is_fuzzer = True

    # Whether it raises the FOL, lowers it, or does both.
    directions: Directions = "both"
    # `all` also gives the failures that set no record.
    keep: Literal["records", "all"] = "records"
    # How far a test may lie from its seed, as a share of the seed's L2 norm.
    distance: float = 0.5
    # What the gradient is multiplied by in a step.
    learning_rate: float = 0.1
    # How many of the seed's likeliest classes the objective has.
    classes: int = 5
    # The weight of the FOL in the objective.
    fol_weight: float = 1.0
    # The steps from each input that is taken from a seed's queue.
    steps: int = 3
    # The most inputs that are taken in each direction.
    pops: int = 100
    # A seed with no more FOL than this is too flat to move, and is skipped.
    least_fol: float = 1e-3

    def __post_init__(self) -> None:
        for key in ("classes", "steps", "pops"):
            require_steps(key, getattr(self, key))
        for key in ("distance", "learning_rate"):
            require_positive(key, getattr(self, key))

    def passes(self) -> float:
        return 5 * self.steps * min(self.pops, 10)

    def attack(self, target: AttackTarget) -> None:
        directions = DIRECTIONS[self.directions]
        for done, direction in enumerate(directions):
            with target.meter.portion(1 / (len(directions) - done)):
                self._search(target, direction)

    def _search(self, target: AttackTarget, direction: int) -> None:
        """Fuzz every seed for records of FOL: higher ones if `direction` is 1, and lower ones if it is -1."""
        lanes = target.lanes()
        lanes.classes = largest(target.scores(lanes.seed), self.classes)
        lanes.record, gradients, _ = self._evaluate(target, lanes, lanes.seed, direction)
        # An input waits together with its gradient, which came with its FOL.
        queues = Queues(len(target.seeds), lanes.index, torch.stack([lanes.seed, gradients], dim=1))
        lanes.keep(lanes.record > self.least_fol)
        for _ in range(self.pops):
            has_any, popped = queues.pop(lanes.index)
            lanes.keep(has_any)
            if not len(lanes):
                break
            self._walk(target, lanes, queues, popped, direction)
            lanes.keep(target.is_open(lanes))

    def _walk(self, target: AttackTarget, lanes: Lanes, queues: Queues, start: Tensor, direction: int) -> None:
        """Take `steps` steps from one queued input of each seed, queueing the records and reporting the failures."""
        inputs, gradients = start.unbind(1)
        for _ in range(self.steps):
            rates = self.learning_rate * target.rng.uniform((len(lanes),), 0.5, 1.5)
            inputs = lanes.project(torch.addcmul(inputs, broadcast_rows(rates, inputs), gradients))
            fol, gradients, wrong = self._evaluate(target, lanes, inputs, direction)
            is_near = relative_distance(inputs, lanes.seed) <= self.distance
            is_record = is_near & (direction * fol > direction * lanes.record)
            lanes.record = torch.where(is_record, fol, lanes.record)
            queues.push(lanes.index[is_record], torch.stack([inputs[is_record], gradients[is_record]], dim=1))
            target.report(lanes, inputs, wrong & (is_near if self.keep == "all" else is_record))

    def _evaluate(
        self, target: AttackTarget, lanes: Lanes, inputs: Tensor, direction: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the FOL, the objective's gradient, and whether the model is wrong."""
        fols = []

        def objective(inputs: Tensor, trace: Trace, classes: Tensor) -> Tensor:
            chances = trace.scores.double().softmax(dim=1).gather(1, classes)
            fol = differentiable_fol(inputs, trace, classes[:, 0])
            fols.append(fol.detach())
            return chances[:, 1:].sum(dim=1) - chances[:, 0] + direction * self.fol_weight * fol

        _, gradients, trace = target.value_and_gradient(inputs, objective, lanes.classes, second_order=True)
        return torch.cat(fols), gradients, is_wrong(trace.scores, lanes.label)
