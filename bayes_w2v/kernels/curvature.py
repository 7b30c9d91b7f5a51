"""Expected curvature of the likelihood in one row's features and offset."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.kernels.exact import Tables

_SAMPLE_SIZE = 3072
_SAMPLE_POWER = 0.7
_NUMBERS_PER_BLOCK = 1 << 20


class Sample(NamedTuple):
    """Some rows of a table, each standing for ``weights`` of them."""

    rows: Tensor
    weights: Tensor


def frequency_sample(totals: np.ndarray) -> Sample:
    """A fixed sample, stratified by total: frequent rows for certain, rare ones thinly."""
    order = np.argsort(-totals, kind="stable")
    shares = (totals[order] + 0.5) ** _SAMPLE_POWER
    chances = np.ones(len(totals))
    if len(totals) > _SAMPLE_SIZE:
        rest = np.cumsum(shares[::-1])[::-1][:_SAMPLE_SIZE]
        factors = (_SAMPLE_SIZE - np.arange(_SAMPLE_SIZE)) / rest
        chances = np.minimum(shares * factors[np.argmax(shares[:_SAMPLE_SIZE] * factors < 1)], 1)
    taken = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
    return Sample(torch.from_numpy(order[taken]), torch.from_numpy(1 / chances[taken]).float())


def moments(table: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the covariance of a table's rows, under weights that sum to 1."""
    mean = weights @ table
    spread = (table - mean) * weights.sqrt()[:, None]
    return mean, spread.T @ spread


def row_moments(tables: Tables, sample: Sample) -> tuple[Tensor, Tensor]:
    """For each row, the mean and covariance of the right table under that row's softmax.

    Times the row's total count, the covariance is the curvature in the row's features once its
    offset is marginalized.
    """
    right = tables.right[sample.rows]
    logits = tables.left @ right.T + tables.column_offset[sample.rows] + sample.weights.log()
    chances = torch.softmax(logits, dim=1)
    means = chances @ right
    center = right.mean(dim=0)  # keeps float32's digits for the spread
    right, shifts = right - center, means - center
    covariances = right.new_empty(len(chances), right.shape[1], right.shape[1])
    height = max(_NUMBERS_PER_BLOCK // right.numel(), 2)
    for block, out in zip(chances.sqrt_().split(height), covariances.split(height), strict=True):
        weighted = block[:, :, None] * right
        torch.bmm(weighted.mT, weighted, out=out)
    return means, covariances.baddbmm_(shifts[:, :, None], shifts[:, None, :], alpha=-1)
