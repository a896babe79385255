"""Identities and random seeds are derived from what a thing is, and never from when it runs."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """Return a 96-bit hash of JSON-like values. The order of a mapping's keys does not matter."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def random_stream(*parts: object) -> np.random.Generator:
    """Return a NumPy generator that is seeded by `parts`, so that different parts give independent streams."""
    return np.random.default_rng(int(digest(*parts), 16))


def torch_seed(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)
