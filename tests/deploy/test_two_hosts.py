"""One fault at a time, between a driver and workers that share neither a network stack nor files."""

import signal
import time

import pytest

from tests.deploy.hosts import ENVIRONMENT, HEAD
from tests.studies import assert_same_rows, wait_for, work_log


def at_work(head, reference, out):
    driver = head.dlqa_run(reference.study, out)
    wait_for(lambda: any(each["stage"] == "cells" for each in work_log(out)), driver)
    return driver


def finish(driver, out, reference):
    _, errors = driver.communicate(timeout=400)
    print(errors)
    assert (driver.returncode, "Traceback" in errors) == (0, False)
    assert sum(each["done"] for each in work_log(out) if each["stage"] == "cells") == reference.cells
    assert_same_rows(out, reference.out)
    return errors


def seconds_until_more_work(out, driver):
    started, before = time.monotonic(), len(work_log(out))
    wait_for(lambda: len(work_log(out)) > before, driver)
    return time.monotonic() - started


def test_frozen_workers_are_replaced_and_a_link_may_be_down_for_twenty_seconds(cluster, reference, tmp_path):
    (head, node), out = cluster, tmp_path / "out"
    driver = at_work(head, reference, out)
    frozen = node.processes("ray::Actor")
    for each in frozen:
        each.send_signal(signal.SIGSTOP)
    time.sleep(2)
    print(f"Work went on {seconds_until_more_work(out, driver) + 2:.0f} s after the freeze.")
    node.cut_link()
    time.sleep(20)
    node.mend_link()
    if not node.processes("raylet"):
        node.start_ray(cpus=2)
    print(f"Work went on {seconds_until_more_work(out, driver):.0f} s after the link was back.")
    errors = finish(driver, out, reference)
    assert "is silent: its process is frozen" in errors
    assert "is silent: it cannot be reached" in errors
    assert not any(each.is_running() and each.status() == "stopped" for each in frozen)


@pytest.mark.parametrize(("fault", "cause"), [(signal.SIGKILL, "has ended"), (signal.SIGSTOP, "has not answered")])
def test_a_lost_head_is_named_with_the_command_that_resumes(cluster, reference, tmp_path, fault, cause):
    driver = at_work(cluster[0], reference, tmp_path / "out")
    started = time.monotonic()
    cluster[0].processes("gcs_server")[0].send_signal(fault)
    _, errors = driver.communicate(timeout=120)
    print(f"It stopped after {time.monotonic() - started:.0f} s:", errors)
    assert driver.returncode == 1
    assert f"The Ray head at {HEAD} {cause}" in errors.splitlines()[-1]
    assert "To resume, run: dlqa run" in errors.splitlines()[-1]
    assert ("Traceback" in errors, ".cc:" in errors) == (False, False)


@pytest.mark.parametrize("blocked", [0, 1], ids=["on the driver's host", "on the node"])
def test_blocked_worker_ports_are_named(cluster, reference, tmp_path, blocked):
    rules = "add table inet wall; add chain inet wall in { type filter hook input priority 0; }; "
    cluster[blocked].run("nft", rules + "add rule inet wall in iif eth0 tcp dport 10002-19999 drop")
    driver = cluster[0].dlqa_run(reference.study, tmp_path / "out")
    _, errors = driver.communicate(timeout=200)
    print(errors)
    assert driver.returncode == 1
    assert "10002 to 19999" in errors.splitlines()[-1]
    assert ("other jobs" in errors, "Traceback" in errors) == (False, False)


def test_ray_job_submit(hosts, reference, tmp_path):
    head, node = hosts
    head.start_ray(cpus=1)
    node.start_ray(cpus=1)
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "study.yaml").write_text(reference.study.read_text())
    command = ["dlqa", "run", "study.yaml", "--out", tmp_path / "out", "--address", "auto"]
    printed = head.run("ray", "job", "submit", "--working-dir", tmp_path / "job", "--", *command).stdout
    assert f"{reference.cells} of {reference.cells} cells are done" in printed
    assert ENVIRONMENT["RAY_AUTH_TOKEN"] not in printed
    assert {each["worker"].partition(":")[0] for each in work_log(tmp_path / "out")} == {"host1", "host2"}
    assert_same_rows(tmp_path / "out", reference.out)
