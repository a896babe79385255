import os
import signal
import time

import pytest

from analysis.report.forking import map_in_forks


def test_results_keep_their_order_and_what_a_killed_process_held_is_done_again():
    parent = os.getpid()

    def square(number):
        time.sleep(0.01)
        if os.getpid() != parent and number > 10:
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2

    assert map_in_forks(square, range(30)) == [number**2 for number in range(30)]


def test_an_error_reaches_the_caller_from_whichever_process_met_it():
    with pytest.raises(ZeroDivisionError):
        map_in_forks(lambda number: 1 / (number - 7), range(10))
