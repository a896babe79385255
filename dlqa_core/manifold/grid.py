"""Cells in the space of codes."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from dlqa_core.base.rowwise import fingerprints, turn_within


@dataclass(frozen=True)
class LatentGrid:
    """Each dimension's cut points, and a point inside each of its sections. The outer sections are unbounded."""

    cuts: Tensor
    middles: Tensor

    @classmethod
    def of(cls, codes: Tensor, sections: int, *, gaussian: bool = False) -> Self:
        """Sections that hold equal shares of the codes, or of the prior."""
        shares = torch.arange(1, 2 * sections, device=codes.device, dtype=codes.dtype) / (2 * sections)
        points = torch.stack([torch.special.ndtri(shares) if gaussian else each.quantile(shares) for each in codes.T])
        return cls(points[:, 1::2].contiguous(), points[:, ::2])

    @property
    def sections(self) -> int:
        return self.middles.shape[1]

    def bins(self, codes: Tensor) -> Tensor:
        return torch.searchsorted(self.cuts, codes.T.contiguous(), right=True).T

    def keys(self, codes: Tensor) -> Tensor:
        """One for each code's cell, so that the cells that nothing hits take no memory."""
        return fingerprints(self.bins(codes))

    def items(self, codes: Tensor, ways: int) -> Tensor:
        """For each choice of that many dimensions, the number of the item that each code hits."""
        choices = torch.combinations(torch.arange(codes.shape[1], device=codes.device), ways)
        bins, items = self.bins(codes), torch.arange(len(choices), device=codes.device)
        for dimensions in choices.T:
            items = items * self.sections + bins[:, dimensions]
        return items

    def inside(self, bins: Tensor) -> Tensor:
        return self.middles.gather(1, bins.T).T

    def gaps(self, reference: Tensor, suite: Tensor, most: int) -> tuple[Tensor, Tensor]:
        """Points in the cells that hold the most of the `reference` codes and none of the suite's, and how many."""
        cells, counts = self.bins(reference[~torch.isin(self.keys(reference), self.keys(suite))]).unique(
            dim=0, return_counts=True
        )
        fullest = counts.argsort(descending=True, stable=True)[:most]
        return self.inside(cells[fullest]), counts[fullest]

    def spread_out(self, codes: Tensor) -> Tensor:
        """An order that takes the first code of every cell, then the second of every cell, and so on."""
        # By key, which is as good as random. By first appearance, the full cells would come before the rare ones.
        keys, by_key = self.keys(codes).sort(stable=True)
        return by_key[turn_within(keys).argsort(stable=True)]
