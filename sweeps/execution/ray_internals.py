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


def printing_to(write: Callable[[str], None]) -> contextlib.AbstractContextManager[None]:
    """Divert the messages, such as that of a dead worker, which Ray prints even with `log_to_driver` off."""
    return _replaced(worker, "print_to_stdstream", lambda message, ignore_prefix: write(" ".join(message["lines"])))


def read_settings_again() -> None:
    """Make Ray read its token, and whether to stay on loopback, from the environment. It keeps what it read first."""
    wanted = os.environ.get(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, str(sys.platform == "linux"))
    ray_constants.ENABLE_RAY_CLUSTER = wanted.lower() in ("1", "true")
    reset_auth_token_state()


def remembered_address() -> str:
    """Return the address that `auto` stands for, so that it can be tried before Ray waits minutes for it."""
    return str(services.get_ray_address_from_environment("auto", None))


def keep_idle_actors(tune_controller: Any, resources: object, change: int) -> None:
    """Change how many idle actors Tune keeps. Left alone, it ends all but one between the rounds of a search."""
    tune_controller._actor_cache.increase_max(resources, change)
