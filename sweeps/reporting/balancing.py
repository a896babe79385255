"""Put the groups that `dlqa rank` compares on equal terms, where they did not all run on the same datasets.

- A block is a value of a column called `dataset`, `data`, `task`, `problem`, `benchmark`, `instance`, `project`,
  `subject`, `corpus`, `env`, `environment` or `game`, also with `_id` or `_name`. In a wide file without one, a column
  of row labels serves. In dlqa's own results, a block is a dataset, model and context. A missing value is a gap like
  any other.
- Groups are ranked on the blocks that they all have. A group with too few blocks gets no rank instead, if ranking it
  would leave under two values, or would take over half of the blocks from two or more other groups.
- If the groups have their runs in different proportions, the blocks are made to count alike.
- If no two groups share a block, all values are ranked, with a warning.
- Any other column, or the rows of a wide file, might stand for datasets too. There is a warning if the first group
  would lose its lead on them.
"""

import logging

import pandas as pd

from analysis.questions.blocks import block_counts, is_balanced, is_nested, shared_part
from analysis.questions.pooling import pooled_for_ranks
from analysis.results.wording import listed

log = logging.getLogger(__name__)


def on_shared_blocks(rows: pd.DataFrame, columns: list[str], opening: str) -> pd.DataFrame:
    """Return the rows of the groups that can be compared, in the blocks that they share, and warn of the rest.

    `rows` has a `group` and a `block`, which the file's `columns` name. `opening` begins each message.
    """
    counts = block_counts(rows["group"], rows["block"])
    counts = counts[counts.sum(axis=1) >= 2]
    counts = counts.loc[:, counts.any()]
    if (counts > 0).all(axis=None):
        return rows
    what, advice = " / ".join(columns), " ".join(f"--within {name}" for name in columns)
    if is_nested(counts):
        log.warning("%sNo two groups share any %s, so the ranks may only show which of those is easier.", opening, what)
        return rows
    shared = shared_part(counts, fewest_values=2)
    message = f"The groups cover {what} unequally, with gaps for {listed(counts.index[(counts == 0).any(axis=1)])}."
    if len(blocks := counts.columns.difference(shared.columns)) and len(shared):
        message += f" Only what they share is ranked, which leaves out {listed(blocks)}."
    if len(groups := counts.index.difference(shared.index)):
        message += f" No rank, for sharing too little: {listed(groups)}."
    log.warning("%s%s To rank each apart, give %s.", opening, message, advice)
    return rows[rows["group"].isin(shared.index) & rows["block"].isin(shared.columns)]


def with_blocks_alike(rows: pd.DataFrame, variant: str, columns: list[str], opening: str) -> pd.DataFrame:
    """Make the blocks count alike within each group, if the groups spread their values over them differently."""
    counts = block_counts(rows["group"], rows["block"])
    if rows.empty or is_balanced(counts):
        return rows
    numbered = rows.assign(run=range(len(rows))) if "run" not in rows else rows
    pooled = pooled_for_ranks(numbered.reset_index(drop=True), variant, ["group"], ["block"])
    if len(pooled) != len(rows):
        log.info("%sThe runs per %s are unequal, and are made to count alike.", opening, " / ".join(columns))
    return pooled


def warn_of_hidden_blocks(
    rows: pd.DataFrame, others: pd.DataFrame, ranks: dict[str, int], minimise: bool, opening: str
) -> None:
    """Warn of the first of the `others` columns that would reverse a lead if its values were blocks.

    Such a column may name datasets, but may as well hold a method's settings or another result.
    """
    rows = rows[rows["group"].isin(list(ranks))]
    values, groups = rows["value"] * (-1 if minimise else 1), rows["group"].astype("str")
    means = values.groupby(groups).mean()
    for name, column in others.items():
        blocks = pd.Series(pd.factorize(column.loc[rows["row"]])[0], rows.index)
        if len(ranks) < 2 or blocks.nunique() > 0.75 * len(rows):
            continue
        cells = values.groupby([groups, blocks]).mean()
        leader = min(ranks, key=lambda group: (ranks[group], -means[group]))
        # Each rival's lead over the first group, in the blocks that the two share.
        leads = (cells - cells[leader].reindex(cells.index, level=1)).groupby(level=0).mean()
        overtakers = [each for each in ranks if ranks[each] > 1 and means[each] < means[leader] and leads[each] > 0]
        if overtakers:
            log.warning(
                "%sThe groups cover %s unequally. Where they share it, %s does better than %s, which is ranked first. "
                "If it stands for datasets, call a column of their names `dataset`, or give it as --within.",
                opening,
                name,
                listed(overtakers),
                leader,
            )
            return
