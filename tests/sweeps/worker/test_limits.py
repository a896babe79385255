"""The time limit of a batch, against code that is hard to interrupt or easy to disturb."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from sweeps.execution.crashes import death_of
from sweeps.worker import limits


@contextlib.contextmanager
def passing(seconds):
    with pytest.raises(limits.TimeLimitPassed, match=f"time limit of {seconds} s"), limits.time_limit(seconds):
        yield


def wait_to_be_interrupted():
    time.sleep(20)  # less than the grace, after which the process of the tests would be ended
    raise AssertionError("it was not interrupted")


def test_a_time_limit_interrupts_a_wait_and_leaves_nothing_behind():
    handler, threads = signal.getsignal(signal.SIGVTALRM), set(threading.enumerate())
    with passing(0.01):
        wait_to_be_interrupted()
    assert (signal.getsignal(signal.SIGVTALRM), set(threading.enumerate()) - threads) == (handler, set())


def test_native_waits_within_the_limit_are_not_cut_short():
    with limits.time_limit(60):
        assert ctypes.CDLL(None).poll(None, 0, 700) == 0


def test_a_wait_is_interrupted_although_one_signal_was_lost():
    with passing(0.5):
        handler = signal.signal(signal.SIGVTALRM, lambda *_: signal.signal(signal.SIGVTALRM, handler))
        wait_to_be_interrupted()


def test_code_that_swallows_the_interruption_is_interrupted_again(monkeypatch):
    monkeypatch.setattr(limits, "_SECONDS_TO_CLEAN_UP", 0.1)
    with passing(0.5):
        with contextlib.suppress(limits.TimeLimitPassed):
            wait_to_be_interrupted()
        wait_to_be_interrupted()


def test_work_that_was_cut_short_fails_even_if_it_swallows_the_interruption_and_returns():
    with passing(0.5), contextlib.suppress(limits.TimeLimitPassed):
        wait_to_be_interrupted()


def test_interrupted_code_has_time_to_clean_up():
    cleaned = False
    with passing(0.5):
        try:
            wait_to_be_interrupted()
        finally:
            time.sleep(0.6)
            cleaned = True
    assert cleaned


def test_a_methods_own_alarm_does_not_switch_the_limit_off():
    with passing(0.5):
        signal.alarm(60)
        signal.alarm(0)
        wait_to_be_interrupted()


def test_a_last_native_wait_that_takes_no_processor_time_counts():
    with passing(0.3):
        os.system("sleep 1")


def test_a_process_that_is_stuck_outside_python_is_ended():
    script = """if True:
        from sweeps.worker import limits
        limits.GRACE_SECONDS = 0.1
        with limits.time_limit(0.5):
            sum(range(10**15))
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.returncode, death_of(result.stderr, "").kind) == (1, "time limit")
