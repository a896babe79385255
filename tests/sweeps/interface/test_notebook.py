"""The example notebook, on a real kernel and a real Ray, and what else a long-lived process asks of `run`."""

import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.latex import compiled

EXAMPLE = Path(__file__).parents[3] / "examples" / "notebook-to-paper.ipynb"

BEFORE = """
import logging, os, signal, sys
signal.signal(signal.SIGTERM, lambda *_: None)
def state():
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]
    return dict(os.environ), handlers, sys.excepthook, os.getcwd(), list(logging.root.handlers)
before = state()
"""
AGAIN = """
assert state() == before, set(state()[0].items()) ^ set(before[0].items())
assert (results.model(setting=0).predict(pairs) == pairs["prediction"]).all()

class Subclass(Climber):
    checks_per_seed = 3

study["experiments"] = [study["experiments"][0] | {"generators": [Subclass], "alias": "fairness"}]
study["contexts"] = {"label_bias": 1}

import json, ray.tune
class Listener(ray.tune.Callback):
    seen = []
    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.seen.append((json.loads(json.dumps(trial.config)), result))

before = state()
second = dlqa.run(study, "second", workers=1, callbacks=[Listener()])
config, result = Listener.seen[-1]
assert (config["dataset"], config["context"], config["generator"]) == ("abalone", "label_bias", ["Subclass"])
assert config["hyperparameters"]["epochs"] == 10
assert result["idis"] == second.table.query("measure == 'idis'")["value"].mean()
assert state() == before
assert "class Climber" in next(Path("second/code").rglob("*.py")).read_text()
"""
ON_THE_CALLERS_RAY = """
import ray
from sweeps.execution import ray_internals
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "disabled"}
ray_internals.read_settings_again()
with ray_internals.without_api_server():
    ray.init(address="local", num_cpus=1, include_dashboard=False, object_store_memory=200_000_000)
try:
    third = dlqa.run(study, "third")
    assert ray.get_runtime_context().get_node_id() in Path("third/logs/work.jsonl").read_text()
    assert ray.get(ray.remote(lambda: 7).remote(), timeout=60) == 7
finally:
    ray.shutdown()
assert third.table.query("measure != 'seconds'").equals(second.table.query("measure != 'seconds'"))
"""


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    folder, notebook = tmp_path_factory.mktemp("notebook"), nbformat.read(EXAMPLE, 4)
    first, *last = map(nbformat.v4.new_code_cell, (BEFORE, AGAIN, ON_THE_CALLERS_RAY))
    notebook.cells = [first, *notebook.cells, *last]
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    return folder, [output for cell in notebook.cells[:-1] for output in cell.get("outputs", [])]


def test_it_shows_progress_answers_and_a_figure_and_no_noise(executed):
    _, outputs = executed
    shown = "".join(each.get("data", {}).get("text/html", "") for each in outputs)
    assert '<progress value="36" max="36">' in shown
    assert "finds more discrimination" in shown
    assert any("image/png" in each.get("data", {}) for each in outputs)
    assert [each["text"] for each in outputs if each["output_type"] == "stream"] == []


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_under_forty_lines_give_a_compiled_page_with_the_table_and_the_curve(executed):
    folder, _ = executed
    code = "\n".join(cell.source for cell in nbformat.read(EXAMPLE, 4).cells if cell.cell_type == "code")
    assert sum(bool(line.strip()) for line in code.splitlines()) < 40
    assert "(1 page" in compiled(folder / "page.tex")
    assert "Climber" in (folder / "climbing/report/tables/fairness-methods-comparison.tex").read_text()
    assert b"FontFile2" in (folder / "curve.pdf").read_bytes()
    assert b"Type3" not in (folder / "curve.pdf").read_bytes()
