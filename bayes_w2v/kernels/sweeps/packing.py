"""The copy of a table from which a sweep reads rows at random."""

import numpy as np

from bayes_w2v.common import simd
from bayes_w2v.common.compiled import kernel, run_ranges
from bayes_w2v.common.simd import Width, padded_table, width_token
from bayes_w2v.kernels.logits import Tables

# A table's vectors, their offsets, and a center to subtract from each vector.
type Source = tuple[np.ndarray, np.ndarray, np.ndarray]

EXTRA = 3  # features that carry the offsets, which so cost no work of their own
_NUMBERS_IN_CACHE = 1 << 17  # 0.5 MB of float32, which a core keeps to itself


def sources_of(tables: Tables, center: np.ndarray | None = None) -> list[Source]:
    """The two sides. ``center`` is for the right one."""
    arrays = [table.detach().float().contiguous().numpy() for table in tables]
    origin = np.zeros_like(arrays[0][0])
    return [
        (arrays[0], arrays[2], origin),
        (arrays[1], arrays[3], origin if center is None else center),
    ]


def packed(source: Source, *, exact: bool = False) -> np.ndarray:
    """In bfloat16, unless it is small or must be ``exact``, since the cache limits a sweep."""
    rows, dim = source[0].shape
    is_small = rows * dim <= _NUMBERS_IN_CACHE
    table = padded_table(rows, dim + EXTRA, np.float32 if exact or is_small else np.uint16)
    run_ranges(_pack, rows, source, table, width_token(table), inline=is_small)
    return table


@kernel(inner=True)
def load_row(target: np.ndarray, at: int, source: Source, row: int) -> None:
    """A row that is swept. With a packed row, its dot product is their cell's logit."""
    vectors, offsets, center = source
    for k in range(np.uint64(len(center))):
        target[np.uint64(at), k] = vectors[np.uint64(row), k] - center[k]
    target[at, len(center)] = offsets[row]
    target[at, len(center) + 1] = target[at, len(center) + 2] = 1


@kernel()
def _pack(start: int, stop: int, source: Source, table: np.ndarray, width: Width) -> None:
    line, dim = np.zeros((1, table.shape[1]), np.float32), len(source[2])
    for row in range(start, stop):
        load_row(line, 0, source, row)
        offset = line[0, dim]  # as two numbers, which keep twice the digits
        upper = np.int32(np.float32(offset).view(np.int32) & -0x10000).view(np.float32)
        line[0, dim], line[0, dim + 1], line[0, dim + 2] = 1, upper, offset - upper
        simd.copy_row((table, row), (line, 0), width)
