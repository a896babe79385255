"""Two hundred random faults, over as many runs of one study as they take."""

import contextlib
import itertools
import os
import random
import signal
import threading
import time
from collections import Counter

import psutil

from tests.studies import assert_same_rows, work_log

FAULTS, SEED = int(os.environ.get("SOAK_FAULTS", 200)), int(os.environ.get("SOAK_SEED", 0))


def send(process, number):
    with contextlib.suppress(psutil.Error):
        process.send_signal(number)


def cause_a_fault(hosts, chance):
    """Returns its kind. Some last long enough for a worker, or the whole node, to be given up."""
    kind, is_long = chance.choice(["kill", "freeze", "cut"]), chance.random() < 0.08
    seconds, pick = chance.uniform(22, 35) if is_long else chance.uniform(0.2, 3), chance.random()
    workers = [each for host in hosts for each in host.processes("ray::Actor")]
    if kind == "cut" or not workers:
        hosts[1].cut_link()
        time.sleep(seconds)
        hosts[1].mend_link()
        return "long cut" if is_long else "cut"
    worker = workers[int(pick * len(workers))]
    if kind == "kill":
        send(worker, signal.SIGKILL)
        return kind
    send(worker, signal.SIGSTOP)
    threading.Timer(seconds, send, [worker, signal.SIGCONT]).start()
    return "long freeze" if is_long else kind


def test_the_rows_are_those_of_an_undisturbed_run(hosts, reference, tmp_path):
    head, node = hosts
    head.start_ray("--include-dashboard=false", cpus=1)
    chance, faults, longest_wait = random.Random(SEED), Counter(), 0
    for turn in itertools.takewhile(lambda _: faults.total() < FAULTS, itertools.count()):
        out = tmp_path / str(turn)
        driver, seen, since = head.dlqa_run(reference.study, out), 0, time.monotonic()
        while driver.poll() is None:
            if not node.processes("raylet"):  # Ray ends a node that it has given up, and a provider would replace it
                node.start_ray(cpus=1)
            log = work_log(out)
            if sum(each["done"] for each in log if each["stage"] == "cells") >= reference.cells:
                break
            # A fault follows only after new work, so a study that stalls is noticed.
            longest_wait = max(longest_wait, time.monotonic() - since)
            assert longest_wait < 120, (faults, driver.kill(), driver.stderr.read1())
            if len(log) > seen:
                if faults.total() < FAULTS:
                    faults[cause_a_fault(hosts, chance)] += 1
                seen, since = len(work_log(out)), time.monotonic()
            time.sleep(0.2)
        _, errors = driver.communicate(timeout=200)
        assert (driver.returncode, "Traceback" in errors) == (0, False), errors
        assert sum(each["done"] for each in work_log(out) if each["stage"] == "cells") == reference.cells
        assert_same_rows(out, reference.out)
        print(f"After run {turn + 1}: {dict(faults)}; the longest wait for new work was {longest_wait:.0f} s.")
