"""The private parts of Ray that `sweeps/execution/ray_internals.py` uses are still what it takes them for."""

import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]

# In a process of its own, so that Ray stays out of pytest's.
CHECKS = """
import os
from inspect import getsource as source
from types import SimpleNamespace
from ray._private import services, worker
from ray._private.node import Node
from ray.tune.execution.tune_controller import TuneController
from ray.tune.utils.object_cache import _ObjectCache
from sweeps.execution import ray_internals

def keeps_and_releases():
    controller = SimpleNamespace(_actor_cache=_ObjectCache(may_keep_one=False))
    ray_internals.keep_actor(controller, "resources")
    is_kept = controller._actor_cache.cache_object("resources", "actor")
    ray_internals.release_actor(controller, "resources")
    is_released = list(controller._actor_cache.flush_cached_objects()) == ["actor"]
    return is_kept and is_released and "self._actor_cache = _ObjectCache" in source(TuneController)

def reads_again():
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray_internals.read_settings_again()
    return services.get_node_ip_address() in ("127.0.0.1", "::1")

def remembers():
    os.environ["RAY_ADDRESS"] = "127.0.0.1:1"
    return ray_internals.remembered_address() == "127.0.0.1:1"

for name, check in {
    "without_api_server": lambda: "self.start_api_server(" in source(Node.start_head_processes),
    "leaving_processes": lambda: "_global_node.kill_all_processes(" in source(worker.shutdown),
    "printing_to": lambda: "print_to_stdstream" in source(worker.connect) and worker.filter_autoscaler_events,
    "read_settings_again": reads_again,
    "remembered_address": remembers,
    "keep_actor and release_actor": keeps_and_releases,
}.items():
    try:
        assert check()
    except Exception as error:
        print(f"Ray has changed what {name} relies on: {error!r}")
"""


def test_ray_has_not_changed_them():
    result = subprocess.run([sys.executable, "-c", CHECKS], capture_output=True, text=True)
    assert (result.stdout, result.returncode) == ("", 0), result.stderr


def test_no_other_source_file_imports_a_private_part_of_ray_and_none_imports_unittest():
    importers = set()
    for path in (
        path for package in ("dlqa", "dlqa_core", "sweeps", "analysis") for path in (ROOT / package).rglob("*.py")
    ):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{each.name}".lstrip(".") for each in node.names]
                if any(name.startswith("unittest") or (name.startswith("ray.") and "._" in name) for name in names):
                    importers.add((path.name, names[0].split(".")[0]))
    assert importers == {("ray_internals.py", "ray")}
