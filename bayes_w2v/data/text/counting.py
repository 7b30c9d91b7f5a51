"""Count the pairs in windows, a row of the matrix at a time, on every core."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from bayes_w2v.common.compiled import kernel, thread_map
from bayes_w2v.common.simd import LANES, prefetch
from bayes_w2v.data.blocks import runs
from bayes_w2v.data.text.text import Tokens

_TOKENS_PER_TASK = 60_000  # enough to repay the hand-over, and few enough to balance the threads
# Positions are listed for a band of words at a time, which takes a pass over the text.
_TOKENS_PER_BAND, _MOST_BANDS = 20_000_000, 16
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
    occurrences = _occurrences(stream, n_words)
    ends = np.cumulative_sum(occurrences, include_initial=True)

    # The separator between documents is as wide as the window, so no pair crosses it.
    widths, fade = np.append(keep, window), float(window if weighted else 1)
    most_contexts = len(steps) * np.ceil(window / keep.min() + 1)
    row_bounds = np.minimum(occurrences * most_contexts, n_words).astype(np.int64)
    row_sizes = np.zeros(n_words, np.int64)
    wanted = (occurrences > 0) & (True if only is None else only)
    rule = widths, float(window), fade, np.array(steps), wanted, row_sizes

    def count_rows(job: _Job, rows: tuple[int, int]) -> sparse.csr_array:
        bound = row_bounds[slice(*rows)].sum()
        columns, weights = np.empty(bound, np.int32), np.empty(bound)
        size = _count_rows(*rows, job, columns, weights)
        indptr = np.cumulative_sum(row_sizes[slice(*rows)], dtype=np.int32, include_initial=True)
        return sparse.csr_array(
            (weights[:size], columns[:size], indptr), (len(indptr) - 1, n_words)
        )

    work = np.cumsum(occurrences + row_bounds // 16) // _TOKENS_PER_TASK
    for first, last in runs(ends[:-1] // max(_TOKENS_PER_BAND, len(stream) // _MOST_BANDS)):
        first_position = ends - ends[first]
        positions = np.empty(first_position[last], np.uint32 if len(stream) < 2**32 else np.uint64)
        _list_positions(stream, (first, last), first_position.copy(), positions)
        tasks = [(first + start, first + stop) for start, stop in runs(work[first:last])]
        job = _Job(stream, positions, first_position, *rule)
        yield from thread_map(partial(count_rows, job), tasks)


@kernel()
def _occurrences(stream: np.ndarray, n_words: int) -> np.ndarray:
    counts = np.zeros(n_words + 1, np.int64)
    for word in stream:
        counts[word] += 1
    return counts[:-1]


@kernel()
def _list_positions(
    stream: np.ndarray, band: tuple[int, int], cursors: np.ndarray, positions: np.ndarray
) -> None:
    """Of the words in a ``band``, each from its cursor on."""
    for at, word in enumerate(stream):
        if band[0] <= word < band[1]:
            positions[np.uint64(cursors[word])] = at
            cursors[word] += 1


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
            coming = np.int64(positions[min(occurrence + _PREFETCH_DISTANCE, len(positions) - 1)])
            prefetch(stream, coming - LANES // 2)  # a window often lies across two cache lines
            prefetch(stream, coming + LANES // 2)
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
