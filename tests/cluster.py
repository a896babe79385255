"""A Ray cluster of several nodes on loopback, in a process of its own so that Ray stays out of pytest's."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress
from unittest import mock


class LoopbackCluster:
    def __init__(self, process, environment):
        self._process, self.environment = process, environment
        self.address = self._ask("address")

    def _ask(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def add_node(self, **resources):
        """Returns its id."""
        return self._ask("add", resources)

    def remove_node(self, node_id):
        """Kills its processes without warning."""
        self._ask("remove", node_id)


@contextmanager
def loopback_cluster():
    """With a head that offers no CPU. `environment` is what a driver needs in order to join."""
    environment = {"RAY_AUTH_TOKEN": secrets.token_hex(16), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    quiet = {"RAY_USAGE_STATS_ENABLED": "0"}
    with subprocess.Popen([sys.executable, "-P", __file__], env=os.environ | environment | quiet, **pipes) as process:
        yield LoopbackCluster(process, environment)


def serve():
    import tempfile

    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    small = {"object_store_memory": 200_000_000}
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        os.environ["RAY_TMPDIR"] = folder
        with mock.patch.object(Node, "start_api_server"):  # it would ask cloud metadata addresses
            cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **small})
        nodes = {}
        try:
            for request, *arguments in map(json.loads, sys.stdin):
                answer = cluster.address
                if request == "add":
                    node = cluster.add_node(**arguments[0], **small)
                    nodes[answer := node.node_id] = node
                elif request == "remove":
                    cluster.remove_node(nodes.pop(arguments[0]), allow_graceful=False)
                print(json.dumps(answer), file=answers, flush=True)
        finally:
            import psutil

            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()


if __name__ == "__main__":
    serve()
