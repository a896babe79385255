"""Compute the confidence interval of a measured share."""


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for a share of `count` trials."""
    from scipy.stats import binomtest  # it takes half a second to import

    low, high = binomtest(round(share * count), count).proportion_ci(method="wilson")
    return float(low), float(high)
