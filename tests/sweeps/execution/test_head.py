import socket
import time

import pytest

from sweeps.execution import head
from sweeps.execution.errors import ClusterError


@pytest.mark.parametrize(("is_listening", "message"), [(False, "has ended"), (True, "has not answered for")])
def test_a_head_that_is_gone_or_frozen_stops_the_study_with_how_to_resume(monkeypatch, is_listening, message):
    monkeypatch.setattr(head, "_SECONDS_BETWEEN_CHECKS", 0.02)
    monkeypatch.setattr(head, "_SECONDS_IF_SILENT" if is_listening else "_SECONDS_IF_REFUSED", 0.1)
    with socket.socket() as server, head.HeadWatch() as watch:
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        watch.watch(f"127.0.0.1:{server.getsockname()[1]}")
        with pytest.raises(ClusterError, match=f"The Ray head at 127.0.0.1:.* {message}.*The same call resumes"):
            for _ in range(1000):
                watch.check()
                time.sleep(0.02)
