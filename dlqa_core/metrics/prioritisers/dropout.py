"""Monte Carlo dropout estimates a model's uncertainty from several passes with its dropout on."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.confidence import softmax_entropy
from dlqa_core.base.errors import require
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.prioritisers.base import Prioritiser, UnlabelledInputs
from dlqa_core.models.fitting import seeded


def uncertainty(scores: Tensor, *, is_regression: bool) -> Tensor:
    """Return the outputs' summed variance for a regression, or else the entropy of the mean softmax.

    `scores` is shaped (passes, rows, outputs).
    """
    if is_regression:
        return scores.double().var(dim=0, correction=0).sum(dim=1)
    return softmax_entropy(scores.double().log_softmax(dim=2).logsumexp(dim=0))


@dataclass(frozen=True, kw_only=True)
class MonteCarloDropout(Prioritiser):
    """Monte Carlo dropout orders the inputs by how uncertain the model is over `passes` with its dropout on.

    The score is the entropy of the mean softmax or, in a regression, the summed variance of the scaled outputs. It
    switches on every call of dropout, as a module or a function, and nothing else. It cannot reach dropout inside
    TorchScript or a recurrent layer, nor a call under `if self.training`. The layers before the first dropout run once,
    unless a connection skips past it.
    """

    name = "dropout"
    paper = "Gal and Ghahramani 2016"
    needs = frozenset()
    is_random = True
    revision = 2

    # How often each input goes through the model.
    passes: int = 10

    def __post_init__(self) -> None:
        require(2 <= self.passes <= 10_000, "passes", "from 2 to 10,000", self.passes)

    def score(self, subject: Subject, pool: UnlabelledInputs) -> Tensor:
        model = subject.model
        with seeded(str(pool.rng.whole((), 0, 2**31).item()), model.device):
            samples = model.dropout_scores(pool.inputs, self.passes)
            return torch.cat([uncertainty(each, is_regression=model.is_regression) for each in samples])
