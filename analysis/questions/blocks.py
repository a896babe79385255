"""Compare groups only on the blocks, such as datasets, that they share, so that easy blocks give no group a lead."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis.results.wording import listed


def block_counts(groups: pd.Series, blocks: pd.Series) -> pd.DataFrame:
    """Count the values of each group in each block, with a row per group and a column per block."""
    return groups.groupby([groups.to_numpy(), blocks.to_numpy()], sort=False, dropna=False).size().unstack(fill_value=0)


def is_balanced(counts: pd.DataFrame) -> bool:
    """Return whether every group spreads its values over the blocks in the same proportions."""
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    return bool(np.allclose(shares, shares[:1], rtol=1e-9, atol=0))


def is_nested(counts: pd.DataFrame) -> bool:
    """Return whether no two groups share any block."""
    return bool(((counts > 0).sum() <= 1).all())


def shared_part(counts: pd.DataFrame, fewest_values: int = 1) -> pd.DataFrame:
    """Cut `counts` down to groups that can be compared, and to the blocks that all of those have. It may be empty.

    Groups join by falling number of blocks. They stop joining where that would leave one with under `fewest_values`,
    or leave under half of the blocks to groups that can be compared on more.
    """
    covered = (counts > 0).sum(axis=1)
    shared = counts.iloc[:0, :0]
    for least in sorted(set(covered), reverse=True):
        part = counts[covered >= least]
        part = part.loc[:, (part > 0).all()]
        if part.sum(axis=1).min() < fewest_values or (len(shared) > 1 and 2 * part.shape[1] < covered.max()):
            break
        shared = part
    return shared


def shared_means(
    rows: pd.DataFrame, group: str, block: Sequence[str], what: str, value: str = "value"
) -> tuple[pd.Series, str]:
    """Return each group's mean over the shared blocks, which count alike, and a sentence on whatever was left out.

    The sentence is empty or begins with a space. It calls the blocks `what`.
    """
    cells = rows.groupby([group, *block], sort=False, dropna=False)[value].mean().dropna().astype(float).reset_index()
    blocks = cells.groupby(list(block), dropna=False).ngroup()
    counts = block_counts(cells[group], blocks)
    shared = shared_part(counts)
    is_kept = cells[group].isin(shared.index) & blocks.isin(shared.columns)
    means = cells[is_kept].groupby(group, sort=False)[value].mean()
    if is_kept.all():
        return means, ""
    caveat = f" The {what} are covered unequally, with gaps for {listed(counts.index[(counts == 0).any(axis=1)])}."
    if len(shared) < 2:
        return means.iloc[:0], f"{caveat} Too few are shared for a comparison."
    if shared.shape[1] < counts.shape[1]:
        caveat += f" Only the {shared.shape[1]:,} of {counts.shape[1]:,} that are shared are compared."
    if len(left_out := counts.index.difference(shared.index)):
        caveat += f" The comparison leaves out {listed(left_out)}."
    return means, caveat
