"""Products of a count matrix with a table, for the start and for held-out pairs."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from bayes_w2v.common import simd
from bayes_w2v.common.compiled import kernel, run_ranges
from bayes_w2v.common.simd import AHEAD, Width, width_token
from bayes_w2v.kernels.cells import overdispersion, quick_exp, quick_log1p
from bayes_w2v.kernels.spare_tables import empty_table
from bayes_w2v.kernels.sweeps.matrix import PAGE, Rows
from bayes_w2v.kernels.sweeps.packing import Source, load_row, packed

type Factors = tuple[np.ndarray, np.ndarray]  # one for each row, and one for each column

_CELLS_WORTH_THREADS = 20_000  # fewer do not repay the hand-over


def multiply(matrix: Rows, table: Tensor, softening: Factors | None = None) -> Tensor:
    """``matrix @ table``. With ``softening``, a count ``n`` becomes ``log1p(n * its factors)``,
    and less if ``n < 1``, since a pair of low weight is weak evidence."""
    vectors = table.float().contiguous().numpy()
    others = packed((vectors, np.zeros(len(vectors), np.float32), np.zeros_like(vectors[0])))
    result = empty_table((len(matrix.bounds), vectors.shape[1]))
    factors = tuple(side.astype(np.float32) for side in softening or np.zeros((2, 0)))
    _each_row(_multiply, matrix, factors, others, result.numpy(), width_token(others))
    return result


def damped(matrix: Rows, own: Source, other: Source, spreads: Factors) -> Rows:
    """Each count over its cell's overdispersion: the count's term in the gradient."""
    others, result = packed(other), matrix._replace(values=np.empty_like(matrix.values))
    factors = tuple(side.astype(np.float32) for side in spreads)
    _each_row(_damp, matrix, own, factors, others, result.values, width_token(others))
    return result


def _each_row(function: Callable[..., None], matrix: Rows, *args: object) -> None:
    inline = len(matrix.values) < _CELLS_WORTH_THREADS
    run_ranges(function, len(matrix.bounds), matrix, *args, inline=inline, costs=matrix.sizes)


@kernel(inner=True)
def _list_columns(matrix: Rows, row: int, columns: np.ndarray) -> slice:
    """Returns where their counts are."""
    bounds, first = matrix.bounds, matrix.bounds[row, 0]
    for page in range(bounds.shape[1] - 1):
        for cell in range(np.uint64(bounds[row, page]), np.uint64(bounds[row, page + 1])):
            columns[cell - np.uint64(first)] = page * PAGE + matrix.columns[cell]
    return slice(first, bounds[row, -1])


@kernel(reorder=True)
def _multiply(
    start: int, stop: int, matrix: Rows, factors: Factors, others: np.ndarray, result: np.ndarray,
    width: Width,
) -> None:  # fmt: skip
    columns, soft = np.zeros(len(others) + AHEAD, np.uint32), np.empty(len(others), np.float32)
    total = np.empty((1, others.shape[1]), np.float32)
    for row in range(start, stop):
        counts = matrix.values[_list_columns(matrix, row, columns)]
        count = len(counts)
        if len(factors[0]):
            for k in range(np.uint64(count)):
                soft[k] = factors[1][columns[k]]
            factor = factors[0][row]
            for k in range(np.uint64(count)):
                soft[k] = quick_log1p(counts[k] * factor * soft[k]) * min(counts[k], np.float32(1))
            counts = soft
        total.fill(0)
        simd.add_rows((total, 0), (others, columns, 0, count), counts, width)
        for k in range(np.uint64(result.shape[1])):
            result[np.uint64(row), k] = total[0, k]


@kernel(reorder=True)
def _damp(
    start: int, stop: int, matrix: Rows, own: Source, spreads: Factors, others: np.ndarray,
    result: np.ndarray, width: Width,
) -> None:  # fmt: skip
    columns = np.zeros(len(others) + AHEAD, np.uint32)
    vector = np.zeros((1, others.shape[1]), np.float32)
    for row in range(start, stop):
        cells = _list_columns(matrix, row, columns)
        counts, found = matrix.values[cells], result[cells]
        load_row(vector, 0, own, row)
        simd.row_dots((vector, 0), (others, columns, 0, len(counts)), found, width)
        for k in range(np.uint64(len(counts))):
            spread = spreads[0][row] * spreads[1][columns[k]]
            found[k] = counts[k] / overdispersion(quick_exp(found[k]), spread)
