"""What ``SampledCells`` estimates, summed over every cell by torch, a block of rows at a time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.kernels.curvature import Spreads
from bayes_w2v.kernels.logits import Tables
from bayes_w2v.kernels.sampled import SampledCells
from bayes_w2v.kernels.tiles import Tiles

CELLS_PER_BLOCK = 1 << 27
_HIGHEST_LOG_RATE = 32.0


class DenseCells(SampledCells):
    """The counts stay on the engine's device. The tables go there, and their gradients back."""

    def __init__(self, tiles: Tiles, spreads: Spreads) -> None:
        super().__init__(tiles, spreads)
        self._device = tiles.engine.device
        self._factors = spreads and [self._there(side) for side in spreads]
        owned = np.flatnonzero(tiles.engine.owns(tiles.shape[0]))
        self._owned = torch.from_numpy(owned).to(self._device)
        rows, columns = (torch.from_numpy(side).to(self._device) for side in tiles.coordinates())
        rows, self._order = torch.searchsorted(self._owned, rows).sort(stable=True)
        self._height = max(CELLS_PER_BLOCK // tiles.shape[1], 1)
        starts = torch.arange(0, len(owned) + self._height, self._height, device=self._device)
        self._bounds = torch.searchsorted(rows, starts).tolist()
        self._cells = rows % self._height * tiles.shape[1] + columns[self._order]
        self._version = -1

    def __call__(
        self, tables: Tables, columns: float, rng: Any, center: Any = None, light: float = 0.0
    ) -> tuple[float, Tables]:
        if self._version != self.tiles.version:  # part of the counts was held out, or put back
            self._version, self._counts = (
                self.tiles.version,
                self._there(self.tiles.values)[self._order],
            )
        left, right, row_offset, column_offset = there = Tables(*map(self._there, tables))
        if center is not None:
            right = right - self._there(center)
        slopes = Tables(*map(torch.zeros_like, there))
        value = torch.zeros((), dtype=torch.float64, device=self._device)
        for rows, start, stop in zip(
            self._owned.split(self._height), self._bounds, self._bounds[1:], strict=False
        ):
            block = torch.addmm(column_offset, left[rows], right.T).add_(row_offset[rows, None])
            value += self._to_slopes(block, rows, self._cells[start:stop], self._counts[start:stop])
            slopes.left[rows], slopes.row_offset[rows] = block @ right, block.sum(dim=1)
            slopes.right.addmm_(block.T, left[rows])
            slopes.column_offset.add_(block.sum(dim=0))
        total = self.tiles.engine.total
        return total(value.item()), Tables(*(total(slope.cpu()) for slope in slopes))

    def _to_slopes(self, block: Tensor, rows: Tensor, cells: Tensor, counts: Tensor) -> Tensor:
        """The block's log-likelihood. Overwrites its log rates with their derivatives."""
        flat = block.view(-1)
        value = counts.double() @ flat[cells].double()
        block.clamp_(max=_HIGHEST_LOG_RATE).exp_()
        if self._factors is None:
            value -= block.sum(dim=1).sum(dtype=torch.float64)
        else:
            spreads = torch.outer(self._factors[0][rows], self._factors[1])
            costs = (block * spreads).log1p_()
            seen = costs.view(-1)[cells]
            value -= counts.double() @ seen.double() + (costs / spreads).sum(dim=1).sum(
                dtype=torch.float64
            )
            block *= costs.neg_().exp_()
            counts = counts * (-seen).exp()
        flat.neg_()[cells] += counts
        return value

    def _there(self, values: Any) -> Tensor:
        return torch.as_tensor(values).detach().to(self._device, torch.float32)
