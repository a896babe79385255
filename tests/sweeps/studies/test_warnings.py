import pandas as pd
import pytest

from analysis.report.sections.gaps import _lighting
from sweeps.planning.plan import plan_study


def test_each_cyclegan_is_judged_by_its_own_share_of_lighting():
    shares = pd.DataFrame({"variant": ["gan_steps=1", "gan_steps=60"], "value": [0.7, 0.2]})
    (warning,) = _lighting(shares.assign(dataset="faces", experiment="fairness", generator="deepfait")).findings
    assert "images: 70% on gan_steps=1." in warning


@pytest.mark.parametrize(("selector", "warns"), [("id95", True), ({"name": "id95", "detector": "knn"}, False)])
def test_a_band_that_ignores_the_detector_of_its_experiment_is_named(selector, warns, caplog):
    experiment = {"kind": "enhancement", "detector": "knn", "metrics": [selector]}
    plan_study({"datasets": ["digits"], "experiments": [experiment]})
    assert ("id95 selects by mahalanobis" in caplog.text) == warns
