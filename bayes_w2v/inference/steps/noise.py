"""A variational step's draw of a whole table, in one pass."""

import math

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.common.compiled import kernel, run_ranges
from bayes_w2v.kernels.cells import quick_log1p
from bayes_w2v.kernels.spare_tables import empty_table

UNIT_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)  # of a standard normal
_MOST_NORMALS = 1 << 18  # a millisecond of drawing


def normal_rows(information: Tensor, curvatures: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    """A draw, and each row's entropy, where coordinate ``k`` of row ``r`` has the precision
    ``information[r] * curvatures[k] + prior[r]``.

    The rows of a large table take overlapping runs of one pool of normal numbers. Few rows share
    any with a given one, and those at another coordinate, so the gradients hardly notice.
    """
    rows, dim = len(information), len(curvatures)
    is_small = rows * dim <= _MOST_NORMALS
    pool = torch.randn(rows * dim if is_small else _MOST_NORMALS + dim)
    starts = torch.arange(rows) * dim if is_small else torch.randint(_MOST_NORMALS, [rows])
    noise, entropies = empty_table((rows, dim)), torch.empty(rows)
    arrays = information, curvatures.contiguous(), prior, pool, starts, noise, entropies
    run_ranges(_scale, rows, *(array.numpy() for array in arrays), inline=is_small)
    return noise, entropies + dim * UNIT_ENTROPY


@kernel(reorder=True)
def _scale(
    start: int, stop: int, information: np.ndarray, curvatures: np.ndarray, prior: np.ndarray,
    pool: np.ndarray, starts: np.ndarray, noise: np.ndarray, entropies: np.ndarray,
) -> None:  # fmt: skip
    for row in range(np.uint64(start), np.uint64(stop)):
        first, total = np.uint64(starts[row]), np.float32(0)
        for k in range(np.uint64(len(curvatures))):
            precision = information[row] * curvatures[k] + prior[row]
            noise[row, k] = pool[first + k] / np.sqrt(precision)
            total += quick_log1p(precision - np.float32(1))
        entropies[row] = -total / 2
