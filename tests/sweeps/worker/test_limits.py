"""The time limit of a batch, against code that is hard to interrupt."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

from sweeps.execution.crashes import death_of
from sweeps.worker import limits

# Less than the grace, so that a limit that fails does not end the process of the tests.
LONG_WAIT = 20


def test_a_time_limit_interrupts_a_wait_and_leaves_no_timer():
    earlier = signal.getsignal(signal.SIGALRM)
    with pytest.raises(limits.TimeLimitPassed, match=r"time limit of 0\.01 s"), limits.time_limit(0.01):
        time.sleep(LONG_WAIT)
    assert (signal.getitimer(signal.ITIMER_REAL), signal.getsignal(signal.SIGALRM)) == ((0, 0), earlier)


def test_a_wait_is_interrupted_although_one_signal_was_lost():
    with pytest.raises(limits.TimeLimitPassed), limits.time_limit(0.2):
        handler = signal.signal(signal.SIGALRM, lambda *_: None)
        time.sleep(0.3)
        signal.signal(signal.SIGALRM, handler)
        time.sleep(LONG_WAIT)


def test_code_that_swallows_the_interruption_is_interrupted_again(monkeypatch):
    monkeypatch.setattr(limits, "_SECONDS_TO_CLEAN_UP", 0.3)
    with pytest.raises(limits.TimeLimitPassed), limits.time_limit(0.01):
        with contextlib.suppress(BaseException):
            time.sleep(LONG_WAIT)
        time.sleep(LONG_WAIT)


def test_interrupted_code_has_time_to_clean_up():
    cleaned = False
    with pytest.raises(limits.TimeLimitPassed), limits.time_limit(0.01):
        try:
            time.sleep(LONG_WAIT)
        finally:
            time.sleep(0.6)
            cleaned = True
    assert cleaned


def test_a_signal_as_the_block_ends_neither_raises_nor_sets_the_timer_again(monkeypatch):
    set_timer = signal.setitimer

    def signalled_as_it_stops(which, seconds, *interval):
        set_timer(which, seconds, *interval)
        if seconds == 0:
            signal.raise_signal(signal.SIGALRM)

    monkeypatch.setattr(signal, "setitimer", signalled_as_it_stops)
    with limits.time_limit(LONG_WAIT):
        pass
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_a_time_limit_ends_a_process_that_is_stuck_outside_python():
    script = """if True:
        import signal, time
        from sweeps.worker import limits
        limits.GRACE_SECONDS = 0.1
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        with limits.time_limit(0.01):
            sum(range(10**15))
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (result.returncode, death_of(result.stderr.decode(), "").kind) == (1, "time limit")


def test_a_native_wait_that_takes_no_processor_time_counts_against_the_time_limit():
    with pytest.raises(limits.TimeLimitPassed), limits.time_limit(0.8):
        os.system("sleep 1.2")
        time.sleep(0.1)
