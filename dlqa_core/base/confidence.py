"""Measure how unsure a classifier is, so that even very confident inputs keep their order.

In float64, the top probability rounds to 1 once the logits lie 37 apart, and the others round to 0 at 745. So each
measure is summed from the logarithms of its terms. All take logits or log-probabilities shaped (rows, classes).
"""

import math

import torch
from torch import Tensor

_LOG_SMALLEST_EXACT = math.log(1e-250)
# For a smaller log q, -log(1 - q) equals q in float64.
_LOG_NEGLIGIBLE = -40


def gini(scores: Tensor) -> Tensor:
    """Return 1 - Σp², which is Σp(1 - p)."""
    logs, top = _log_probabilities(scores)
    return _sum_of(logs + logs.exp().neg().log1p().scatter(1, top, _log_of_rest(logs, top)))


def softmax_entropy(scores: Tensor) -> Tensor:
    """Return -Σp log p, in nats."""
    return _weighted_surprisal(scores, 1)


def tau(scores: Tensor) -> Tensor:
    """Return DeepLogic's measure of uncertainty, -Σp² log p."""
    return _weighted_surprisal(scores, 2)


def one_minus_top_probability(scores: Tensor, temperature: float = 1) -> Tensor:
    """Return 1 - the top probability, which is the sum of the others."""
    return _sum_of(_log_of_rest(*_log_probabilities(scores.double() / temperature)))


def top_log_odds(scores: Tensor) -> Tensor:
    """Return the log-odds of the top class. They rise with its probability, but their gradient never vanishes."""
    top = scores.argmax(dim=1, keepdim=True)
    return (scores.gather(1, top) - _log_of_rest(scores, top)).squeeze(1)


def _log_probabilities(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log-probabilities in float64, and the top classes as a column."""
    return scores.double().log_softmax(dim=1), scores.argmax(dim=1, keepdim=True)


def _log_of_rest(logs: Tensor, top: Tensor) -> Tensor:
    """Return, as a column, the logarithm of the sum over all classes but the top one."""
    return logs.scatter(1, top, -torch.inf).logsumexp(dim=1, keepdim=True)


def _weighted_surprisal(scores: Tensor, power: int) -> Tensor:
    """Return the sum over the classes of -log p, each times p to that power."""
    logs, top = _log_probabilities(scores)
    rest = _log_of_rest(logs, top)
    of_top = torch.where(rest < _LOG_NEGLIGIBLE, rest, rest.exp().neg().log1p().neg().log())
    terms = power * logs + logs.neg().log().scatter(1, top, of_top)
    return _sum_of(terms.masked_fill(logs == -torch.inf, -torch.inf))


def _sum_of(log_terms: Tensor) -> Tensor:
    """Sum each row's terms. Below 1e-250 the result only keeps the order: it falls as 1 / log, and never underflows."""
    log_sum = log_terms.logsumexp(dim=1)
    ordered = math.exp(_LOG_SMALLEST_EXACT) * (_LOG_SMALLEST_EXACT / log_sum)
    return torch.where(log_sum < _LOG_SMALLEST_EXACT, ordered, log_sum.exp())
