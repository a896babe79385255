"""Do arithmetic on each row of a batch, whatever the shape of a row."""

import functools

import torch
from torch import Tensor

from dlqa_core.base.identity import random_stream


def broadcast_rows(values: Tensor, like: Tensor) -> Tensor:
    """Reshape one value per row so that it broadcasts over `like`."""
    return values.view(-1, *[1] * (like.ndim - 1))


def norms(rows: Tensor, order: float = 2) -> Tensor:
    flat = rows.flatten(1)
    # `vector_norm` is many times slower for the largest value.
    return flat.abs().amax(dim=1) if order == torch.inf else torch.linalg.vector_norm(flat, order, dim=1)


def entropy(chances: Tensor) -> Tensor:
    """Return the entropy in nats, along the last dimension."""
    return torch.special.entr(chances).sum(dim=-1)


def choose(mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """Take each row from `chosen` where the mask is true, and otherwise from `other`."""
    return torch.where(broadcast_rows(mask, other), chosen, other)


def largest(values: Tensor, count: int | None = None) -> Tensor:
    """Return the positions of the `count` largest values along the last dimension, by falling value.

    Ties go to the lower position, which `topk` does not promise.
    """
    return values.argsort(dim=-1, descending=True, stable=True)[..., :count]


def fingerprints(rows: Tensor) -> Tensor:
    """Return a 64-bit hash of each row's exact values."""
    flat = rows.flatten(1)
    bits = ((flat + 0.0).contiguous().view(torch.int32) if flat.is_floating_point() else flat).long()  # -0 becomes 0
    return (bits * _multipliers(bits.shape[1], bits.device)).sum(dim=1)


@functools.lru_cache(maxsize=4)
def _multipliers(count: int, device: torch.device) -> Tensor:
    return torch.from_numpy(random_stream("fingerprints").integers(-(2**63), 2**63, count) | 1).to(device)


def first_of_each(keys: Tensor) -> Tensor:
    """Return the positions, in order, at which a key appears for the first time."""
    different, position = keys.unique(return_inverse=True)
    turn = torch.arange(len(keys), device=keys.device)
    return torch.full_like(different, len(keys)).scatter_reduce_(0, position, turn, "amin").sort().values


def rank_within_group(groups: Tensor) -> Tensor:
    """For each row, count the earlier rows in its group."""
    ordered, order = groups.sort(stable=True)
    turns = torch.arange(len(groups), device=groups.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(order).scatter_(0, order, turns)
