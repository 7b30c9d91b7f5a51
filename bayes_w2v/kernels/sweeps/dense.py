"""The likelihood and its gradients, summed over every cell by torch, a block of rows at a time."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from bayes_w2v.kernels.cells import cost_and_gradient, empty_cost, overdispersion
from bayes_w2v.kernels.curvature import Spreads
from bayes_w2v.kernels.logits import Tables, unpacked
from bayes_w2v.kernels.spare_tables import empty_table
from bayes_w2v.kernels.sweeps.matrix import CountMatrix

CELLS_PER_BLOCK = 1 << 27  # 0.5 GB: larger blocks need fewer launches and more memory
_HIGHEST_LOG_RATE = 32.0  # as in the compiled kernel
_SPREAD_CHUNKS = 4  # spreads take three temporaries, which so stay smaller than the block
_ALIGNMENT = 8  # cuBLAS has its fastest kernels for rows that start on 16 or 32 bytes


class DenseCells:
    """An exact ``Kernel``. The counts stay on the device; tables go there, and gradients back."""

    def __init__(self, counts: CountMatrix, spreads: Spreads, device: torch.device) -> None:
        self.counts, self._device = counts, device
        self._factors = spreads and [self._there(side) for side in spreads]
        height, width = counts.shape
        owned = np.flatnonzero(counts.ranks.owns(height))
        self._owned = torch.from_numpy(owned).to(self._device)
        self._height = max(CELLS_PER_BLOCK // width, 1)
        seen = counts.sides[0].take(owned, width)
        self._bounds = [*seen.indptr[: -1 : self._height].tolist(), seen.nnz]
        rows, columns = (torch.from_numpy(x).to(self._device).long() for x in seen.tocoo().coords)
        self._cells = rows % self._height * width + columns
        self._version = -1

    def __call__(
        self,
        tables: Tables,
        columns: float,
        phases: np.ndarray,
        center: np.ndarray | None = None,
        threshold: float = 0.0,
        sides: int = 2,
    ) -> tuple[float, Tables]:
        if self._version != self.counts.version:  # some counts were held out, or put back
            self._version = self.counts.version
            self._counts = self._there(self.counts.sides[0].values)
        left, right, row_offset, column_offset = map(self._there, tables)
        if center is not None:
            right = right - self._there(center)
        # As two more features, the offsets and their gradients take no pass over a block.
        width = left.shape[1]
        left = torch.column_stack([left, row_offset, torch.ones_like(row_offset)])
        right = torch.column_stack([right, torch.ones_like(column_offset), column_offset])
        left, right = (pad(table, (0, -(width + 2) % _ALIGNMENT)) for table in (left, right))
        left_grad, right_grad = torch.zeros_like(left), torch.zeros_like(right)
        value = left.new_zeros((), dtype=torch.float64)
        buffer = left.new_empty(min(self._height, len(left)), len(right))
        for rows, start, stop in zip(
            self._owned.split(self._height), self._bounds, self._bounds[1:], strict=False
        ):
            words = left[rows]
            block = torch.mm(words, right.T, out=buffer[: len(rows)])
            value += self._to_residuals(block, rows, slice(start, stop))
            right_grad.addmm_(block.T, words, alpha=-1)
            left_grad[rows] = words.addmm_(block, right, beta=0, alpha=-1)
        ranks = self.counts.ranks
        grads = unpacked(left_grad, right_grad, width)
        totals = (ranks.total(empty_table(grad.shape).copy_(grad)) for grad in grads)
        return ranks.total_number(value.item()), Tables(*totals)

    def _to_residuals(self, block: Tensor, rows: Tensor, seen: slice) -> Tensor:
        """The block's log-likelihood. Overwrites its log rates with minus their derivatives."""
        cells, counts = self._cells[seen], self._counts[seen]
        log_rates = block.take(cells)
        rates = block.clamp_(max=_HIGHEST_LOG_RATE).exp_().take(cells)
        # Every cell is first taken as empty, in few passes. The seen ones are then put right.
        if self._factors is None:
            spreads, costs = None, [empty_cost(block, None).sum(dim=1)]
        else:
            by_row, by_column, costs = self._factors[0][rows], self._factors[1], []
            spreads = by_row[cells // len(by_column)] * by_column[cells % len(by_column)]
            for chunk, factors in zip(
                block.chunk(_SPREAD_CHUNKS), by_row.chunk(_SPREAD_CHUNKS), strict=True
            ):
                outer = torch.outer(factors, by_column)
                costs.append(empty_cost(chunk, outer).sum(dim=1))
                chunk /= overdispersion(chunk, outer)
        seen_costs, gradients = cost_and_gradient(counts, rates, spreads, 1.0)
        block.view(-1)[cells] = -gradients
        costs.append(seen_costs - empty_cost(rates, spreads))
        return counts.double() @ log_rates.double() - torch.cat(costs).sum(dtype=torch.float64)

    def _there(self, values: Tensor | np.ndarray) -> Tensor:
        return torch.as_tensor(values).detach().to(self._device, torch.float32)
