"""Means and paired differences, with 95% intervals."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

_TAIL = 0.025
# Within this many of none or all, Wilson's interval can cover as little as 84% of the time.
_RARE = 3


class MeanEstimate(NamedTuple):
    """What cannot be known from so few values is None."""

    mean: float | None
    low: float | None
    high: float | None
    n: int
    method: str


def of_mean(values: Sequence[float], tail: float = _TAIL) -> MeanEstimate:
    """Student's t."""
    n = len(values)
    if n == 0 or not all(map(math.isfinite, values)):
        return MeanEstimate(None, None, None, n, "t")
    constant = min(values) == max(values)
    try:
        mean = float(values[0]) if constant else math.fsum(values) / n
    except OverflowError:
        return MeanEstimate(None, None, None, n, "t")
    if n == 1:
        return MeanEstimate(mean, None, None, n, "t")
    spread = math.hypot(*(value - mean for value in values)) / math.sqrt(n * (n - 1))
    half = spread and _t(n - 1, tail) * spread
    if not math.isfinite(abs(mean) + half):
        return MeanEstimate(mean, None, None, n, "t")
    return MeanEstimate(mean, mean - half, mean + half, n, "t")


def of_share(values: Sequence[float]) -> MeanEstimate:
    """Wilson's interval for zeros and ones, with an exact bound on the side of a rare value."""
    n, ones = len(values), round(sum(values))
    if n == 0:
        return MeanEstimate(None, None, None, 0, "wilson")
    return MeanEstimate(ones / n, _lowest(ones, n), 1 - _lowest(n - ones, n), n, "wilson")


def of_difference(
    pairs: Sequence[tuple[float, float]], *, shares: bool, tail: float = _TAIL
) -> MeanEstimate:
    """The second of each pair less the first: paired t, or Bonett and Price's for shares."""
    changes = [after - before for before, after in pairs]
    if not shares:
        return of_mean(changes, tail)
    if not (n := len(changes)):
        return MeanEstimate(None, None, None, 0, "bonett-price")
    up, down = ((changes.count(change) + 1) / (n + 2) for change in (1, -1))
    half = _t(math.inf, tail) * math.sqrt((up + down - (up - down) ** 2) / (n + 2))
    low, high = max(-1.0, up - down - half), min(1.0, up - down + half)
    return MeanEstimate(sum(changes) / n, low, high, n, "bonett-price")


def compared(
    pairs: Sequence[tuple[float, float]], *, shares: bool, comparisons: int
) -> dict[str, Any]:
    """A difference with Bonferroni's interval too, which holds for all the comparisons at once."""
    plain = of_difference(pairs, shares=shares)
    wide = of_difference(pairs, shares=shares, tail=_TAIL / comparisons)
    adjusted = {"adjusted_low": wide.low, "adjusted_high": wide.high, "comparisons": comparisons}
    return plain._asdict() | adjusted


def _lowest(ones: int, n: int) -> float:
    if ones == 0:
        return 0.0
    z = _t(math.inf)
    wilson = (ones + z * z / 2 - z * math.sqrt(ones * (n - ones) / n + z * z / 4)) / (n + z * z)
    if ones > _RARE:
        return wilson
    from scipy.special import betaincinv

    return min(wilson, float(betaincinv(ones, n - ones + 1, 2 * _TAIL)))


@cache
def _t(freedom: float, tail: float = _TAIL) -> float:
    # scipy.stats takes four times as long to import.
    from scipy.special import ndtri, stdtrit

    return float(ndtri(1 - tail) if freedom == math.inf else stdtrit(freedom, 1 - tail))
