"""These prioritisers need only the model's outputs."""

from dataclasses import dataclass

from torch import Tensor

from dlqa_core.base.confidence import gini, softmax_entropy
from dlqa_core.base.rowwise import largest, rank_within_group
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.prioritisers.base import Prioritiser, UnlabelledInputs, scores_of

_LEAST_RATIO_IN_ROUNDS = 0.1


@dataclass(frozen=True, kw_only=True)
class Shuffle(Prioritiser):
    """The inputs are put in a random order."""

    name = "random"
    needs = frozenset()
    is_random = True

    def score(self, subject: Subject, pool: UnlabelledInputs) -> Tensor:
        return scores_of(pool.rng.permutation(len(pool.inputs)))


@dataclass(frozen=True, kw_only=True)
class Entropy(Prioritiser):
    """The inputs are ordered by the entropy of the softmax, the highest first."""

    name = "entropy"
    paper = "Byun 2022"
    revision = 2

    def score(self, subject: Subject, pool: UnlabelledInputs) -> Tensor:
        return softmax_entropy(pool.scores)


@dataclass(frozen=True, kw_only=True)
class DeepGini(Prioritiser):
    """DeepGini orders the inputs by the chance that two draws from the softmax differ."""

    name = "deepgini"
    paper = "Feng et al. 2020"
    revision = 2

    def score(self, subject: Subject, pool: UnlabelledInputs) -> Tensor:
        return gini(pool.scores)


@dataclass(frozen=True, kw_only=True)
class Mcp(Prioritiser):
    """MCP takes, in rounds, the closest call from each pair of a top class and its runner-up.

    Inputs whose runner-up has under a tenth of the top probability come last.
    """

    name = "mcp"
    paper = "Shen et al. 2020"
    revision = 2

    def score(self, subject: Subject, pool: UnlabelledInputs) -> Tensor:
        best_two = largest(pool.scores, 2)
        log_ratios = pool.scores.double().gather(1, best_two).diff().squeeze(1)
        by_ratio = largest(log_ratios)
        rounds = rank_within_group((best_two[:, 0] * pool.scores.shape[1] + best_two[:, 1])[by_ratio])
        rounds.masked_fill_(log_ratios[by_ratio].exp() < _LEAST_RATIO_IN_ROUNDS, len(rounds))
        return scores_of(by_ratio[rounds.argsort(stable=True)])
