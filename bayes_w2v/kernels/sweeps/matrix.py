"""A sparse count matrix, laid out so that a thread can sweep any row or any column by itself."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_w2v.common.compiled import kernel, run_ranges
from bayes_w2v.common.files import spill
from bayes_w2v.common.simd import WORD
from bayes_w2v.kernels.ranks import ALONE, Ranks

PAGE = 1 << 16  # columns, so that a position among them takes 16 bits
_CELLS_WORTH_THREADS = 1 << 18  # a smaller sweep does not repay the hand-over
_ROWS_PER_RUN = 256
_ASYMMETRY = 1e-6  # of a row's total: above float32's rounding, and far below any real difference


class Rows(NamedTuple):
    """Compressed sparse rows, in six bytes a cell.

    The cells of row ``r`` on page ``p`` are ``bounds[r, p]:bounds[r, p + 1]`` of ``values`` and of
    ``columns``, which count from ``p * PAGE``. The memory of ``values`` goes on for a ``WORD`` of
    numbers, which a kernel may read and must ignore.
    """

    bounds: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, blocks: Iterable[sparse.csr_array]) -> Rows:
        """From runs of rows, so that the whole is never held in a wider form."""
        bounds, columns, values = [], spill.Spool(np.uint16), spill.Spool(np.float32)
        for block in blocks:
            pages = np.arange(0, block.shape[1] + PAGE, PAGE)
            within = _page_bounds(block.indptr.astype(int), block.indices, pages)
            bounds.append(values.size + within)
            columns.append(block.indices)  # which keeps their low 16 bits
            values.append(block.data)
        values.append(np.zeros(WORD))
        return cls(np.concatenate(bounds), columns.finish(), values.finish()[:-WORD])

    @property
    def sizes(self) -> np.ndarray:
        """The number of cells in each row."""
        return self.bounds[:, -1] - self.bounds[:, 0]

    def transposed(self, width: int) -> Rows:
        size = len(self.values)
        rows, values = spill.zeros(size, np.uint16), spill.zeros(size + WORD, np.float32)[:-WORD]
        return Rows(_transpose(self, width, rows, values), rows, values)

    def take(self, rows: np.ndarray, width: int) -> sparse.csr_array:
        """Some rows, as SciPy holds them."""
        return sparse.csr_array(_unpaged(self, rows), (len(rows), width))


class CountMatrix:
    """``sides`` has the counts by row, then by column; if they are symmetric, those are one.

    Among several ``ranks``, ``blocks`` hold only this rank's rows, and ``totals`` are over all.
    """

    def __init__(
        self, blocks: Iterable[sparse.csr_array], shape: tuple[int, int], ranks: Ranks = ALONE
    ) -> None:
        self.shape, self.ranks, self.version = shape, ranks, 0
        rows = Rows.of(blocks)
        self.cells = int(ranks.total_number(len(rows.values)))
        self.is_small = shape[0] * shape[1] < _CELLS_WORTH_THREADS
        # A matrix and its transpose have the same product with a random vector only if they agree.
        probe = 1 + np.random.default_rng(0).random(max(shape))
        sums = tuple(np.zeros((size, 2)) for size in shape)
        for start in range(0, shape[0], _ROWS_PER_RUN):
            _add_sums(start, min(start + _ROWS_PER_RUN, shape[0]), rows, probe, sums)
            spill.release_pages()
        self.is_symmetric = shape[0] == shape[1] and np.allclose(
            sums[0], sums[1], rtol=_ASYMMETRY, atol=0
        )
        self.sides = rows, rows if self.is_symmetric else rows.transposed(shape[1])
        self.totals = [ranks.total(side[:, 0].copy()) for side in sums]

    def add(self, subset: CountMatrix, factor: float) -> None:
        """Add a multiple of ``subset``, whose cells are among these, and which is symmetric if
        this is."""
        for side in range(1 if self.is_symmetric else 2):
            both = self.sides[side], subset.sides[side], factor
            costs = self.sides[side].sizes
            run_ranges(_add, self.shape[side], *both, inline=self.is_small, costs=costs)
        self.version += 1
        self.totals = [np.maximum(self.totals[k] + factor * subset.totals[k], 0) for k in (0, 1)]


@kernel()
def _page_bounds(indptr: np.ndarray, indices: np.ndarray, pages: np.ndarray) -> np.ndarray:
    bounds = np.empty((len(indptr) - 1, len(pages)), np.int64)
    for row in range(len(bounds)):
        cell = indptr[row + 1]
        for page in range(len(pages) - 1, 0, -1):
            while cell > indptr[row] and indices[cell - 1] >= pages[page]:
                cell -= 1
            bounds[row, page] = cell
        bounds[row, 0] = indptr[row]
    return bounds


@kernel()
def _unpaged(matrix: Rows, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    (bounds, columns, values), indptr = matrix, np.zeros(len(rows) + 1, np.int64)
    for k, row in enumerate(rows):
        indptr[k + 1] = indptr[k] + bounds[row, -1] - bounds[row, 0]
    data, indices, at = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], np.int32), 0
    for row in rows:
        for page in range(bounds.shape[1] - 1):
            for cell in range(bounds[row, page], bounds[row, page + 1]):
                data[at], indices[at] = values[cell], page * PAGE + columns[cell]
                at += 1
    return data, indices, indptr


@kernel()
def _transpose(matrix: Rows, width: int, rows: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Fill in the ``rows`` and the ``moved`` values of each column, and return their bounds."""
    bounds, columns, values = matrix
    ends = np.zeros((width, -(-len(bounds) // PAGE) + 1), np.int64)
    for row in range(len(bounds)):
        for page in range(bounds.shape[1] - 1):
            for cell in range(bounds[row, page], bounds[row, page + 1]):
                ends[page * PAGE + columns[cell], row // PAGE + 1] += 1
    ends = ends.cumsum().reshape(ends.shape)
    cursors = ends[:, 0].copy()
    for row in range(len(bounds)):
        for page in range(bounds.shape[1] - 1):
            for cell in range(bounds[row, page], bounds[row, page + 1]):
                column = page * PAGE + columns[cell]
                rows[cursors[column]], moved[cursors[column]] = row % PAGE, values[cell]
                cursors[column] += 1
    return ends


@kernel(reorder=True)
def _add_sums(
    start: int, stop: int, matrix: Rows, probe: np.ndarray, sums: tuple[np.ndarray, ...]
) -> None:
    """For each row, then for each column: its total, and its product with ``probe``."""
    (bounds, columns, values), (by_row, by_column) = matrix, sums
    for row in range(start, stop):
        total, product, factor = 0.0, 0.0, probe[row]
        for page in range(bounds.shape[1] - 1):
            for cell in range(np.uint64(bounds[row, page]), np.uint64(bounds[row, page + 1])):
                column, value = np.uint64(page * PAGE + columns[cell]), values[cell]
                total, product = total + value, product + value * probe[column]
                by_column[column, 0] += value
                by_column[column, 1] += value * factor
        by_row[row, 0], by_row[row, 1] = total, product


@kernel()
def _add(start: int, stop: int, matrix: Rows, subset: Rows, factor: float) -> None:
    (bounds, columns, values), (their_bounds, their_columns, their_values) = matrix, subset
    for row in range(start, stop):
        for page in range(bounds.shape[1] - 1):
            cell, end = bounds[row, page], bounds[row, page + 1]
            for other in range(their_bounds[row, page], their_bounds[row, page + 1]):
                while cell < end and columns[cell] < their_columns[other]:
                    cell += 1
                if cell < end and columns[cell] == their_columns[other]:
                    values[cell] = max(values[cell] + factor * their_values[other], 0)
