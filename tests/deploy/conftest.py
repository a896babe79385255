import os
import socket
from types import SimpleNamespace

import pytest

from tests.deploy.hosts import NAMES, Host, sh
from tests.studies import FAIRNESS, run_here, write_study


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    if os.getppid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("Run these with `make test-cluster`, which gives them namespaces of their own.", 2)
    names = tmp_path_factory.mktemp("etc") / "hosts"
    names.write_text("127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in NAMES.items()))
    sh(f"mount --bind {names} /etc/hosts; ip link set lo up; ip link add switch up type bridge")


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """A study with tuning, training, prerequisites and cells, and its undisturbed results."""
    folder = tmp_path_factory.mktemp("reference")
    grid = {"generators": ["adf", "eidig"], "metrics": ["lsa", "dsa"], "budget": {"checks": 1000}}
    study = write_study(
        folder,
        runs=5,
        tuning={"trials": 24, "generation": 4},
        contexts={"baseline": 20, "hyperparameters": 10, "label_bias": 20},
        experiments=[FAIRNESS | grid],
    )
    run_here(study, folder / "out")
    return SimpleNamespace(study=study, out=folder / "out", cells=50 * 4)


@pytest.fixture
def hosts(network, reference, tmp_path):
    """Two hosts, of which only the first sees the study and its results."""
    both = Host("host1"), Host("host2", hidden=[reference.study.parent, tmp_path])
    yield both
    for each in both:
        each.power_off()


@pytest.fixture
def cluster(hosts):
    """The same, with a Ray head on the first that does no work, and a node on the second."""
    hosts[0].start_ray("--include-dashboard=false", cpus=0)
    hosts[1].start_ray(cpus=2)
    return hosts
