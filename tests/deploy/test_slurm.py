"""`slurm.sbatch` on a real SLURM with two nodes."""

import time
from pathlib import Path

import pytest

from tests.deploy.hosts import until
from tests.studies import assert_same_rows, work_log

SCRIPT = Path(__file__).parents[2] / "slurm.sbatch"
CONFIG = """
ClusterName=test
SlurmctldHost=host1
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
StateSaveLocation=/tmp/state
SlurmdSpoolDir=/tmp/spool
SlurmctldPidFile=/tmp/slurmctld.pid
SlurmdPidFile=/tmp/slurmd.pid
NodeName=host[1-2] CPUs=1 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@pytest.fixture
def slurm(hosts):
    """Runs a command of SLURM on the first host."""
    for host in hosts:
        host.run("sh", "-c", 'printf "%s" "$0" > /tmp/slurm.conf', CONFIG)

    def run(*command, host=hosts[0]):
        return host.run(*command, SLURM_CONF="/tmp/slurm.conf", RAY_AUTH_TOKEN="").stdout.strip()

    run("slurmctld")
    for host in hosts:
        run("slurmd", host=host)
    until(lambda: run("sinfo", "--noheader", "--format=%D %t") == "2 idle")
    return run


def test_a_job_uses_both_nodes_resumes_after_a_requeue_and_frees_them_at_its_end(slurm, reference, tmp_path):
    script, out, printed = tmp_path / "job.sbatch", tmp_path / "out", tmp_path / "printed"
    script.write_text(SCRIPT.read_text().replace("#SBATCH --gpus-per-node=1\n", ""))
    size = ["--nodes=2", "--cpus-per-task=1", f"--output={printed}", "--open-mode=append", "--chdir=/tmp"]
    job = slurm("sbatch", "--parsable", *size, script, reference.study, "--out", out)
    until(
        lambda: len({each["worker"].partition(":")[0] for each in work_log(out) if each["stage"] == "cells"}) == 2, 200
    )
    assert "MinMemoryCPU=3G" in slurm("scontrol", "show", "job", job)
    slurm("scontrol", "requeue", job)
    until(lambda: slurm("squeue", "--noheader", "--format=%t") == "PD")
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")
    until(lambda: "cells are done; this took" in printed.read_text(), 400)
    ended = time.monotonic()
    until(lambda: slurm("sinfo", "--noheader", "--format=%D %t") == "2 idle")
    print(f"The nodes were free {time.monotonic() - ended:.0f} s after the end.", printed.read_text())
    assert "JobState=COMPLETED" in slurm("scontrol", "show", "job", job)
    assert_same_rows(out, reference.out)
    assert "To resume, submit the job again." in printed.read_text()
    assert "Traceback" not in printed.read_text()
