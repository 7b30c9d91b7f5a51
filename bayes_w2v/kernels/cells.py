"""One cell's log-probability and its gradient, written once for kernels and for tensors.

A count with the mean ``rate`` has the variance ``rate * (1 + spread * rate)``: negative binomial,
or Poisson where ``spread`` is ``None``. Up to a constant, its log-probability is
``count * log(rate) - cost``.
"""

from typing import NamedTuple

import numpy as np
from numba import extending
from torch import Tensor

from bayes_w2v.common.compiled import formula, kernel


@formula
def cost_and_gradient[T: (np.float32, Tensor)](
    count: T, rate: T, spread: T | None, weight: T | float
) -> tuple[T, T]:
    """The cost, and the log-probability's gradient in the log rate, of ``weight`` cells that have
    this rate and hold ``count`` in all."""
    residual = count - rate * weight
    if spread is None:
        return empty_cost(rate, spread) * weight, residual
    cost = empty_cost(rate, spread) * (count * spread + weight)
    return cost, residual / overdispersion(rate, spread)


@formula
def empty_cost[T: (np.float32, Tensor)](rate: T, spread: T | None) -> T:
    """Minus the log-probability of a count of zero."""
    if spread is None:
        return rate
    return _log1p(rate * spread) / spread


@formula
def overdispersion[T: (np.float32, Tensor)](rate: T, spread: T) -> T:
    """The variance over the mean."""
    return rate * spread + np.float32(1)  # type: ignore[operator]  # a plain 1 would make it float64


def cell_terms(counts: Tensor, log_rates: Tensor, spreads: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each cell's log-probability, less its constant, and the gradient of that in the log rate.

    The arguments broadcast together, and both results are differentiable. The rates must not
    overflow, so give large log rates in float64.

    >>> import torch
    >>> cell_terms(torch.tensor(3.0), torch.tensor(0.0), None)
    (tensor(-1.), tensor(2.))
    """
    cost, gradient = cost_and_gradient(counts, log_rates.exp(), spreads, 1.0)
    return counts * log_rates - cost, gradient


class Cells(NamedTuple):
    """A kernel's work space. ``counts`` are already multiplied by ``weights``.

    ``gradients`` hold the log rates, until ``to_gradients`` overwrites them.
    """

    gradients: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    spreads: np.ndarray


@kernel(reorder=True, inner=True)
def to_gradients(cells: Cells, start: int, stop: int, dispersed: bool) -> float:
    """Returns the log-likelihood: Poisson or, if ``dispersed``, negative binomial."""
    gradients, counts, weights, spreads = cells
    total = 0.0
    if dispersed:  # a loop for each family, so that both vectorize
        for k in range(np.uint64(start), np.uint64(stop)):
            log_rate, rate = gradients[k], quick_exp(gradients[k])
            cost, gradients[k] = cost_and_gradient(counts[k], rate, spreads[k], weights[k])
            total += np.float64(counts[k]) * np.float64(log_rate) - np.float64(cost)
        return total
    for k in range(np.uint64(start), np.uint64(stop)):
        log_rate, rate = gradients[k], quick_exp(gradients[k])
        cost, gradients[k] = cost_and_gradient(counts[k], rate, None, weights[k])
        total += np.float64(counts[k]) * np.float64(log_rate) - np.float64(cost)
    return total


@kernel(reorder=True, inner=True)
def quick_exp(x: np.float32) -> np.float32:
    """A call to exp would stop a loop from being vectorized. This takes a short series, times a
    power of two that is set by its bits, and is good to 3e-6."""
    x = min(max(x, np.float32(-48)), np.float32(32))
    power = np.rint(x * np.float32(1 / np.log(2)))
    rest, series = x - power * np.float32(np.log(2)), np.float32(1 / 120)
    for term in 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0:
        series = series * rest + np.float32(term)
    return series * np.int32((np.int32(power) + 127) << 23).view(np.float32)


@kernel(reorder=True, inner=True)
def quick_log1p(x: np.float32) -> np.float32:
    """Likewise for log1p: take out a power of two, and sum the series of atanh for the rest."""
    power = np.int32((np.float32(x + np.float32(1)).view(np.int32) - 0x3F3504F3) >> 23)
    scale = np.int32((127 + power) << 23).view(np.float32)
    rest = x if power == 0 else x + np.float32(1) - scale
    ratio = rest / (rest + np.float32(2) * scale)
    square = ratio * ratio
    series = np.float32(2 / 5) + square * np.float32(2 / 7)
    series = np.float32(2) + square * (np.float32(2 / 3) + square * series)
    return np.float32(power) * np.float32(np.log(2)) + ratio * series


def _log1p[T: (np.float32, Tensor)](x: T) -> T:
    return x.log1p() if isinstance(x, Tensor) else np.log1p(x)


extending.overload(_log1p, strict=False, jit_options={"forceinline": True})(
    lambda x: lambda x: quick_log1p(x)
)
