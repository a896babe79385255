"""Say what an audit of a table left untested, so that finding nothing is not taken for more than it is."""

import pandas as pd

from dlqa_core.auditing.flip_test import FlipTest
from dlqa_core.auditing.notes import free_text_columns
from dlqa_core.auditing.preparing import PreparedTable
from dlqa_core.auditing.rows import Rows
from dlqa_core.metrics.group_fairness import FEWEST_ROWS, RowValues, first_few


def untested_in_groups(prepared: PreparedTable, gaps: pd.DataFrame, values: RowValues) -> list[str]:
    """Return a sentence for each comparison of groups that was not made."""
    groupings = prepared.model.rows.groupings
    found = [f"Groups were compared only by {' and '.join(each.name for each in groupings)}, and only on these rows."]
    if prepared.columns.label is None:
        found.append("There is no label, so errors were not measured.")
    else:
        found.append("The labels were taken as true. If they are biased, equal errors are not fairness.")
        if "selection_rate" in values and not {"calibration_error", "mean_output"} & set(values):
            found.append("Calibration was not measured, since the model gave no probabilities for the real rows.")
    if "mean_output" in values and prepared.model.tolerance is None:
        found.append("Twins were compared by the rule alone. To test how far the number moves, give --tolerance.")
    if small := list(dict.fromkeys(group for groups in gaps["too_small"] for group in groups)):
        found.append(f"These groups have under {FEWEST_ROWS} rows, which is too few to judge: {first_few(small)}.")
    for each in prepared.model.rows.sensitive:
        if each.is_cut_at_median:
            found.append(f"{each.name} was compared only as up to its median, and above. :CUTS or :each shows more.")
        if count := int((each.groups < 0).sum()):
            found.append(f"{count:,} rows have no {each.name}, and are in none of its groups.")
    return found


def untested_in_rows(rows: Rows, flips: FlipTest) -> list[str]:
    """Return a sentence for each way in which twins fall short of changing a row's group."""
    found = []
    if count := int((~flips.is_tested).sum()):
        found.append(f"{count:,} rows hold none of the terms, so they have no twin.")
    if rows.swapped:
        found.append("Only the listed terms were swapped. Other words may tell of a group too.")
    for name in free_text_columns(rows):
        found.append(f"The text in {name} was not changed. If it can name a group, give --swap {name}:FILE.")
    return found
