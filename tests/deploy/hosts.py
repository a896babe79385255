"""Hosts with their own network, files, name and processes, on one machine. Nothing has a route out."""

import contextlib
import os
import secrets
import shlex
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.studies import started

ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
    "RAY_USAGE_STATS_ENABLED": "0",
}
NAMES = {f"host{number}": f"10.77.0.{number}" for number in (1, 2)}
HEAD = "10.77.0.1:6379"


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.2)
    return value


class Host:
    """It cannot see the folders in `hidden`, and has its own /tmp."""

    def __init__(self, name, hidden=()):
        self.name, self.ip, self._link = name, NAMES[name], f"v{secrets.token_hex(4)}"
        mounts = "".join(f"mount -t tmpfs own {shlex.quote(str(each))}; " for each in ("/tmp", "/dev/shm", *hidden))
        spaces = ["--net", "--mount", "--uts", "--pid"]
        script = f"{mounts} hostname {name}; echo; sleep infinity & wait"
        command = ["unshare", *spaces, "--fork", "--mount-proc", "bash", "-ec", script]
        self._holder = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self._holder.stdout.readline()
        (self._init,) = psutil.Process(self._holder.pid).children()
        self.prefix = ["nsenter", f"--target={self._init.pid}", *spaces]
        sh(f"ip link add {self._link} type veth peer name eth0 netns {self._init.pid}")
        sh(f"ip link set {self._link} master switch up")
        self.run("sh", "-ec", f"ip link set lo up; ip address add {self.ip}/24 dev eth0; ip link set eth0 up")

    def run(self, *command, check=True, **environment):
        result = subprocess.run(
            [*self.prefix, *map(str, command)],
            env=os.environ | ENVIRONMENT | environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def start_ray(self, *options, cpus=1, **environment):
        """Starts the head on the first host, and a node on any other."""
        role = ["--head"] if HEAD.startswith(f"{self.ip}:") else [f"--address={HEAD}"]
        size = [f"--num-cpus={cpus}", "--object-store-memory=200000000", f"--node-ip-address={self.ip}"]
        self.run("ray", "start", *role, *size, *options, **environment)

    def dlqa_run(self, study, out, *options):
        return started("run", study, "--out", out, "--address", HEAD, *options, before=self.prefix, **ENVIRONMENT)

    def processes(self, name=""):
        """Its living processes whose names begin so."""
        found, own = [], Path(f"/proc/{self._init.pid}/ns/pid").readlink()
        for each in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                is_here = Path(f"/proc/{each.pid}/ns/pid").readlink() == own
                if is_here and each.name().startswith(name) and each.status() != psutil.STATUS_ZOMBIE:
                    found.append(each)
        return found

    def cut_link(self):
        """Packets vanish, and the host does not see why."""
        sh(f"ip link set {self._link} nomaster")

    def mend_link(self):
        sh(f"ip link set {self._link} master switch")

    def power_off(self):
        self._init.kill()
        self._holder.communicate()
