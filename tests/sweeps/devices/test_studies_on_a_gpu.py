"""Workers on a GPU, which is the stand-in unless `make gpu-check` gives a real one."""

import json
import traceback

import pytest
import torch

from analysis import load_results
from analysis.results.folder import ResultFolder
from analysis.results.wording import mixed_devices
from dlqa_core.base.devices import smaller_passes
from dlqa_core.experiments.base import Experiment
from dlqa_core.generators.fairness.adf import Adf
from dlqa_core.manifold import vae
from dlqa_core.metrics.coverage import lsa, surprise
from dlqa_core.models.mlp import Mlp
from sweeps.execution.crashes import death_of
from sweeps.studyfile.source import Source
from sweeps.worker.environment import describe_environment
from sweeps.worker.gpus import BrokenGpu, device_for
from tests.helpers import loans
from tests.release.pins import RELEASE
from tests.second_device import second_device
from tests.studies import FAIRNESS, SMALL, repeatable, run_here

LOANS = {"label": "repaid", "positive": "yes", "sensitive": ["region"]}


def test_every_kind_of_experiment_gives_the_rows_of_the_cpu(gpu, tmp_path):
    study = Source(RELEASE / "nine-kinds.yaml").content | {"runs": 1, "tuning": {}, "contexts": {"baseline": 1}}
    study["datasets"][0] = LOANS | {"frame": loans(), "alias": "arrests"}
    study["experiments"].append({"kind": "group_fairness", "datasets": ["arrests"]})
    for device in ("cuda", "cpu"):
        run_here(study, tmp_path / device, device=device)
        assert ResultFolder(tmp_path / device).failures["cause"].tolist() == []
    ours, theirs = (repeatable(tmp_path / each).query("step.isna()").reset_index() for each in ("cuda", "cpu"))
    assert set(ours["kind"]) == {"training", *Experiment.available()}
    assert ours[["kind", "measure", "status"]].equals(theirs[["kind", "measure", "status"]])
    # Rounding on a real GPU may tip a few inputs over a boundary.
    is_close = (ours["value"] - theirs["value"]).abs() <= (1e-4 if gpu else 0.1) * (1 + theirs["value"].abs())
    assert ours.loc[~is_close & theirs["value"].notna(), ["kind", "measure", "value"]].to_dict("records") == []
    assert (ours["value"] - theirs["value"]).abs().median() < 1e-3


@pytest.mark.parametrize(("owner", "name"), [(Adf, "explore"), (Mlp, "train")], ids=["in a cell", "in tuning"])
def test_a_broken_gpu_ends_its_worker_and_is_not_blamed_on_what_follows(tmp_path, monkeypatch, owner, name):
    def assertion(*_):
        stand_in.fault = "CUDA error: device-side assert triggered\nCompile with TORCH_USE_CUDA_DSA"
        raise RuntimeError(stand_in.fault)

    monkeypatch.setattr(owner, name, assertion)
    with second_device() as stand_in, pytest.raises(BrokenGpu) as raised:
        run_here(SMALL, tmp_path, device="cuda")
    assert ResultFolder(tmp_path).failures.empty
    death = death_of("", "".join(traceback.format_exception(raised.value)))
    assert death.cause == "its GPU stopped working (CUDA error: device-side assert triggered)"


def test_a_gpu_is_tried_before_it_is_chosen_and_a_share_limits_its_memory(monkeypatch):
    with second_device() as stand_in, monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "set_per_process_memory_fraction", (limits := []).append)
        assert (device_for(0.25), limits) == ((torch.device("cuda"), None), [0.25])
        stand_in.fault = "CUDA error: no kernel image is available for execution on the device"
        device, notice = device_for(0.25)
    assert (device.type, "no kernel image is available" in notice) == ("cpu", True)


def test_running_out_of_memory_halves_the_passes_of_surprise_too(tmp_path, monkeypatch):
    study = SMALL | {"tuning": {}, "contexts": ["observed"], "experiments": [FAIRNESS | {"metrics": ["lsa"]}]}
    run_here(study, tmp_path / "roomy")

    def cramped(traces, references):
        if len((blocks := surprise.in_blocks(traces, references))[0]) > 20:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return blocks

    monkeypatch.setattr(lsa, "in_blocks", cramped)
    monkeypatch.setattr("gc.collect", lambda: 0)
    run_here(study, tmp_path / "cramped")
    ours, theirs = (repeatable(tmp_path / each)["value"].tolist() for each in ("cramped", "roomy"))
    assert ours == pytest.approx(theirs, nan_ok=True)
    assert load_results(tmp_path / "cramped")["note"].str.contains("out of memory").any()


def test_and_those_of_the_vae():
    with smaller_passes(4):
        sizes = vae.in_passes(lambda part: torch.tensor([len(part)]), vae._VALUES_PER_PASS // 8, torch.zeros(8))
    assert sizes.tolist() == [2] * 4


def test_the_report_says_when_a_study_mixes_devices(tmp_path, cli):
    run_here(SMALL | {"tuning": {}, "contexts": ["observed"]}, tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    worker = describe_environment(torch.device("cpu")) | {"role": "worker"}
    assert mixed_devices({"environments": [worker | {"role": "driver"}, worker | {"device": "H100"}]}) is None
    manifest["environments"] = [worker, worker | {"device": "H100"}]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert cli("report", tmp_path).returncode == 0
    assert "different devices: H100 and cpu" in (tmp_path / "report.html").read_text()
