"""Notice that the head of a Ray cluster is gone, before Ray ends this process with a line of C++."""

import logging
import os
import socket
import threading
from types import TracebackType
from typing import Self

from sweeps.execution.clock import WaitingClock
from sweeps.execution.errors import ClusterError

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_CHECKS = 1.0
# A head that refuses connections has ended, and a silent one may come back. Ray itself gives up after 60 s.
_SECONDS_BEFORE_WARNING, _SECONDS_IF_REFUSED, _SECONDS_IF_SILENT, _SECONDS_TO_STOP = 8, 5, 40, 10
# Any gRPC server answers this, unless its process is frozen.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def greet(address: str, seconds: float) -> None:
    """Raise `OSError` unless a head answers at HOST:PORT in time."""
    host, _, port = address.rpartition(":")
    with socket.create_connection((host.strip("[]"), int(port)), seconds) as connection:
        connection.sendall(_GREETING)
        connection.recv(1)


class HeadWatch:
    """A head watch greets the head from a thread of its own, since a call into Ray blocks while the head is gone."""

    def __init__(self) -> None:
        self.answers, self._address = True, ""
        self._error: ClusterError | None = None
        self._is_over = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._is_over.set()

    def watch(self, address: str) -> None:
        self._address = address
        threading.Thread(target=self._keep_watch, name="dlqa head watch", daemon=True).start()

    def check(self) -> None:
        if self._error:
            raise self._error

    def _keep_watch(self) -> None:
        clock, heard, has_warned = WaitingClock(), 0.0, False
        while not self._is_over.wait(_SECONDS_BETWEEN_CHECKS):
            try:
                greet(self._address, _SECONDS_BETWEEN_CHECKS)
                self.answers, heard, has_warned = True, clock(), False
                continue
            except OSError as error:
                self.answers, has_ended = False, isinstance(error, ConnectionRefusedError)
            silence = clock() - heard
            if silence > (_SECONDS_IF_REFUSED if has_ended else _SECONDS_IF_SILENT):
                what = "has ended" if has_ended else f"has not answered for {silence:.0f} s"
                self._stop(ClusterError(f"The Ray head at {self._address} {what}."))
                return
            if silence > _SECONDS_BEFORE_WARNING and not has_warned:
                log.warning("The Ray head at %s does not answer. It is down, or the link to it is.", self._address)
                has_warned = True

    def _stop(self, error: ClusterError) -> None:
        self._error = error
        if not self._is_over.wait(_SECONDS_TO_STOP):
            # The driver is blocked inside Ray, which is about to end the process anyway.
            log.error("Error: %s", error)
            os._exit(1)
