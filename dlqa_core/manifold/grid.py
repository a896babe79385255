"""Divide the space of codes into regions."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from dlqa_core.base.rowwise import fingerprints, rank_within_group


@dataclass(frozen=True)
class LatentGrid:
    """A latent grid cuts each dimension into sections. A region is a box with one section of every dimension.

    `cuts` has each dimension's cut points, and `middles` a point inside each section. The outer sections are unbounded.
    """

    cuts: Tensor
    middles: Tensor

    @classmethod
    def of(cls, codes: Tensor, sections: int, *, gaussian: bool = False) -> Self:
        """Make a grid whose sections hold equal shares of the codes or, if `gaussian`, of the prior."""
        shares = torch.arange(1, 2 * sections, device=codes.device, dtype=codes.dtype) / (2 * sections)
        points = torch.stack([torch.special.ndtri(shares) if gaussian else each.quantile(shares) for each in codes.T])
        return cls(points[:, 1::2].contiguous(), points[:, ::2])

    @property
    def sections(self) -> int:
        return self.middles.shape[1]

    def bins(self, codes: Tensor) -> Tensor:
        """Return each code's section in every dimension, shaped like `codes`."""
        return torch.searchsorted(self.cuts, codes.T.contiguous(), right=True).T

    def keys(self, codes: Tensor) -> Tensor:
        """Return a hash of each code's region, so that the regions that nothing hits take no memory."""
        return fingerprints(self.bins(codes))

    def items(self, codes: Tensor, ways: int) -> Tensor:
        """For each choice of `ways` dimensions, return the number of the coverage target that each code hits."""
        choices = torch.combinations(torch.arange(codes.shape[1], device=codes.device), ways)
        bins, items = self.bins(codes), torch.arange(len(choices), device=codes.device)
        for dimensions in choices.T:
            items = items * self.sections + bins[:, dimensions]
        return items

    def inside(self, bins: Tensor) -> Tensor:
        """Return a point inside each region, given its section in every dimension."""
        return self.middles.gather(1, bins.T).T

    def gaps(self, reference: Tensor, suite: Tensor, most: int) -> tuple[Tensor, Tensor]:
        """Find the regions that hold the most of the `reference` codes and none of the suite's.

        Return a point in each of at most `most` regions, and how many reference codes each holds.
        """
        missed = reference[~torch.isin(self.keys(reference), self.keys(suite))]
        regions, counts = self.bins(missed).unique(dim=0, return_counts=True)
        fullest = counts.argsort(descending=True, stable=True)[:most]
        return self.inside(regions[fullest]), counts[fullest]

    def spread_out(self, codes: Tensor) -> Tensor:
        """Return an order that takes the first code of every region, then the second of every region, and so on."""
        # By key, which is as good as random. By first appearance, the full regions would come before the rare ones.
        keys, by_key = self.keys(codes).sort(stable=True)
        return by_key[rank_within_group(keys).argsort(stable=True)]
