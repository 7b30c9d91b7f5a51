"""Count the pairs in windows, a row of the matrix at a time, on every core."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from bayes_w2v.common.compiled import kernel, thread_map
from bayes_w2v.common.simd import prefetch
from bayes_w2v.data.text.text import Tokens

_TOKENS_PER_TASK = 60_000  # enough to repay the hand-over, and few enough to balance the threads
_PREFETCH_DISTANCE = 8  # occurrences: about one trip to memory ahead


class _Job(NamedTuple):
    """Word ``w`` stands in ``stream`` at ``positions[first_position[w]:first_position[w + 1]]``,
    and takes up ``widths[w]`` of a ``window``. A weight falls over the last ``fade`` of that."""

    stream: np.ndarray
    positions: np.ndarray
    first_position: np.ndarray
    widths: np.ndarray
    window: float
    fade: float
    steps: np.ndarray
    wanted: np.ndarray
    row_sizes: np.ndarray


def count_pairs(
    tokens: Tokens,
    keep: np.ndarray,
    window: int,
    weighted: bool,
    steps: list[int],
    only: np.ndarray | None = None,
) -> Iterator[sparse.csr_array]:
    """Weighted pair counts in the directions ``steps``, in runs of rows that ``only`` masks.

    A pair weighs ``keep[w] * keep[c] * reach``. The reach falls with the gap, which sums ``keep``
    over the tokens between the two: subsampling, which draws far tokens closer, in expectation.
    """
    n_words = len(keep)
    stream = tokens.text.stream(tokens.lookup, n_words)
    positions = np.zeros(len(stream), np.uint32 if len(stream) < 2**32 else np.uint64)
    first_position = np.zeros(n_words + 2, np.int64)
    _index_tokens(stream, positions, first_position)

    # The separator between documents is as wide as the window, so no pair crosses it.
    widths, fade = np.append(keep, window), float(window if weighted else 1)
    most_contexts = len(steps) * np.ceil(window / keep.min() + 1)
    row_bounds = np.minimum(np.diff(first_position[:-1]) * most_contexts, n_words).astype(np.int64)
    row_sizes = np.zeros(n_words, np.int64)
    wanted = np.ones(n_words, bool) if only is None else only
    index = stream, positions, first_position
    job = _Job(*index, widths, float(window), fade, np.array(steps), wanted, row_sizes)

    def count_rows(rows: tuple[int, int]) -> sparse.csr_array:
        bound = row_bounds[slice(*rows)].sum()
        columns, weights = np.empty(bound, np.int32), np.empty(bound)
        size = _count_rows(*rows, job, columns, weights)
        indptr = np.cumulative_sum(row_sizes[slice(*rows)], dtype=np.int32, include_initial=True)
        return sparse.csr_array(
            (weights[:size], columns[:size], indptr), (len(indptr) - 1, n_words)
        )

    work = np.cumsum(np.diff(first_position[:-1]) + row_bounds // 16) // _TOKENS_PER_TASK
    edges = np.unique([0, *np.flatnonzero(np.diff(work)) + 1, n_words]).tolist()
    return thread_map(count_rows, pairwise(edges))


def stacked(blocks: Iterable[sparse.csr_array]) -> sparse.csr_array:
    """Runs of rows as one matrix, which grows in place and so is never held twice."""
    indices, data, sizes = np.empty(0, np.int32), np.empty(0), []
    for block in blocks:
        sizes.append(np.diff(block.indptr))
        for whole, added in (indices, block.indices), (data, block.data):
            whole.resize(len(whole) + len(added), refcheck=False)
            whole[len(whole) - len(added) :] = added
    # With 64-bit row pointers, SciPy would copy the indices to 64 bits too.
    narrowest = sparse.get_index_dtype(maxval=len(data))
    indptr = np.cumulative_sum(np.concatenate(sizes), dtype=narrowest, include_initial=True)
    matrix = sparse.csr_array((data, indices, indptr), (len(indptr) - 1, block.shape[1]))
    matrix.has_canonical_format = True
    return matrix


def only_rows(matrix: sparse.csr_array, rows: np.ndarray | None) -> sparse.csr_array:
    """With the rows outside this mask left empty."""
    if rows is None:
        return matrix
    kept, sizes = matrix[rows], np.diff(matrix.indptr) * rows
    indptr = np.cumulative_sum(sizes, dtype=sizes.dtype, include_initial=True)
    return sparse.csr_array((kept.data, kept.indices, indptr), matrix.shape)


@kernel()
def _index_tokens(stream: np.ndarray, positions: np.ndarray, first_position: np.ndarray) -> None:
    """List each word's positions."""
    for word in stream:
        first_position[word] += 1
    for word in range(1, len(first_position)):
        first_position[word] += first_position[word - 1]
    for at in range(len(stream) - 1, -1, -1):
        first_position[stream[at]] -= 1
        positions[first_position[stream[at]]] = at


@kernel()
def _count_rows(start: int, stop: int, job: _Job, columns: np.ndarray, weights: np.ndarray) -> int:
    stream, positions, first_position, widths, window, fade, steps, wanted, row_sizes = job
    n_words = len(row_sizes)
    reach = np.zeros(n_words + 1)
    touched = np.zeros(n_words // 64 + 1, np.uint64)  # a bitmap yields the columns in order
    one = np.uint64(1)
    size = 0
    for word in range(start, stop):
        if not wanted[word]:
            continue
        for occurrence in range(first_position[word], first_position[word + 1]):
            prefetch(stream, positions[min(occurrence + _PREFETCH_DISTANCE, len(positions) - 1)])
            for step in steps:
                at, room = np.int64(positions[occurrence]), window
                while room > 1e-9:
                    at += step
                    context = stream[np.uint64(at)]
                    reach[context] += min(room, fade)
                    touched[np.uint64(context >> 6)] |= one << np.uint64(context & 63)
                    room -= widths[context]
        row_start = size
        for block in range(len(touched)):
            bits = touched[block]
            touched[block] = 0
            while bits:
                column = block * 64 + np.int64(trailing_zeros(bits))  # type: ignore[call-arg]
                bits &= bits - one
                if column < n_words:
                    columns[size] = column
                    weights[size] = reach[column] * widths[word] * widths[column] / fade
                    size += 1
                reach[column] = 0.0
        row_sizes[word] = size - row_start
    return size
