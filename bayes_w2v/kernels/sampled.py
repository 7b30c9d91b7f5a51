"""The likelihood of a count matrix and its gradients, in one sweep.

Cell ``(w, c)`` has the log rate ``left[w] @ right[c] + row_offset[w] + column_offset[c]``. Seen
cells are summed, and each row draws a sample of its unseen ones. Whatever is sampled is weighted
by its inverse chance, so the value and the gradients are unbiased.
"""

from typing import Any

import numpy as np

from bayes_w2v.compiled import kernel
from bayes_w2v.kernels.curvature import Spreads
from bayes_w2v.kernels.logits import Tables
from bayes_w2v.kernels.tiles import Tiles
from bayes_w2v.simd import cross_add, row_dots, width_token

_BATCH = 128
_ROWS_PER_DRAW = 8
_HEAVIEST_WEIGHT = 12
_LOTS = 1 << 12
_SLOTS_PER_COLUMN = 8
_COLUMN_POWER = 0.7
_ROW_POWER = 0.5


class SampledCells:
    """Estimates ``sum(count * log rate - rate)`` over all cells of ``tiles`` or, given a spread for
    each row and column, ``sum(count * log rate - (count + 1 / spread) * log(1 + spread * rate))``.

    Each column owns a number of slots that grows with its total count, and a row takes every
    n-th slot from a random start. That stratifies the sample by frequency. Rows with more counts
    take more slots, and a row whose share reaches the number of columns takes each column once.
    """

    def __init__(self, tiles: Tiles, spreads: Spreads) -> None:
        self.tiles, self._dispersed = tiles, spreads is not None
        factors = spreads or [np.ones(size) for size in tiles.shape]
        self._spreads = [tiles.striped(side.astype(np.float32)) for side in factors]
        # Neighboring rows with one stride and one start find each other's columns in the cache.
        self._row_shares = 2 ** (np.round(4 * np.log2(_shares(tiles.row_totals, _ROW_POWER))) / 4)
        slots = np.ceil(column_shares(tiles.column_totals) * _SLOTS_PER_COLUMN)
        owned = tiles.striped(slots.astype(np.int64))
        self._slots = np.repeat(np.indices(owned.shape)[1].ravel(), owned.ravel()).astype(np.uint16)
        self._first_slot = np.append(0, np.cumsum(owned.sum(axis=1)))
        self._slot_share = (1 / np.maximum(owned, 1)).astype(np.float32)
        self._widths = (owned > 0).sum(axis=1)

    def __call__(
        self,
        tables: Tables,
        columns: float,
        rng: np.random.Generator,
        center: np.ndarray | None = None,
        light: float = 0.0,
    ) -> tuple[float, Tables]:
        """The value and its gradients, from about ``columns`` unseen cells a row.

        ``center`` is subtracted from each row of the right table, and treated as a constant.
        A seen cell lighter than ``light`` is taken with the chance ``count / light``.
        """
        tiles, width = self.tiles, tables.left.shape[1]
        left_table, _, left_grad, right_grad = scratch = self._packed(tables, center)
        values = np.zeros((tiles.stripes, tiles.stripes))
        starts = rng.random((*values.shape, tiles.height(0) // _ROWS_PER_DRAW + 1))
        tiles.sweep(
            _sweep, tiles.values, self._slots, self._first_slot, self._slot_share, self._widths,
            self._strides(columns), starts, np.float32(light), rng.random(_LOTS, np.float32),
            self._dispersed, *self._spreads, *scratch, values, width_token(left_table),
        )  # fmt: skip
        slopes = Tables(
            tiles.unpack(left_grad[..., :width], 0),
            tiles.unpack(right_grad[..., :width], 1),
            tiles.unpack(left_grad[..., width], 0),
            tiles.unpack(right_grad[..., width + 1], 1),
        )
        return tiles.engine.total(float(values.sum())), Tables(*map(tiles.engine.total, slopes))

    def damped(self, tables: Tables, cells: Tiles) -> np.ndarray:
        """Each count of ``cells``, which have the same stripes, over ``1 + spread * rate``."""
        left, right, *_ = self._packed(tables, None)
        result = np.empty_like(cells.values)
        cells.sweep(_damp, cells.values, *self._spreads, left, right, result, width_token(left))
        return result

    def _packed(self, tables: Tables, center: np.ndarray | None) -> list[np.ndarray]:
        tiles, width = self.tiles, tables.left.shape[1]
        left, right, row_offset, column_offset = (table.detach().numpy() for table in tables)
        left_table, right_table, *_ = scratch = tiles.scratch(width + 2)
        # As two more features, the offsets and their gradients cost nothing extra.
        tiles.pack(left_table, left)
        tiles.pack(right_table, right, center)
        left_table[..., width], left_table[..., width + 1] = tiles.striped(row_offset), 1
        right_table[..., width], right_table[..., width + 1] = 1, tiles.striped(column_offset)
        return scratch

    def _strides(self, columns: float) -> np.ndarray:
        """The step between a row's slots; 0 takes every column, and -1 is for no row of ours."""
        draws = columns * self._row_shares
        everything = np.maximum(draws, columns) >= self.tiles.shape[1]
        strides = np.where(everything, 0, np.maximum(len(self._slots) // draws, 1))
        owned = self.tiles.engine.owns(len(strides))
        return self.tiles.striped((strides.astype(np.int64) + 1) * owned) - 1


def column_shares(totals: np.ndarray) -> np.ndarray:
    """How often each column is sampled, relative to the average."""
    return _shares(totals, _COLUMN_POWER)


def _shares(totals: np.ndarray, power: float) -> np.ndarray:
    """Positive weights with a mean of 1 that grow with the totals."""
    shares = (totals + totals.mean() * 1e-2 + 1e-9) ** power
    return shares / shares.mean()


@kernel(reorder=True, inline=True)
def _exp(x: Any) -> Any:
    """A call to exp would stop a loop from being vectorized. This takes a short series for
    exp(x / 64) and squares it six times, which is good to about 1e-5."""
    small = min(max(x, np.float32(-48)), np.float32(32)) * np.float32(1 / 64)
    series = np.float32(1)
    for order in range(8, 1, -1):
        series = np.float32(1) + series * small * np.float32(1 / order)
    excess = series * small  # exp(x) - 1, which keeps its digits near zero
    for _ in range(3):
        excess *= excess + np.float32(2)
    result = excess + np.float32(1)
    for _ in range(3):
        result *= result
    return result


@kernel(reorder=True, inline=True)
def _log1p(x: Any) -> Any:
    """Likewise: take out a power of two, and sum the series of atanh for the rest."""
    power = np.int32((np.float32(x + np.float32(1)).view(np.int32) - 0x3F3504F3) >> 23)
    scale = np.int32((127 + power) << 23).view(np.float32)
    rest = x if power == 0 else x + np.float32(1) - scale
    ratio = rest / (rest + np.float32(2) * scale)
    square = ratio * ratio
    series = np.float32(2 / 5) + square * np.float32(2 / 7)
    series = np.float32(2) + square * (np.float32(2 / 3) + square * series)
    return np.float32(power) * np.float32(np.log(2)) + ratio * series


@kernel(reorder=True)
def _poisson(
    start: int, stop: int, log_rates: np.ndarray, counts: np.ndarray, weights: np.ndarray
) -> float:
    """The cells' log-likelihood. Overwrites ``log_rates`` with its derivatives."""
    total = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        rate = _exp(log_rates[k]) * weights[k]
        total += np.float64(counts[k]) * np.float64(log_rates[k]) - np.float64(rate)
        log_rates[k] = counts[k] - rate
    return total


@kernel(reorder=True)
def _dispersed(
    start: int,
    stop: int,
    log_rates: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    spreads: np.ndarray,
) -> float:
    total = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        rate = _exp(log_rates[k])
        excess = rate * spreads[k]
        cost = (counts[k] + weights[k] / spreads[k]) * _log1p(excess)
        total += np.float64(counts[k]) * np.float64(log_rates[k]) - np.float64(cost)
        log_rates[k] = (counts[k] - weights[k] * rate) / (np.float32(1) + excess)
    return total


@kernel(reorder=True)
def _damp(
    start: int,
    stop: int,
    diagonal: int,
    bounds: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    row_spreads: np.ndarray,
    column_spreads: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    result: np.ndarray,
    width: tuple[bool, ...],
) -> None:
    for i in range(start, stop):
        j = (i + diagonal) % len(bounds)
        u, v = left[i], right[j]
        for r in range(len(u)):
            row_dots(u, r, v, columns, bounds[i, j, r], bounds[i, j, r + 1], result, width)
            for cell in range(np.uint64(bounds[i, j, r]), np.uint64(bounds[i, j, r + 1])):
                spread = row_spreads[i, r] * column_spreads[j, columns[cell]]
                result[cell] = values[cell] / (np.float32(1) + spread * _exp(result[cell]))


@kernel()
def _sweep(
    start: int,
    stop: int,
    diagonal: int,
    bounds: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    slots: np.ndarray,
    first_slot: np.ndarray,
    slot_share: np.ndarray,
    widths: np.ndarray,
    strides: np.ndarray,
    starts: np.ndarray,
    light: float,
    lots: np.ndarray,
    dispersed: bool,
    row_spreads: np.ndarray,
    column_spreads: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    left_grad: np.ndarray,
    right_grad: np.ndarray,
    totals: np.ndarray,
    width: tuple[bool, ...],
) -> None:
    most_slots = 0
    for j in range(len(bounds)):
        most_slots = max(most_slots, first_slot[j + 1] - first_slot[j])
    room = right.shape[1] + most_slots + 17
    queue, slopes = np.empty(room, np.uint16), np.empty(room, np.float32)
    counts, weights = np.empty(room, np.float32), np.empty(room, np.float32)
    spreads = np.ones(room, np.float32)
    floor = np.float32(light / _HEAVIEST_WEIGHT + 1e-30)
    seen_in_row = np.empty(right.shape[1], np.int32)
    for i in range(start, stop):
        j = (i + diagonal) % len(bounds)
        u, v, u_grad, v_grad = left[i], right[j], left_grad[i], right_grad[j]
        for c in range(len(seen_in_row)):
            seen_in_row[c] = -1
        total = 0.0
        for r in range(len(u)):
            queued = np.uint64(0)
            for cell in range(np.uint64(bounds[i, j, r]), np.uint64(bounds[i, j, r + 1])):
                # The floor bounds the weight, since a light cell may still have a high rate.
                value = values[cell]
                weight = max(light / max(value, floor), np.float32(1))
                queue[queued] = columns[cell]
                counts[queued], weights[queued] = value * weight, weight
                seen_in_row[columns[cell]] = r
                queued += np.uint64(weight * lots[cell % np.uint64(_LOTS)] < 1)
            stride = strides[i, r]
            if stride == 0:
                for c in range(widths[j]):
                    queue[queued], counts[queued], weights[queued] = c, 0, 1
                    queued += np.uint64(seen_in_row[c] != r)
            elif stride > 0:
                slot = first_slot[j] + np.int64(starts[i, j, r // _ROWS_PER_DRAW] * stride)
                while slot < first_slot[j + 1]:
                    column = slots[np.uint64(slot)]
                    queue[queued], counts[queued] = column, 0
                    weights[queued] = np.float32(stride) * slot_share[j, column]
                    queued += np.uint64(seen_in_row[column] != r)
                    slot += stride
            # Cells of no weight fill the last vector, which spares the family a scalar loop.
            for k in range(queued, queued + np.uint64(16)):
                counts[k] = weights[k] = slopes[k] = 0
            # Batches keep the rows in the cache between the two passes.
            for first in range(0, np.int64(queued), _BATCH):
                last = min(first + _BATCH, int(np.int64(queued)))
                row_dots(u, r, v, queue, first, last, slopes, width)
                end = (last + 15) & -16
                if dispersed:
                    for k in range(np.uint64(first), np.uint64(last)):
                        spreads[k] = row_spreads[i, r] * column_spreads[j, queue[k]]
                    total += _dispersed(first, end, slopes, counts, weights, spreads)
                else:
                    total += _poisson(first, end, slopes, counts, weights)
                cross_add(u, u_grad, r, v, v_grad, queue, first, last, slopes, width)
        totals[i, j] = total
