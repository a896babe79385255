"""This is the one module that uses private parts of Ray, each for want of a public way."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ray._private import ray_constants, services, worker
from ray._private.authentication_test_utils import reset_auth_token_state
from ray._private.node import Node


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _nothing(*arguments: Any, **options: Any) -> None:
    pass


def without_api_server() -> contextlib.AbstractContextManager[None]:
    """Keep Ray from starting its API server, which asks cloud metadata addresses who hosts it whatever the settings."""
    return _replaced(Node, "start_api_server", _nothing)


def leaving_processes() -> contextlib.AbstractContextManager[None]:
    """Make `ray.shutdown` only disconnect, as the watchdog ends an embedded Ray seconds sooner."""
    return _replaced(Node, "kill_all_processes", _nothing)


def printing_to(write: Callable[[str, bool], None]) -> contextlib.AbstractContextManager[None]:
    """Divert each line that Ray would print among the results, with whether it comes from the autoscaler."""

    def divert(message: dict[str, Any], ignore_prefix: bool) -> None:
        is_autoscalers = message.get("pid") == "autoscaler"
        for line in worker.filter_autoscaler_events(message["lines"]) if is_autoscalers else message["lines"]:
            write(line, is_autoscalers)

    return _replaced(worker, "print_to_stdstream", divert)


def read_settings_again() -> None:
    """Make Ray read its token, and whether to stay on loopback, from the environment. It keeps what it read first."""
    wanted = os.environ.get(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, str(sys.platform == "linux"))
    ray_constants.ENABLE_RAY_CLUSTER = wanted.lower() in ("1", "true")
    reset_auth_token_state()


def remembered_address() -> str:
    """Return the address that `auto` stands for, so that it can be tried before Ray waits minutes for it."""
    return str(services.get_ray_address_from_environment("auto", None))


def keep_actor(tune_controller: Any, resources: object) -> None:
    """Have Tune keep an idle actor with these resources. Left alone, it ends all but one whenever no trial waits."""
    tune_controller._actor_cache.increase_max(resources)


def release_actor(tune_controller: Any, resources: object) -> None:
    """Have Tune keep no actor with these resources, whatever trials it has counted for them."""
    tune_controller._actor_cache._max_num_objects[resources] = 0
