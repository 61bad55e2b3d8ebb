"""Random numbers that depend on a key and a row, and not on which rows are drawn together."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hubbub.actors.arrays.columns import Array
from hubbub.actors.hosting.state import seed_of
from hubbub.errors import BadInput

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_MIXING = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
# A draw has 53 bits, so below this span no whole number is noticeably favoured.
_WIDEST = 2**40


class RowRandom:
    """Each method gives one number for each row, and takes a number or a column as an argument.

    A row's number depends on the key, the row's index and how many draws came before. This is
    SplitMix64, and not one of NumPy's generators, whose streams may change between its versions.
    """

    def __init__(self, key: tuple[Any, ...], index: Array) -> None:
        self._key, self._index, self._draws = key, index, 0

    def random(self) -> Array:
        """Evenly spread between 0 and 1, and never either."""
        bits = self._index.astype(np.uint64)
        bits *= _GAMMA
        bits += np.uint64(seed_of(*self._key, self._draws))
        self._draws += 1
        for shift, factor in _MIXING:
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(factor)
        bits ^= bits >> np.uint64(31)
        bits >>= np.uint64(11)
        bits |= np.uint64(1)
        return bits.view(np.int64) * 2.0**-53

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> Array:
        return np.asarray(np.add(low, self.random() * np.subtract(high, low)))

    def integers(self, low: ArrayLike, high: ArrayLike | None = None) -> Array:
        """From `low` to just below `high`, or from 0 to just below `low`."""
        low, high = (0, low) if high is None else (low, high)
        span = np.subtract(high, low)
        if span.dtype.kind not in "iu" or not np.all((span > 0) & (span <= _WIDEST)):
            raise BadInput(
                "rng.integers was given a range that is empty, too wide or not of whole numbers.",
                f"Give whole numbers with `high` from 1 to {_WIDEST:,} above `low`.",
            )
        return np.asarray(np.add(low, (self.random() * span).astype(np.int64)))

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Array:
        from scipy.special import ndtri

        return np.asarray(np.add(loc, np.multiply(scale, ndtri(self.random()))))

    def exponential(self, scale: ArrayLike = 1.0) -> Array:
        from scipy.special import xlogy  # NumPy's own logarithm differs between processors.

        return np.asarray(np.multiply(scale, xlogy(-1.0, self.random())))

    def choice(self, options: ArrayLike, p: ArrayLike | None = None) -> Array:
        """One of `options`. `p` has a weight for each option, or such a list for each row."""
        listed = np.asarray(options)
        listed = np.arange(listed.item()) if listed.ndim == 0 else listed
        if p is None:
            return np.asarray(listed[self.integers(len(listed))])
        weights = np.asarray(p, float)
        bounds = np.cumsum(weights, axis=-1)
        fits = weights.shape in ((len(listed),), (len(self._index), len(listed)))
        if not (fits and np.all(weights >= 0) and np.all(bounds[..., -1] > 0)):
            raise BadInput(
                f"rng.choice cannot use these weights, whose shape is {weights.shape}.",
                "Give a weight of 0 or more for each option, and not all 0.",
            )
        drawn = self.random() * bounds[..., -1]
        return np.asarray(listed[(drawn[:, None] >= bounds[..., :-1]).sum(axis=1)])
