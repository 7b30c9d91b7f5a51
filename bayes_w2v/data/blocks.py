"""Sparse matrices in runs of rows, so that a large one is never held whole in memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from bayes_w2v.common.compiled import thread_map
from bayes_w2v.common.files.spill import Spool, release_pages

type Blocks = Iterator[sparse.csr_array]

_CELLS_PER_BLOCK = 1 << 20  # 12 MB


def stacked(blocks: Iterable[sparse.csr_array], room: float = 16.0) -> sparse.csr_array:
    """As one matrix. ``room`` is that of a ``Spool``, by default 1 GB."""
    indices, data, sizes = Spool(np.int32, room), Spool(np.float64, room), []
    for block in blocks:
        sizes.append(np.diff(block.indptr))
        indices.append(block.indices)
        data.append(block.data)
    # With 64-bit row pointers, SciPy would copy the indices to 64 bits too.
    narrowest = sparse.get_index_dtype(maxval=data.size)
    indptr = np.cumulative_sum(np.concatenate(sizes), dtype=narrowest, include_initial=True)
    shape = len(indptr) - 1, block.shape[1]
    matrix = sparse.csr_array((data.finish(), indices.finish(), indptr), shape)
    matrix.has_canonical_format = True
    return matrix


def summed(matrices: Sequence[sparse.csr_array], rows: np.ndarray | None = None) -> Blocks:
    """Their sum, with the rows outside the mask ``rows`` left empty."""

    def block(edges: tuple[int, int]) -> sparse.csr_array:
        first, *others = (matrix[slice(*edges)] for matrix in matrices)
        release_pages()
        return only_rows(sum(others, first), None if rows is None else rows[slice(*edges)])

    cells = np.sum([matrix.indptr for matrix in matrices], axis=0)
    return thread_map(block, runs(cells[1:] // _CELLS_PER_BLOCK))


def runs(labels: np.ndarray) -> list[tuple[int, int]]:
    """The start and the stop of each run of equal labels."""
    return [*pairwise([0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)])]


def only_rows(matrix: sparse.csr_array, rows: np.ndarray | None) -> sparse.csr_array:
    """With the rows outside this mask left empty."""
    if rows is None or rows.all():
        return matrix
    kept, sizes = matrix[rows], np.diff(matrix.indptr) * rows
    indptr = np.cumulative_sum(sizes, dtype=sizes.dtype, include_initial=True)
    return sparse.csr_array((kept.data, kept.indices, indptr), matrix.shape)
