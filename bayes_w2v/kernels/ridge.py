"""Ridge regression of many outcomes on one sparse design, by coordinate descent."""

import numpy as np
from scipy import sparse

from bayes_w2v.common.compiled import kernel, run_ranges

# Each outcome is a regression of its own, and a thread takes this many. With a width that is fixed,
# the loops are compiled to a few vector operations.
_STRIPE = 56
_ENTRIES_WORTH_THREADS = 10_000  # of the design; fewer take less time than waking a thread


def descend_(
    coefficients: np.ndarray,
    residuals: np.ndarray,
    predictors: sparse.csr_array,
    ridge: np.ndarray,
    sweeps: int,
) -> None:
    """Set each row of ``coefficients`` in turn to its best value, given the others.

    Args:
        coefficients: (predictors, outcomes), changed in place.
        residuals: (observations, outcomes), at those coefficients.
        predictors: The transposed design, (predictors, observations).
        ridge: The penalty on each predictor's squared coefficients.
        sweeps: How many times to go through the predictors.
    """
    design = predictors.indptr, predictors.indices, predictors.data

    def solve(start: int, stop: int) -> None:
        for first in range(start * _STRIPE, stop * _STRIPE, _STRIPE):
            own = residuals[:, first : first + _STRIPE]
            stripe = np.zeros((len(own), _STRIPE), np.float32)
            stripe[:, : own.shape[1]] = own
            for _ in range(sweeps):
                _sweep(design, ridge, coefficients, first, stripe)

    stripes = -(-residuals.shape[1] // _STRIPE)
    run_ranges(solve, stripes, inline=predictors.nnz < _ENTRIES_WORTH_THREADS)


@kernel(reorder=True)
def _sweep(
    design: tuple[np.ndarray, np.ndarray, np.ndarray],
    ridge: np.ndarray,
    coefficients: np.ndarray,
    first: int,
    residuals: np.ndarray,
) -> None:
    """Over the stripe of outcomes from ``first`` on, whose ``residuals`` it keeps up to date."""
    (starts, rows, weights), move = design, np.zeros(_STRIPE, np.float32)
    for predictor in range(len(coefficients)):
        own, curvature = coefficients[predictor, first : first + _STRIPE], ridge[predictor]
        entries = range(np.uint64(starts[predictor]), np.uint64(starts[predictor + 1]))
        for k in range(len(own)):
            move[k] = -ridge[predictor] * own[k]
        for at in entries:
            row, weight = np.uint64(rows[at]), weights[at]
            curvature += weight * weight
            for k in range(_STRIPE):
                move[k] += weight * residuals[row, k]
        for k in range(len(own)):
            move[k] /= curvature
            own[k] += move[k]
        for at in entries:
            row, weight = np.uint64(rows[at]), weights[at]
            for k in range(_STRIPE):
                residuals[row, k] -= weight * move[k]
