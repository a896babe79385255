"""`--address`, on a real Ray cluster of several nodes on loopback."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

from tests.cluster import loopback_cluster
from tests.studies import assert_same_rows, started, wait_for, work_log

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster() as cluster:
        yield cluster


@pytest.fixture
def privately(namespaces):
    """Starts `dlqa run` with its study, code and temporary files in a folder that exists for it alone."""
    with tempfile.TemporaryDirectory(prefix="d", dir="/tmp") as private:
        script = f'mount -t tmpfs private {private} && cp "$0"/*.* {private} && cd {private} && exec "$@"'
        yield lambda study, *options, **environment: started(
            "run",
            study.name,
            *options,
            before=[*namespaces, "sh", "-c", script, study.parent],
            TMPDIR=private,
            **environment,
        )


def test_a_study_survives_a_killed_actor_and_nodes_that_come_and_go(cluster, longer, tmp_path, privately):
    """Its workers cannot see the files of the user's own code, either."""
    out = tmp_path / "out"
    driver = privately(longer.study, "--out", out, "--address", cluster.address, **cluster.environment)

    def latest(**wanted):
        return next((entry for entry in reversed(work_log(out)) if wanted.items() <= entry.items()), None)

    try:
        first = cluster.add_node(num_cpus=1)
        killed = wait_for(lambda: latest(stage="tuning"), driver)["worker"]
        os.kill(int(killed.rpartition(":")[2]), signal.SIGKILL)
        assert wait_for(lambda: latest(stage="training"), driver)
        wait_for(lambda: latest()["worker"] != killed, driver)

        second = cluster.add_node(num_cpus=1)
        wait_for(lambda: latest(node=second, stage="cells"), driver)
        cluster.remove_node(first)
        printed, errors = driver.communicate(timeout=300)
    finally:
        driver.kill()
    cluster.remove_node(second)
    assert driver.returncode == 0, errors
    assert errors.count("A worker was lost") >= 2
    assert "A worker died" not in printed + errors
    assert "Traceback" not in errors
    assert sum(entry["done"] for entry in work_log(out) if entry["stage"] == "cells") == longer.cells
    assert_same_rows(out, longer.out)


def test_workers_share_the_gpus_and_other_versions_are_refused(cluster, longer, tmp_path):
    cluster.add_node(num_cpus=1)
    with_gpu = cluster.add_node(num_cpus=2, num_gpus=1)
    out = tmp_path / "out"
    command = ["run", longer.study, "--out", out, "--address", cluster.address]

    (tmp_path / "dlqa-99.dist-info").mkdir()
    (tmp_path / "dlqa-99.dist-info" / "METADATA").write_text("Name: dlqa\nVersion: 99\n")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    driver = started(*command, PYTHONPATH=path, **cluster.environment)
    _, errors = driver.communicate(timeout=120)
    assert (driver.returncode, "but the driver has dlqa 99" in errors, "Traceback" in errors) == (2, True, False), (
        errors
    )
    assert not work_log(out)

    driver = started(*command, **cluster.environment)
    wait_for(lambda: len({entry["worker"] for entry in work_log(out)}) >= 2, driver)
    driver.terminate()
    _, errors = driver.communicate(timeout=60)
    assert "Each worker gets 0.5 of a GPU." in errors
    assert {(entry["node"], *entry["gpus"]) for entry in work_log(out)} == {(with_gpu, "0")}
