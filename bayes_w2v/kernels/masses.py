"""Sums and maxima of logits over many contexts, without ever storing the logits.

A block of words is laid across the vector lanes, and a few contexts at a time are multiplied into
it in registers. The vectors are rounded to 16 bits, which doubles the products in an instruction.
That moves a logit by about 1e-5 of the product of the two lengths, and a sum by less.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from scipy import sparse

from bayes_w2v.common.compiled import kernel
from bayes_w2v.kernels.cells import quick_exp

WORDS_PER_BLOCK = 128  # their vectors stay in the cache while the contexts stream past
_LANES, _CONTEXTS_PER_TILE = 16, 6  # a tile's sums take 12 of AVX2's 16 registers
_CONTEXTS_PER_STRIP = 6 * _CONTEXTS_PER_TILE  # a strip's logits fit in the first-level cache
_LENGTH = 32_000  # of a rounded vector, so that no product of two overflows 32 bits
_NOTHING = np.float32(-1e30)  # the logit of a cell that is left out


class Contexts(NamedTuple):
    """Vectors as ``codes`` times ``steps``, with the ``offsets`` on their logits."""

    codes: np.ndarray
    steps: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, offsets: np.ndarray) -> Contexts:
        codes, steps = _rounded(np.require(vectors, np.float32, ["C", "W"]))
        return cls(codes, steps, offsets.astype(np.float32))

    def scan(
        self,
        words: np.ndarray,
        columns: np.ndarray | None = None,
        left_out: sparse.csr_array | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a block of word vectors, on one thread: the log sum of exp(logit) over ``columns``,
        which must rise; and their highest logit that is not ``left_out``, if that is given."""
        count = len(words)
        codes, steps = _rounded(np.pad(words.astype(np.float32), ((0, -count % _LANES), (0, 0))))
        panels = codes.reshape(len(codes) // _LANES, _LANES, -1).swapaxes(1, 2).copy()
        columns = np.arange(len(self.steps)) if columns is None else columns
        cells = np.zeros((2, 0), np.int64)
        if left_out is not None:
            by_column = left_out[:, columns].tocsc().tocoo()
            cells = np.array([by_column.col, by_column.row], np.int64)
        masses, peaks = _scan(panels, steps, *self, columns, cells, left_out is not None)
        return masses[:count], peaks[:count]


@kernel(reorder=True)
def cell_dots(
    start: int,
    stop: int,
    words: np.ndarray,
    contexts: np.ndarray,
    cells: tuple[np.ndarray, np.ndarray],
    dots: np.ndarray,
) -> None:
    """Some of the ``dots``, in full precision. ``cells`` are their rows and their columns."""
    for cell in range(start, stop):
        row, column, total = np.uint64(cells[0][cell]), np.uint64(cells[1][cell]), np.float32(0)
        for k in range(np.uint64(words.shape[1])):
            total += words[row, k] * contexts[column, k]
        dots[cell] = total


@kernel(reorder=True)
def _rounded(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as whole multiples of its own step. Two 16-bit numbers share one of 32 bits."""
    count, dim = vectors.shape
    codes, steps = np.zeros((count, dim + dim % 2), np.int16), np.empty(count, np.float32)
    for row in range(count):
        square = np.float32(1e-30)
        for k in range(dim):
            square += vectors[row, k] * vectors[row, k]
        steps[row] = np.sqrt(square) / _LENGTH
        factor = np.float32(1) / steps[row]
        for k in range(dim):
            codes[row, k] = np.int32(np.rint(vectors[row, k] * factor))
    return codes.view(np.int32), steps


@kernel(reorder=True)
def _scan(
    panels: np.ndarray,
    word_steps: np.ndarray,
    codes: np.ndarray,
    steps: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    left_out: np.ndarray,
    wants_peaks: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """``left_out`` are positions in ``columns``, which rise, over the words that skip them."""
    width, cell = len(word_steps), 0
    logits = np.empty((_CONTEXTS_PER_STRIP, width), np.float32)
    strip = np.empty(_CONTEXTS_PER_STRIP, np.int64)
    shifts, masses, sums = np.full(width, _NOTHING), np.zeros(width), np.empty(width, np.float32)
    highest, peaks = shifts.copy(), shifts.copy()
    for first in range(0, len(columns), _CONTEXTS_PER_STRIP):
        size = min(_CONTEXTS_PER_STRIP, len(columns) - first)
        for row in range(_CONTEXTS_PER_STRIP):
            strip[row] = columns[first + min(row, size - 1)]
        for panel in range(len(panels)):
            for row in range(0, size, _CONTEXTS_PER_TILE):
                _tile(
                    (panels, word_steps, codes, steps, offsets, strip, logits, highest), panel, row
                )
        for k in range(width):
            if highest[k] > shifts[k]:
                masses[k] *= np.exp(np.float64(shifts[k] - highest[k]))
                shifts[k] = highest[k]
            sums[k] = 0
        for row in range(size):
            for k in range(width):
                sums[k] += quick_exp(logits[row, k] - shifts[k])
        for k in range(width):
            masses[k] += sums[k]
        while cell < left_out.shape[1] and left_out[0, cell] < first + size:
            logits[left_out[0, cell] - first, left_out[1, cell]] = _NOTHING
            cell += 1
        for row in range(size * wants_peaks):
            for k in range(width):
                peaks[k] = logits[row, k] if logits[row, k] > peaks[k] else peaks[k]
    for k in range(width):
        masses[k] = shifts[k] + np.log(masses[k])
    return masses, peaks


def _emit_tile(
    context: BaseContext, code: ir.IRBuilder, call: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    """In the panel's lanes: ``logits[row + j]`` for the contexts ``strip[row + j]``, and the
    ``highest`` of those so far."""
    panels, word_steps, codes, steps, offsets, strip, logits, highest = (
        context.make_array(kind)(context, code, array)
        for kind, array in zip(call.args[0], cgutils.unpack_tuple(code, args[0]), strict=True)
    )
    panel, row = (context.cast(code, args[k], call.args[k], types.intp) for k in (1, 2))
    depth, width = (code.extract_value(array.shape, 1) for array in (codes, logits))
    vector, floats = (ir.VectorType(kind, _LANES) for kind in (ir.IntType(32), ir.FloatType()))
    halves, widened = (ir.VectorType(ir.IntType(bits), 2 * _LANES) for bits in (16, 32))

    def lanes(pointer: ir.Value, index: ir.Value, kind: ir.VectorType = floats) -> ir.Value:
        return code.gep(code.bitcast(pointer, kind.as_pointer()), [index])

    def broadcast(pointer: ir.Value, index: ir.Value, kind: ir.VectorType = floats) -> ir.Value:
        item = code.load(code.gep(pointer, [index]))
        lane = code.insert_element(kind(ir.Undefined), item, ir.IntType(32)(0))
        return code.shuffle_vector(lane, lane, vector([0] * _LANES))

    def pair_products(x: ir.Value, y: ir.Value) -> ir.Value:
        """LLVM knows this pattern as one instruction, such as x86's pmaddwd."""
        both = code.mul(*(code.sext(code.bitcast(z, halves), widened) for z in (x, y)))
        picks = (vector(list(range(odd, 2 * _LANES, 2))) for odd in (0, 1))
        return code.add(*(code.shuffle_vector(both, both, pick) for pick in picks))

    rows = [code.add(row, cgutils.intp_t(j)) for j in range(_CONTEXTS_PER_TILE)]
    columns = [code.load(code.gep(strip.data, [at])) for at in rows]
    sums = [cgutils.alloca_once_value(code, vector(None)) for _ in rows]
    with cgutils.for_range(code, depth) as loop:
        at = code.add(code.mul(panel, depth), loop.index)
        words = code.load(lanes(panels.data, at, vector), align=4)
        for column, total in zip(columns, sums, strict=True):
            pair = broadcast(codes.data, code.add(code.mul(column, depth), loop.index), vector)
            code.store(code.add(code.load(total), pair_products(words, pair)), total)
    scales, top = (code.load(lanes(x.data, panel), align=4) for x in (word_steps, highest))
    for at, column, total in zip(rows, columns, sums, strict=True):
        dots = code.fmul(code.sitofp(code.load(total), floats), scales)
        found = code.fadd(
            code.fmul(dots, broadcast(steps.data, column)), broadcast(offsets.data, column)
        )
        code.store(found, lanes(code.gep(logits.data, [code.mul(at, width)]), panel), align=4)
        top = code.select(code.fcmp_ordered(">", found, top), found, top)
    code.store(top, lanes(highest.data, panel), align=4)
    return context.get_dummy_value()


_tile: Callable[..., None] = extending.intrinsic(
    lambda _, arrays, panel, row: (types.none(arrays, panel, row), _emit_tile)
)
