"""The one routine that turns a statistic's draws into an estimate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import log_expit, stdtr, stdtrit

from bayes_w2v.common.checks import check_share
from bayes_w2v.common.display import Table

type Numbers = float | np.ndarray
type Bounds = tuple[float, float] | None

_FEWEST_DRAWS_FOR_QUANTILES = 100  # with fewer, under five lie beyond each end of a 90% interval


@dataclass(frozen=True, eq=False)
class Estimate:
    """A statistic with its uncertainty. The fields are numbers, or arrays of one shape.

    ``float(estimate)`` is its value. For a fit without intervals, ``sd``, ``low``, ``high`` and
    ``p_positive`` are NaN.

    Attributes:
        value: The statistic at the fitted vectors.
        sd: Its standard error.
        low: The lower end of its interval.
        high: The upper end.
        level: The probability that an interval covers.
        p_positive: The probability that the statistic is above zero.
        signed: Whether the sign is the question, so that ``p_positive`` is shown.
        prior_only: Whether one of its words is absent from the data or the slice, so that the
            answer rests on the prior.

    >>> Estimate(value=0.5, sd=0.06, low=0.4, high=0.6, level=0.9)
    0.5 (90% interval 0.4 to 0.6)
    """

    value: Numbers
    sd: Numbers
    low: Numbers
    high: Numbers
    level: float
    p_positive: Numbers = np.nan
    signed: bool = False
    prior_only: bool | np.ndarray = False

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        value, low, high = (
            np.array2string(np.asarray(x), formatter={"float": "{:.3g}".format}, threshold=8)
            for x in (self.value, self.low, self.high)
        )
        note = "; rests on the prior alone" if np.any(self.prior_only) else ""
        if np.isnan(self.sd).all():
            return f"{value} (no interval{note})"
        sign = ""
        if self.signed and not np.ndim(self.value):
            chance = f"{self.p_positive:.3f}"
            sign = {"1.000": "over 0.999", "0.000": "under 0.001"}.get(chance, chance)
            sign = f"; positive with probability {sign}"
        return f"{value} ({self.level * 100:g}% interval {low} to {high}{sign}{note})"

    def to_frame(self) -> Table:
        """Convert the estimate to a table.

        Returns:
            A table with a row for each number, and the columns ``value``, ``sd``, ``low`` and
            ``high``. It also has ``p_positive`` and ``prior_only`` where they apply.

        >>> list(post.similarity("cat", ["dog", "rice"]).to_frame())
        ['value', 'sd', 'low', 'high']
        """
        columns = {"value": self.value, "sd": self.sd, "low": self.low, "high": self.high}
        columns |= {"p_positive": self.p_positive} if self.signed else {}

        def rows(column: ArrayLike) -> np.ndarray:
            return np.broadcast_to(column, np.shape(self.value)).ravel()

        return flagged(Table({k: rows(v) for k, v in columns.items()}), rows(self.prior_only))

    def _repr_html_(self) -> str | None:
        return self.to_frame()._repr_html_() if np.ndim(self.value) else None


def quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """``np.quantile`` along the first axis, by a vectorized sort, which is three times as fast."""
    ordered, at = np.moveaxis(values, 0, -1).copy(), shares * (len(values) - 1)
    ordered.sort()
    below, above = ordered[..., np.floor(at).astype(int)], ordered[..., np.ceil(at).astype(int)]
    found = np.where(np.isnan(ordered[..., -1:]), np.nan, below + (above - below) * (at % 1))
    return np.moveaxis(found, -1, 0)


@cache
def normal_quantiles(count: int) -> tuple[float, ...]:
    """Rising, and evenly spread in probability."""
    return tuple(NormalDist().inv_cdf((k + 0.5) / count) for k in range(count))


def about_median(values: np.ndarray) -> np.ndarray:
    return values - quantiles(values, np.array([0.5]))


@dataclass(frozen=True, eq=False)
class Draws:
    """A statistic's plug-in ``center`` (n,) and ``deviations`` (draws, n), on an unbounded scale.

    Noise biases most statistics: it shrinks cosines toward zero and inflates distances. Moving the
    draws' median onto the plug-in value keeps their spread, puts the estimate inside its interval,
    and makes it comparable with a MAP fit's.
    """

    center: np.ndarray
    deviations: np.ndarray | None
    bounds: Bounds
    log: bool = False  # report the log of a probability

    @classmethod
    def of(
        cls,
        value: ArrayLike,
        raw: ArrayLike | None,
        bounds: Bounds = None,
        deviations: Callable[[np.ndarray], np.ndarray] = about_median,
    ) -> Draws:
        """From a ``value`` and its ``raw`` draws, if any, on the statistic's own scale."""
        if raw is None or not len(draws := unbounded(raw, bounds)):
            return cls(unbounded(value, bounds), None, bounds)
        return cls(unbounded(value, bounds), deviations(draws), bounds)

    @property
    def value(self) -> np.ndarray:
        return self._bounded(self.center)

    @property
    def recentered(self) -> np.ndarray:
        return self._bounded(self.center + self.deviations)

    def summary(self, level: float) -> np.ndarray:
        """Value, sd, low, high and the probability of a positive value, as (5, n)."""
        tails = interval_tails(level)
        if self.deviations is None:
            return np.stack([self.value, *np.full((4, *self.center.shape), np.nan)])
        count, draws = len(self.deviations), self.recentered
        sd = draws.std(axis=0, ddof=1)
        if count >= _FEWEST_DRAWS_FOR_QUANTILES:
            reach = quantiles(self.deviations, tails)
            positive = (draws > 0).mean(axis=0)
        else:  # as from a bootstrap: too few to show their own tails
            reach = np.multiply.outer(stdtrit(count - 1, tails), self.deviations.std(0, ddof=1))
            positive = stdtr(count - 1, self.value / np.maximum(sd, 1e-30))
        low, high = self._bounded(self.center + reach)
        return np.stack([self.value, sd, low, high, positive])

    def _bounded(self, values: np.ndarray) -> np.ndarray:
        if self.log:
            return log_expit(values)
        if self.bounds is None:
            return values
        low, high = self.bounds
        return low + (high - low) / (1 + np.exp(-values.clip(-700)))


def as_estimate(
    blocks: Iterable[Draws],
    shape: tuple[int, ...],
    level: float,
    prior_only: ArrayLike,
    *,
    signed: bool = False,
) -> Estimate:
    """From the draws of a flattened statistic, of which only one block is held at a time."""
    summary = np.hstack([np.zeros((5, 0)), *(block.summary(level) for block in blocks)])
    value, sd, low, high, positive = summary.reshape(5, *shape) if shape else summary[:, 0].tolist()
    flags = np.asarray(prior_only) if np.ndim(prior_only) else bool(prior_only)
    return Estimate(value, sd, low, high, level, positive, signed, flags)


def interval_columns(name: str, found: Estimate, scale: Numbers = 1.0) -> dict[str, Numbers]:
    return {name: found.value * scale, "low": found.low * scale, "high": found.high * scale}


def interval_tails(level: float) -> np.ndarray:
    """The probabilities below the two ends of a central interval."""
    return 0.5 + check_share("level", level) * np.array([-0.5, 0.5])


def flagged(table: Table, prior_only: ArrayLike) -> Table:
    """``table`` with the column ``prior_only``, if that holds for any of its rows."""
    return table.assign(prior_only=prior_only) if np.any(prior_only) else table


def unbounded(values: ArrayLike, bounds: Bounds) -> np.ndarray:
    values = np.asarray(values, np.float64)
    if bounds is None:
        return values
    low, high = bounds
    shares = np.clip((values - low) / (high - low), 1e-9, 1 - 1e-9)
    return np.log(shares / (1 - shares))
