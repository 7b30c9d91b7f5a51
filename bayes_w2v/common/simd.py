"""Row operations for numba kernels, written with LLVM's portable vector types.

numba's loop vectorizer spends more on checks and remainders than on a row of 100 numbers. These
take C-contiguous tables whose width is a multiple of ``LANES``. LLVM maps the vectors to whatever
registers the machine has. A table is float32 or, to take half the cache, uint16 that holds
bfloat16: the upper halves of float32 numbers. Arithmetic is always in float32.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numpy.typing import DTypeLike

type Width = tuple[bool, ...]  # see width_token
type Row = Sequence[Value]  # the tuple (table, index)
type Rows = Sequence[Value]  # (table, indices, start, stop), for table[indices[start:stop]]
type Token = Sequence[Value]  # a Width
type Operands = Sequence[Value]  # any other tuple

LANES = 16  # float32 numbers in a cache line, and in the widest registers
BLOCK = 4  # rows of a product whose sums fill half of AVX2's registers
WORD = 64  # bits
AHEAD = 8  # rows: about one trip to memory
_FLOAT, _INT32 = ir.FloatType(), ir.IntType(32)
_VECTOR, _LANE_NUMBERS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT32, LANES)
_PAIRS = ir.VectorType(_INT32, LANES // 2)  # number k of a vector shares its 32 bits with k + 8
_FUSE = ("contract",)  # LLVM's flag for a fused multiply-add


def padded_table(rows: int, columns: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Uninitialized, at least ``columns`` wide, and starting on a cache-line boundary."""
    size, width = np.dtype(dtype).itemsize, -(-columns // LANES) * LANES
    raw = np.empty(rows * width * size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][: rows * width * size].view(dtype).reshape(rows, width)


def width_token(table: np.ndarray) -> Width:
    """A value whose type spells the table's width, so that each width gets its own code."""
    return (True,) * (table.shape[-1] // LANES)


def _intrinsic(emit: Callable[..., None]) -> Callable[..., None]:
    """A function for kernels, whose code ``emit`` writes from a builder and LLVM's operands."""

    def generate(context: BaseContext, code: IRBuilder, call: Signature, args: Operands) -> Value:
        def operand(kind: types.Type, value: Value) -> Value | list[Value]:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, code, value).data
            if isinstance(kind, types.Tuple | types.UniTuple):
                return list(
                    map(operand, kind.types, cgutils.unpack_tuple(code, value), strict=True)
                )
            return context.cast(code, value, kind, types.intp)

        emit(code, *map(operand, call.args, args, strict=True))
        return context.get_dummy_value()

    typer = functools.wraps(emit)(lambda _, *kinds: (types.none(*kinds), generate))
    return extending.intrinsic(typer)


@_intrinsic
def copy_row(code: IRBuilder, target: Row, source: Row, width: Token) -> None:
    _store(code, target, _load(code, source, width))


@_intrinsic
def row_dots(code: IRBuilder, row: Row, others: Rows, dots: Value, width: Token) -> None:
    """``dots[start:stop]`` gets the dot product of ``row`` with each of ``others``."""
    u = _load(code, row, width)
    add_lanes = _declared(code, f"llvm.vector.reduce.fadd.v{LANES}f32", _FLOAT, _FLOAT, _VECTOR)
    with _each_row(code, others, width) as (index, v):
        total = _VECTOR([-0.0] * LANES)
        for x, y in zip(u, v, strict=True):
            total = _multiply_add(code, x, y, total)
        dot = code.call(add_lanes, [_FLOAT(-0.0), total], fastmath=("reassoc",))
        code.store(dot, code.gep(dots, [index]))


@_intrinsic
def add_rows(code: IRBuilder, row: Row, others: Rows, factors: Value, width: Token) -> None:
    """Add ``others`` to ``row``, times the ``factors[start:stop]``."""
    with _in_registers(code, row, width) as sums, _each_row(code, others, width) as (index, v):
        factor = _broadcast(code, factors, index)
        for total, vector in zip(sums, v, strict=True):
            code.store(_multiply_add(code, factor, vector, code.load(total)), total)


@_intrinsic
def add_product(code: IRBuilder, sums: Row, left: Operands, right: Value, depth: Value) -> None:
    """Add ``A @ right[:depth]`` to ``BLOCK`` rows of ``sums``. Those two are ``LANES`` wide.

    ``left`` is (array, first, down, across), where ``A[m, k]`` is
    ``array.flat[first + m * down + k * across]``.
    """
    (array, first, down, across), intp = left, cgutils.intp_t
    block = code.gep(sums[0], [code.mul(sums[1], intp(LANES))]), intp(0)
    with (
        _in_registers(code, block, [block[1]] * BLOCK) as totals,
        cgutils.for_range(code, depth) as k,
    ):
        (vector,) = _load(code, (right, k.index), block[1:])
        at = code.add(first, code.mul(k.index, across))
        for m, total in enumerate(totals):
            factor = _broadcast(code, array, code.add(at, code.mul(intp(m), down)))
            code.store(_multiply_add(code, factor, vector, code.load(total)), total)


@_intrinsic
def reaching(code: IRBuilder, bits: Value, values: Operands, cutoffs: Operands) -> None:
    """Bit ``k`` of ``bits[0]`` says if a value reaches its cutoff, for ``WORD`` of them.

    Both are (array, first), and the cutoffs have a third entry: a factor's (array, index).
    """
    mask = ir.VectorType(_FLOAT, WORD)
    left, right = (
        code.load(code.bitcast(code.gep(array, [first]), mask.as_pointer()), align=4)
        for array, first, *_ in (values, cutoffs)
    )
    found = code.fcmp_ordered(
        ">=", left, code.fmul(right, _broadcast(code, *cutoffs[2], lanes=WORD))
    )
    code.store(code.bitcast(found, ir.IntType(WORD)), bits)


@_intrinsic
def prefetch_row(code: IRBuilder, row: Row, width: Token) -> None:
    _prefetch_row(code, row, width)


@_intrinsic
def prefetch(code: IRBuilder, array: Value, index: Value) -> None:
    """Start loading ``array.flat[index]`` into the cache."""
    _prefetch(code, code.gep(array, [index]))


def _prefetch(code: IRBuilder, pointer: Value) -> None:
    function = _declared(code, "llvm.prefetch.p0", ir.VoidType(), cgutils.voidptr_t, *[_INT32] * 3)
    code.call(function, [code.bitcast(pointer, cgutils.voidptr_t), *map(_INT32, (0, 3, 1))])


def _declared(code: IRBuilder, name: str, result: ir.Type, *arguments: ir.Type) -> ir.Function:
    return cgutils.get_or_insert_function(code.module, ir.FunctionType(result, arguments), name)


def _item(code: IRBuilder, array: Value, index: Value) -> Value:
    return code.load(code.gep(array, [index]))


def _broadcast(code: IRBuilder, array: Value, index: Value, *, lanes: int = LANES) -> Value:
    empty = ir.VectorType(_FLOAT, lanes)(ir.Undefined)
    lane = code.insert_element(empty, _item(code, array, index), _INT32(0))
    return code.shuffle_vector(lane, lane, ir.VectorType(_INT32, lanes)([0] * lanes))


def _multiply_add(code: IRBuilder, x: Value, y: Value, total: Value) -> Value:
    return code.fadd(total, code.fmul(x, y, flags=_FUSE), flags=_FUSE)


def _is_halved(row: Row) -> bool:
    return row[0].type.pointee != _FLOAT


def _pointers(code: IRBuilder, row: Row, count: int) -> list[Value]:
    """To each of a row's ``count`` vectors."""
    kind, intp = _PAIRS if _is_halved(row) else _VECTOR, cgutils.intp_t
    vectors, first = code.bitcast(row[0], kind.as_pointer()), code.zext(row[1], intp)
    return [
        code.gep(vectors, [code.add(code.mul(first, intp(count)), intp(k))]) for k in range(count)
    ]


def _prefetch_row(code: IRBuilder, row: Row, width: Token) -> None:
    for pointer in _pointers(code, row, len(width))[:: 1 + _is_halved(row)]:
        _prefetch(code, pointer)


def _load(code: IRBuilder, row: Row, width: Token) -> list[Value]:
    vectors = [code.load(pointer, align=4) for pointer in _pointers(code, row, len(width))]
    if not _is_halved(row):
        return vectors
    halves = [(code.shl(x, _PAIRS(16)), code.and_(x, _PAIRS(-1 << 16))) for x in vectors]
    in_order = _LANE_NUMBERS(list(range(LANES)))
    return [code.bitcast(code.shuffle_vector(*both, in_order), _VECTOR) for both in halves]


def _store(code: IRBuilder, row: Row, vectors: list[Value]) -> None:
    for pointer, vector in zip(_pointers(code, row, len(vectors)), vectors, strict=True):
        if _is_halved(row):
            bits = code.add(code.bitcast(vector, _LANE_NUMBERS), _LANE_NUMBERS(1 << 15))  # rounds
            picks = (_PAIRS(list(range(at, at + LANES // 2))) for at in (0, LANES // 2))
            low, high = (code.shuffle_vector(bits, bits, pick) for pick in picks)
            vector = code.or_(code.lshr(low, _PAIRS(16)), code.and_(high, _PAIRS(-1 << 16)))
        code.store(vector, pointer, align=4)


@contextmanager
def _each_row(code: IRBuilder, rows: Rows, width: Token) -> Iterator[tuple[Value, list[Value]]]:
    """A loop that prefetches, so the indices must go on for ``AHEAD`` past their ``stop``."""
    table, indices, start, stop = rows
    with cgutils.for_range(code, stop, start) as loop:
        coming = _item(code, indices, code.add(loop.index, cgutils.intp_t(AHEAD)))
        _prefetch_row(code, (table, coming), width)
        yield loop.index, _load(code, (table, _item(code, indices, loop.index)), width)


@contextmanager
def _in_registers(code: IRBuilder, row: Row, width: Token) -> Iterator[list[Value]]:
    registers = [cgutils.alloca_once_value(code, vector) for vector in _load(code, row, width)]
    yield registers
    _store(code, row, [code.load(register) for register in registers])
