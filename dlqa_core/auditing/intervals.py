"""How sure a share is."""

import math

_Z_95 = 1.959964


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """At 95%."""
    centre = share + _Z_95**2 / (2 * count)
    margin = _Z_95 * math.sqrt(share * (1 - share) / count + _Z_95**2 / (4 * count**2))
    low, high = ((centre + sign * margin) / (1 + _Z_95**2 / count) for sign in (-1, 1))
    return low if share > 0 else 0.0, high if share < 1 else 1.0
