"""The files with which dlqa is deployed. `make test-cluster` submits the SLURM script; these are never launched."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[3]


def test_the_launcher_file_fits_rays_schema_and_is_closed_to_the_world():
    script = """if True:
        import sys, yaml
        from ray.autoscaler._private.util import validate_config
        validate_config(yaml.safe_load(open(sys.argv[1])))
    """
    subprocess.run([sys.executable, "-c", script, ROOT / "cluster.yaml"], check=True)
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    head, worker = config["available_node_types"].values()
    assert config["auth_mode"] == "token"
    # Ray's launcher gives a node type with no group of its own one that admits SSH from anywhere.
    assert head["node_config"]["SecurityGroupIds"] == worker["node_config"]["SecurityGroupIds"] != []
    assert "0.0.0.0" not in str(config)
    assert (head["resources"], worker["resources"]["GPU"], worker["min_workers"]) == ({"CPU": 0}, 1, 0)
    assert worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}


def test_the_manual_takes_a_cluster_down_only_after_fetching_a_complete_study():
    (block,) = [
        each
        for each in re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guides/clusters.md").read_text(), re.S)
        if "ray down" in each
    ]
    steps = [each.split()[:2] for each in block.split("&&")]
    assert steps == [["ray", "rsync-down"], ["dlqa", "status"], ["ray", "down"]]
    assert 'grep -F "(complete)"' in block


def test_the_ray_job_names_the_images_ray_and_keeps_its_results():
    job = yaml.safe_load((ROOT / "rayjob.yaml").read_text())["spec"]
    cluster = job["rayClusterSpec"]
    (ray,) = [
        each
        for each in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
        if each.name == "ray"
    ]
    assert cluster["rayVersion"] in ray.specifier
    assert f'"ray[default]=={cluster["rayVersion"]}"' in (ROOT / "Dockerfile").read_text()
    assert cluster["authOptions"] == {"mode": "token"}
    command, head = shlex.split(job["entrypoint"]), cluster["headGroupSpec"]["template"]["spec"]["containers"][0]
    assert Path(command[command.index("--out") + 1]).is_relative_to(head["volumeMounts"][0]["mountPath"])
