"""A tiny form of the bundled study that crosses every kind of experiment with every context."""

import itertools

from analysis import load_results
from dlqa_core.contexts.base import Context
from dlqa_core.experiments.base import Experiment
from sweeps.studyfile.bundled import bundled_study
from sweeps.studyfile.source import Source, to_yaml
from tests.studies import run_here


def test_every_kind_gives_its_headline_under_every_context(tmp_path, cli):
    study = Source(bundled_study("everything")).content
    study |= {"runs": 1, "tuning": {"trials": 2}, "contexts": dict.fromkeys(study["contexts"], 1)}
    study["datasets"] = [
        {"name": "arrests", "max_rows": 1500, "alias": "arrests"},
        study["datasets"][1] | {"max_rows": 300},
    ]
    for experiment in study["experiments"]:
        experiment |= {key: experiment[key][:1] for key in ("generators", "metrics") if key in experiment}
    study["experiments"][-1] |= {"panel_epochs": 8, "generators": [{"name": "random", "vae": {"epochs": 2}}]}
    (tmp_path / "tiny.yaml").write_text(to_yaml(study))
    run_here(tmp_path / "tiny.yaml", tmp_path / "out")
    assert cli("status", tmp_path / "out").returncode == 0

    results = load_results(tmp_path / "out")
    for (name, kind), context in itertools.product(Experiment.available().items(), Context.available()):
        own = results.query("kind == @name and context == @context")
        assert (own["measure"] == (*kind.headline, "fdc")[0]).any(), (name, context)
        assert own.query("measure != 'seconds'")["value"].notna().any(), (name, context)
    assert (results["value"].notna() | results["note"].notna()).all()
