"""The likelihood of a count matrix and its gradients, in a sweep by rows and one by columns.

Cell ``(w, c)`` has the log rate ``left[w] @ right[c] + row_offset[w] + column_offset[c]``. Each
panel of rows draws some columns, and that dense block stands for its unseen cells. The seen cells
outside it follow row by row. Whatever is sampled is weighted by its inverse inclusion probability
(Horvitz-Thompson), so the value and the gradients are unbiased.

A sweep only reads the other table, and each row's gradient is summed by one thread. So the cache
holds little, and every sum is the same on any number of threads.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bayes_w2v.common import simd
from bayes_w2v.common.compiled import kernel, run_ranges
from bayes_w2v.common.simd import AHEAD, BLOCK, LANES, WORD, Width, width_token
from bayes_w2v.kernels.cells import Cells, to_gradients
from bayes_w2v.kernels.curvature import Spreads
from bayes_w2v.kernels.logits import Tables
from bayes_w2v.kernels.spare_tables import empty_table
from bayes_w2v.kernels.sweeps.matrix import PAGE, CountMatrix, Rows
from bayes_w2v.kernels.sweeps.packing import EXTRA, Source, load_row, packed, sources_of
from bayes_w2v.kernels.sweeps.panels import Panels, draw_columns

_BATCH = 32  # columns, which stay in the cache between the dot products and the gradients
_CELLS_PER_ROW = 500  # seen cells that take as long as a rare row's drawn ones
_LEAST_CHANCE = 1 / 32  # bounds the noise, since a cell with a small count may have a high rate
_UNIFORMS = 1 << 12  # cells share this many random numbers a sweep, which stay in the cache
_UNSEEN = -1  # no count is negative
_SHIFTS = np.random.default_rng(0).random(_UNIFORMS + WORD)  # of each cell from the phase


class SampledCells:
    """The ``Kernel`` that samples, compiled for this machine's cores."""

    def __init__(self, counts: CountMatrix, spreads: Spreads) -> None:
        self.counts, self._dispersed = counts, spreads is not None
        self._spreads = tuple(x.astype(np.float32) for x in spreads or map(np.ones, counts.shape))
        swept = [counts.ranks.owns(counts.shape[0]), np.ones(counts.shape[1], bool)]
        self._panels = [Panels.of(counts.totals[::way], swept[::way]) for way in (1, -1)]
        self._costs = [
            np.add.reduceat(
                seen.sizes[panels.rows] + _CELLS_PER_ROW, range(0, len(panels.rows), LANES)
            )
            for seen, panels in zip(counts.sides, self._panels, strict=True)
        ]
        # A frequent row's vector is known better than any use of it needs, so it is thinned more.
        self._thinning = [np.sqrt(side / side.mean()).astype(np.float32) for side in counts.totals]

    def __call__(
        self,
        tables: Tables,
        columns: float,
        phases: np.ndarray,
        center: np.ndarray | None = None,
        threshold: float = 0.0,
        sides: int = 2,
    ) -> tuple[float, Tables]:
        counts, sources, values = self.counts, sources_of(tables, center), []
        gradients = [empty_table(x.shape if k % 2 < sides else (0,)) for k, x in enumerate(tables)]
        if counts.ranks.size > 1:  # the others' rows are not swept
            gradients[0].zero_(), gradients[2].zero_()
        is_exact = columns >= min(counts.shape)
        for side, panels in enumerate(self._panels[:sides]):
            uniforms = ((_SHIFTS + phases[1] + side / 2) % 1).astype(np.float32)
            draws = _Draws(
                panels,
                panels.shares * (np.inf if is_exact else columns),
                (phases[0] + side / 2 + 3**0.5 * np.arange(len(panels.shares))) % 1,
                self._thinning[side] * np.float32(threshold),
                uniforms * (uniforms >= _LEAST_CHANCE),
            )
            values.append(np.zeros(len(panels.shares)))
            job = _Job(
                counts.sides[side],
                sources[side],
                packed(sources[1 - side], exact=is_exact),
                (self._spreads[side], self._spreads[1 - side]),
                self._dispersed,
                (gradients[side].numpy(), gradients[side + 2].numpy(), values[side]),
            )
            run_ranges(
                _sweep, len(panels.shares), job, draws, width_token(job.others),
                inline=counts.is_small, costs=self._costs[side],
            )  # fmt: skip
        value = counts.ranks.total_number(values[0].sum())
        return value, Tables(*map(counts.ranks.total, gradients))


class _Draws(NamedTuple):
    """A sweep's sample. Each panel has a number of ``wanted`` columns, and a start among them. A
    seen cell is taken if its count reaches its row's threshold times one of the ``cutoffs``."""

    panels: Panels
    wanted: np.ndarray
    starts: np.ndarray
    thresholds: np.ndarray
    cutoffs: np.ndarray


class _Job(NamedTuple):
    """``results`` are the gradients in the vectors and in the offsets, and each panel's value."""

    seen: Rows
    own: Source
    others: np.ndarray
    spreads: tuple[np.ndarray, np.ndarray]
    dispersed: bool
    results: tuple[np.ndarray, np.ndarray, np.ndarray]


class _Block(NamedTuple):
    """Work space for a panel's drawn ``columns``, and a ``queue`` for a row's other seen cells.

    ``counts[1 + k, lane]`` is the cell of ``columns[k]``, and ``lines[column]`` is that ``1 + k``.
    Every other column has line 0, which nothing reads.
    """

    columns: np.ndarray
    sampling_weights: np.ndarray
    counts: np.ndarray
    lines: np.ndarray
    queue: tuple[np.ndarray, np.ndarray]  # their columns and their counts
    cells: Cells
    vectors: np.ndarray
    sums: np.ndarray
    drawn_vectors: np.ndarray
    transposed: np.ndarray
    row_spreads: np.ndarray
    bits: np.ndarray


@kernel()
def _sweep(start: int, stop: int, job: _Job, draws: _Draws, width: Width) -> None:
    size, room = len(width) * LANES, len(job.others) + _BATCH * LANES
    ids, numbers = np.zeros((3, room), np.uint32), np.empty((6, room), np.float32)
    rows = np.zeros((2 * LANES + _BATCH, size), np.float32)
    block = _Block(
        ids[0], numbers[0], np.empty((room, LANES), np.float32), ids[1], (ids[2], numbers[1]),
        Cells(numbers[2], numbers[3], numbers[4], numbers[5]),
        rows[:LANES], rows[LANES : 2 * LANES], rows[2 * LANES :],
        np.empty((2, size, LANES), np.float32), np.ones(LANES, np.float32), np.zeros(1, np.uint64),
    )  # fmt: skip
    for panel in range(start, stop):
        job.results[2][panel] = _add_panel(job, draws, panel, block, width)


@kernel(inner=True)
def _add_panel(job: _Job, draws: _Draws, panel: int, block: _Block, width: Width) -> float:
    """Write the panel's gradients, and return its log-likelihood."""
    rows, total = draws.panels.rows[panel * LANES : (panel + 1) * LANES], 0.0
    drawn = _draw_block(draws, panel, rows, block)
    own, sums = block.transposed[0], block.transposed[1]
    for lane, row in enumerate(rows):
        load_row(block.vectors, lane, job.own, row)
        block.row_spreads[lane] = job.spreads[0][row]
        for k in range(len(width) * LANES):
            block.sums[lane, k] = 0
        count = _queue_row(job.seen, row, lane, draws, block)
        total += _add_queued(job, lane, block, count, draws.thresholds[row], width)
    for k in range(len(width) * LANES):
        for lane in range(LANES):
            own[k, lane], sums[k, lane] = block.vectors[lane, k], 0
    total += _add_drawn(job, len(rows), block, drawn, width)
    for k in range(drawn):
        block.lines[block.columns[k]] = 0
    vector_gradients, offset_gradients, _ = job.results
    dim = vector_gradients.shape[1]
    for lane in range(np.uint64(len(rows))):
        row = np.uint64(rows[lane])
        for k in range(np.uint64(dim)):
            vector_gradients[row, k] = block.sums[lane, k] + sums[k, lane]
        offset_gradients[row] = block.sums[lane, dim] + sums[dim, lane]
    return total


@kernel(inner=True)
def _draw_block(draws: _Draws, panel: int, rows: np.ndarray, block: _Block) -> int:
    """Choose the block's columns, and count them."""
    columns, weights, lines = block.columns, block.sampling_weights, block.lines
    drawn = draw_columns(draws.panels, draws.starts[panel], draws.wanted[panel], columns, weights)
    for k in range(drawn):
        lines[columns[k]] = 1 + k
    # A word is much like itself, so of all its unseen cells the diagonal has by far the highest
    # rate. Left to chance, it would seldom be drawn, and then with a huge weight.
    for row in rows:
        if draws.panels.is_swept[row]:
            if lines[row] == 0:
                columns[drawn], lines[row] = row, drawn + 1
                drawn += 1
            weights[lines[row] - 1] = 1
    for k in range(drawn):
        for lane in range(LANES):
            block.counts[1 + k, lane] = _UNSEEN
    return drawn


@kernel(inner=True)
def _queue_row(seen: Rows, row: int, lane: int, draws: _Draws, block: _Block) -> int:
    """Put a row's seen cells in the block or, if they are sampled, in the queue. Count those."""
    (bounds, columns, values), (queued_columns, queued_counts) = seen, block.queue
    queued, one = np.uint64(0), np.uint64(1)
    for page in range(bounds.shape[1] - 1):
        start, stop, lines = bounds[row, page], bounds[row, page + 1], block.lines[page * PAGE :]
        for cell in range(np.uint64(start), np.uint64(stop)):
            block.counts[lines[columns[cell]], np.uint64(lane)] = values[cell]
        for first in range(start, stop, WORD):
            cutoffs = draws.cutoffs, first % _UNIFORMS, (draws.thresholds, row)
            simd.reaching(block.bits, (values, first), cutoffs)
            bits = block.bits[0] & (~np.uint64(0) >> np.uint64(max(first + WORD - stop, 0)))
            while bits:
                at = np.uint64(first) + trailing_zeros(bits)  # type: ignore[call-arg]
                bits &= bits - one
                queued_columns[queued] = page * PAGE + columns[at]
                queued_counts[queued] = values[at]
                queued += np.uint64(lines[columns[at]] == 0)
    return int(np.int64(queued))


@kernel(inner=True)
def _add_queued(
    job: _Job, lane: int, block: _Block, count: int, threshold: float, width: Width
) -> float:
    (columns, counts), cells = block.queue, block.cells
    floor, total = np.float32(threshold * _LEAST_CHANCE + 1e-30), 0.0
    for k in range(min(count, AHEAD)):
        simd.prefetch_row((job.others, columns[k]), width)
    # Cells of no weight fill the last vector, which spares the family a scalar loop.
    filled = (count + LANES - 1) & -LANES
    for k in range(count, filled):
        counts[k] = cells.gradients[k] = 0
        cells.spreads[k] = 1
    for k in range(np.uint64(filled)):
        weight = max(threshold / max(counts[k], floor), np.float32(1))
        weight = weight if k < np.uint64(count) else np.float32(0)
        cells.counts[k], cells.weights[k] = counts[k] * weight, weight
    for first in range(0, count, 2 * _BATCH):
        last = min(first + 2 * _BATCH, count)
        others = job.others, columns, first, last
        simd.row_dots((block.vectors, lane), others, cells.gradients, width)
        if job.dispersed:
            for k in range(np.uint64(first), np.uint64(last)):
                cells.spreads[k] = block.row_spreads[lane] * job.spreads[1][columns[k]]
        total += to_gradients(cells, first, min(first + 2 * _BATCH, filled), job.dispersed)
        simd.add_rows((block.sums, lane), others, cells.gradients, width)
    return total


@kernel(inner=True)
def _add_drawn(job: _Job, height: int, block: _Block, count: int, width: Width) -> float:
    """By two matrix products: one for the log rates, and one for the gradients."""
    columns, cells, drawn, total = block.columns, block.cells, block.drawn_vectors, 0.0
    own, sums = block.transposed[0], block.transposed[1]
    size, dim = len(width) * LANES, job.results[0].shape[1]
    for first in range(0, count, _BATCH):
        taken = min(_BATCH, count - first)
        for k in range(taken):
            column, at = columns[first + k], np.uint64(k * LANES)
            simd.prefetch_row((job.others, columns[first + k + _BATCH]), width)
            simd.copy_row((drawn, k), (job.others, column), width)
            sampling_weight = block.sampling_weights[first + k]
            for lane in range(np.uint64(LANES)):
                value = block.counts[1 + first + k, lane]
                weight = sampling_weight if value == _UNSEEN else np.float32(1)
                cells.weights[at + lane] = weight if lane < np.uint64(height) else np.float32(0)
                cells.counts[at + lane] = max(value, np.float32(0))
                cells.gradients[at + lane] = 0
            if job.dispersed:
                for lane in range(np.uint64(LANES)):
                    cells.spreads[at + lane] = block.row_spreads[lane] * job.spreads[1][column]
        for k in range(0, taken, BLOCK):
            simd.add_product((cells.gradients, k), (drawn, k * size, size, 1), own, dim + EXTRA)
        total += to_gradients(cells, 0, taken * LANES, job.dispersed)
        for k in range(0, dim + 1, BLOCK):
            simd.add_product((sums, k), (drawn, k, 1, size), cells.gradients, taken)
    return total
