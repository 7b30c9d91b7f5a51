"""Adam as one fused pass per table."""

from collections.abc import Iterable

import numpy as np
from pyro.optim import PyroOptim
from torch import Tensor

from bayes_w2v.common.compiled import kernel, run_ranges

_NUMBERS_WORTH_THREADS = 200_000  # fewer take less time than waking a thread


class FusedAdam(PyroOptim):
    """Adam for ``SVI``. The caller sets ``rate`` before each step.

    Unlike torch's optimizers it does not import torch's compiler, which takes longer than a small
    fit. A table in ``by_row`` has one second moment for each row, which saves a copy of it.
    """

    def __init__(self, step_factors: dict[Tensor, float] | None = None) -> None:
        self.rate, self.step_factors = 0.0, step_factors or {}
        self._betas = 0.9, 0.99
        self.by_row: set[Tensor] = set()
        self.state: dict[Tensor, tuple[np.ndarray, np.ndarray, int]] = {}

    def remember(self, steps: float, batches: float = 1) -> None:
        """Average gradients over about this many steps. Few suit a few dozen large steps.

        Their size is averaged over all ``batches``, since a rare word is in few of them.
        """
        self._betas = 1 - 1 / steps, 1 - 0.8 / max(steps, batches)

    def forget(self) -> None:
        self.state.clear()

    def __call__(self, params: Iterable[Tensor], *args: object, **kwargs: object) -> None:
        for param in params:
            if param.grad is None:
                continue
            is_by_row = param in self.by_row
            shape = (len(param), -1) if is_by_row else (-1,)
            values, gradient = param.detach().view(shape).numpy(), param.grad.reshape(shape).numpy()
            if param not in self.state:
                self.state[param] = np.zeros_like(values), np.zeros(len(values), values.dtype), 0
            mean, square, steps = self.state[param]
            self.state[param] = mean, square, steps + 1
            first, second = self._betas
            rate = self.rate * (1 - second ** (steps + 1)) ** 0.5 / (1 - first ** (steps + 1))
            rate *= self.step_factors.get(param, 1)
            run_ranges(
                _update_rows if is_by_row else _update, len(values), values, gradient, mean, square,
                *np.array([rate, 1 - first, 1 - second], values.dtype),
                inline=values.size < _NUMBERS_WORTH_THREADS,
            )  # fmt: skip
            param.grad = None  # or SVI would allocate a table of zeros to add the next one to


@kernel()
def _update(
    start: int,
    stop: int,
    values: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rate: float,
    mean_rate: float,
    square_rate: float,
) -> None:
    for k in range(np.uint64(start), np.uint64(stop)):
        mean[k] += mean_rate * (gradient[k] - mean[k])
        square[k] += square_rate * (gradient[k] * gradient[k] + np.float32(1e-12) - square[k])
        values[k] -= rate * mean[k] / np.sqrt(square[k])


@kernel(reorder=True)
def _update_rows(
    start: int,
    stop: int,
    values: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rate: float,
    mean_rate: float,
    square_rate: float,
) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        total, width = np.float32(0), np.uint64(values.shape[1])
        for k in range(width):
            total += gradient[row, k] * gradient[row, k]
        square[row] += square_rate * (total / width + 1e-12 - square[row])
        step = rate / np.sqrt(square[row])
        for k in range(width):
            mean[row, k] += mean_rate * (gradient[row, k] - mean[row, k])
            values[row, k] -= step * mean[row, k]
