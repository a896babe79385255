"""A fuzzing attack keeps one first-in, first-out queue for each seed."""

import torch
from torch import Tensor


class Queues:
    """The queues of all seeds share one list of items, in which each item has its seed as its owner."""

    def __init__(self, seeds: int, owners: Tensor, items: Tensor) -> None:
        self._seeds, self._owners, self._items = seeds, [owners], [items]

    def push(self, owners: Tensor, items: Tensor) -> None:
        self._owners.append(owners)
        self._items.append(items)

    def pop(self, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Return which of the `wanted` seeds have anything queued, and take the oldest item of each.

        Other seeds' queues are dropped.
        """
        owners, items = torch.cat(self._owners), torch.cat(self._items)
        turn = torch.arange(len(owners), device=owners.device)
        oldest = owners.new_full((self._seeds,), len(owners)).scatter_reduce_(0, owners, turn, "amin")[wanted]
        has_any = oldest < len(owners)
        stays = torch.isin(owners, wanted).index_fill_(0, oldest[has_any], False)
        self._owners, self._items = [owners[stays]], [items[stays]]
        return has_any, items[oldest[has_any]]
