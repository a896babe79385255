"""Killing, stopping and starving a real driver and its embedded Ray."""

import contextlib
import ipaddress
import os
import random
import shlex
import signal
import subprocess
import time

import psutil
import pytest

from tests.studies import DLQA, assert_same_rows, run_here, started, wait_for, work_log, write_study


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_all_end_within_five_seconds(processes):
    deadline = time.monotonic() + 5
    while (left := [each for each in processes if not is_gone(each)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not left


def family_of(driver):
    return psutil.Process(driver.pid).children(recursive=True)


def has_more(out, stage):
    """A condition: this run has reported work of that stage."""
    before = len(work_log(out))
    return lambda: any(entry["stage"] == stage for entry in work_log(out)[before:])


def test_kills_and_stops_lose_nothing_and_leave_nothing(longer, tmp_path, cli):
    out, moments = tmp_path / "out dir", random.Random(0)
    command = ["run", longer.study, "--out", out]

    # While Ray starts, while tuning, and among the cells.
    for stage, latest in ((None, 1.0), ("tuning", 0.05), ("cells", 0.5)):
        is_under_way, driver = has_more(out, stage), started(*command)
        wait_for(is_under_way if stage else lambda driver=driver: len(family_of(driver)) > 2, driver)
        time.sleep(moments.uniform(0, latest))
        driver.send_signal(signal.SIGSTOP)  # so that no process starts between the list and the kill
        family = family_of(driver)
        driver.kill()
        driver.wait()
        assert_all_end_within_five_seconds(family)
    assert "stopped; `dlqa run` resumes it" in cli("status", out).stdout

    for stop in (signal.SIGINT, signal.SIGTERM):
        is_under_way, driver = has_more(out, "cells"), started(*command)
        wait_for(is_under_way, driver)
        family = family_of(driver)
        if stop == signal.SIGINT:
            assert_listens_on_loopback_only([psutil.Process(driver.pid), *family])
            assert "(running)" in cli("status", out).stdout
            second = cli(*command)
            assert (second.returncode, "Another `dlqa run` is writing" in second.stderr) == (2, True)
        # A terminal signals the process group. SLURM signals every process of the job.
        os.killpg(driver.pid, stop)
        for process in family if stop == signal.SIGTERM else []:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
        _, errors = driver.communicate(timeout=30)
        assert driver.returncode == 128 + stop, errors
        assert errors.endswith(f"To resume, run: {shlex.join(['dlqa', *map(str, command)])}\n")
        assert "Traceback" not in errors
        assert_all_end_within_five_seconds(family)

    assert 0 < sum(len(job.batches) for job in run_here(longer.study, out)) < longer.cells
    assert_same_rows(out, longer.out)


def assert_listens_on_loopback_only(processes):
    addresses = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            addresses |= {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}
            assert "dashboard.py" not in " ".join(process.cmdline())
    assert addresses
    assert all(ipaddress.ip_address(each.removeprefix("::ffff:")).is_loopback for each in addresses), addresses


def test_a_full_disk_stops_the_run_cleanly_and_nothing_tries_the_network(longer, tmp_path, namespaces):
    (tmp_path / "disk").mkdir()
    script = f"""
        ip link set lo up && mount -t tmpfs -o size=400k small disk || exit 99
        HOME="$PWD/home" {shlex.join([DLQA, "run", str(longer.study), "--out", "disk/out", "--workers", "1"])}
        status=$?
        cp -a disk/out rescued; cat /proc/net/snmp > snmp; cat /proc/net/snmp6 > snmp6; exit $status
    """
    result = subprocess.run(
        [*namespaces, "--net", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 1, result.stderr
    assert "cannot write the results: No space left on device. All that was finished is stored." in result.stderr
    assert "Traceback" not in result.stderr

    # Only loopback exists in there, so the kernel counts any attempt to reach another address as having no route.
    lines = [line.split() for line in (tmp_path / "snmp").read_text().splitlines()]
    counts = {
        (names[0], name): int(count)
        for names, values in zip(lines[::2], lines[1::2], strict=True)
        for name, count in zip(names[1:], values[1:], strict=True)
    }
    assert counts["Ip:", "OutRequests"] > 0
    assert (counts["Ip:", "OutNoRoutes"], counts["Udp:", "OutDatagrams"]) == (0, 0)
    assert (
        dict(line.split() for line in (tmp_path / "snmp6").read_text().splitlines()).get("Ip6OutNoRoutes", "0") == "0"
    )
    assert not (tmp_path / "home" / ".ray").exists()

    assert any(entry["stage"] == "training" for entry in work_log(tmp_path / "rescued"))
    run_here(longer.study, tmp_path / "rescued")
    assert_same_rows(tmp_path / "rescued", longer.out)


@pytest.mark.parametrize(
    ("option", "message"),
    [(["--address", "ray://head:10001"], "not the address of a Ray head"), (["--gpu-share", "0.5"], "finds none")],
)
def test_what_cannot_be_had_is_refused_at_once(option, message, tmp_path):
    driver = started("run", write_study(tmp_path), "--out", tmp_path / "out", *option, CUDA_VISIBLE_DEVICES="")
    _, errors = driver.communicate(timeout=120)
    assert (driver.returncode, message in errors, "Traceback" in errors) == (2, True, False), errors
