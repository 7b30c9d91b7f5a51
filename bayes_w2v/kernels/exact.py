"""The exact softmax likelihood of a count matrix, in blocks of rows.

The logit of cell ``(w, c)`` is ``left[w] @ right[c] + row_offset[w] + column_offset[c]``.
Everything here is deterministic, follows the tables' precision, and needs memory for one block.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_CELLS_PER_BLOCK = 1 << 22


class Tables(NamedTuple):
    """The two feature tables, (rows, width) and (columns, width), and their offsets."""

    left: Tensor
    right: Tensor
    row_offset: Tensor
    column_offset: Tensor

    def transposed(self) -> "Tables":
        return Tables(self.right, self.left, self.column_offset, self.row_offset)

    def rows(self, index: np.ndarray | slice) -> "Tables":
        return self._replace(left=self.left[index], row_offset=self.row_offset[index])

    def blocks(self) -> Iterator[tuple[slice, Tensor]]:
        """Rows, and their logits without the row offsets, in a buffer that the next one reuses."""
        height = max(min(_CELLS_PER_BLOCK // len(self.right), len(self.left)), 1)
        buffer = self.left.new_empty(height, len(self.right))
        for start in range(0, len(self.left), height):
            left = self.left[start : start + height]
            logits = torch.addmm(self.column_offset, left, self.right.T, out=buffer[: len(left)])
            yield slice(start, start + height), logits


def fresh_like(table: Tensor) -> Tensor:
    """``torch.empty_like``, from NumPy, whose huge pages are several times quicker to touch."""
    return torch.from_numpy(np.empty_like(table.detach().numpy(), order="C"))


def softmax_(logits: Tensor) -> Tensor:
    """Turn each row into probabilities in place, and return the rows' log normalizers."""
    peak = logits.amax(dim=1, keepdim=True)
    mass = logits.sub_(peak).exp_().sum(dim=1, keepdim=True)
    logits.div_(mass)
    return (peak.double() + mass.double().log()).squeeze(1)


def log_normalizers(tables: Tables) -> Tensor:
    """Each row's log sum of exponentials, without its offset, in float64."""
    return torch.cat([softmax_(logits) for _, logits in tables.blocks()])


def log_likelihood(
    counts: sparse.csr_matrix, tables: Tables, *, joint: bool, gradients: bool
) -> tuple[float, Tables | None]:
    """``sum(count * log probability)``, normalized per row or, if ``joint``, over all cells."""
    left, right, row_offset, column_offset = tables
    row_totals = torch.from_numpy(counts @ np.ones(counts.shape[1]))
    column_totals = torch.from_numpy(np.ones(counts.shape[0]) @ counts)
    left_pull = torch.from_numpy(counts @ right.double().numpy())
    value = (left_pull * left).sum() + column_totals @ column_offset.double()

    expected_totals = row_totals
    if joint or not gradients:
        normalizers = log_normalizers(tables)
    if joint:
        log_shares = torch.log_softmax(normalizers + row_offset, dim=0)
        value += row_totals @ log_shares
        expected_totals = row_totals.sum() * log_shares.exp()
    if not gradients:
        return float(value - row_totals @ normalizers), None

    right_pull = torch.from_numpy(counts.T @ left.double().numpy())
    for rows, block in tables.blocks():
        value -= row_totals[rows] @ softmax_(block)
        block *= expected_totals[rows, None].to(block.dtype)
        left_pull[rows] -= block @ right
        right_pull -= block.T @ left[rows]
        column_totals -= block.sum(dim=0)
    slopes = left_pull, right_pull, row_totals - expected_totals, column_totals
    return float(value), Tables(*(slope.to(left.dtype) for slope in slopes))


def draw_counts(
    tables: Tables, row_totals: np.ndarray, rng: np.random.Generator
) -> sparse.csr_matrix:
    """Draw each row's pairs from its softmax."""
    parts = []
    for rows, block in tables.blocks():
        softmax_(block)
        for chances, total in zip(block.double().numpy(), row_totals[rows], strict=True):
            if total > len(chances):
                counts = rng.multinomial(total, chances / chances.sum())
                columns, counts = np.flatnonzero(counts), counts[counts > 0]
            else:  # fewer pairs than columns: cheaper to draw each pair
                ends = np.cumsum(chances)
                drawn = np.searchsorted(ends, rng.random(total) * ends[-1])
                columns, counts = np.unique(drawn, return_counts=True)
            parts.append((counts.astype(np.float64), columns.astype(np.int32)))
    data, indices = map(np.concatenate, zip(*parts, strict=True))
    indptr = np.cumsum([0, *(len(counts) for counts, _ in parts)])
    return sparse.csr_matrix((data, indices, indptr), (len(tables.left), len(tables.right)))
