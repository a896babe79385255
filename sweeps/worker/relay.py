"""Turn a function that sends messages while it works into a generator of those messages."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")


class _Abandoned(BaseException):
    """Nobody reads the messages any more. It is not an `Exception`, so the work cannot take it for its own failure."""


def relayed(work: Callable[[Callable[[T], None]], T]) -> Iterator[T]:
    """Yield each message that `work(send)` sends, and then its result.

    The work has a thread of its own, since it sends from deep within calls that cannot yield. It waits in `send` until
    the next message is asked for, so the two threads never run at once. Closing the generator ends it there.
    """
    messages: SimpleQueue[T | Future[T]] = SimpleQueue()
    may_go_on: SimpleQueue[bool] = SimpleQueue()

    def send(message: T) -> None:
        messages.put(message)
        if not may_go_on.get():
            raise _Abandoned

    def run() -> None:
        end: Future[T] = Future()
        try:
            end.set_result(work(send))
        except BaseException as error:
            end.set_exception(error)
        messages.put(end)

    thread = threading.Thread(target=run, name="dlqa training", daemon=True)
    thread.start()
    try:
        while not isinstance(message := messages.get(), Future):
            yield message
            may_go_on.put(True)
    except GeneratorExit:
        may_go_on.put(False)
        # While it unwinds, it puts back PyTorch's global generator, which the next job may be using.
        thread.join()
        raise
    finally:
        may_go_on.put(False)
    yield message.result()
