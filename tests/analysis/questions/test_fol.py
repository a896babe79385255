import pandas as pd
import pytest

from analysis.questions.fol import fol_correlations, model_states


def test_fol_is_correlated_within_each_original_model_which_counts_once():
    """FOL rises with quality in both families, but the family with the lower FOL reaches the higher quality."""
    same = {"dataset": "d", "model": "m", "experiment": "e", "context": "c", "replica": 0, "generator": "g"}
    rows = pd.DataFrame(
        same
        | {"metric": "s", "run": 0, "setting": setting, "variant": f"share={share}", "step": step}
        | {"measure": measure, "value": value}
        for setting, (start, most) in enumerate([(1.0, 0.2), (0.1, 0.9)])
        for share in (0.5, 1)
        for step in (0, 1)
        for measure, value in (("fol", start + 0.1 * share * step), ("static_quality", most * share * step))
    )
    states = model_states(rows)
    assert len(states) == 6
    assert states["fol"].corr(states["static_quality"]) < 0
    assert fol_correlations(states).tolist() == pytest.approx([1, 1])
