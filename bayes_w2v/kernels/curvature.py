"""Expected curvature of the likelihood in one row's vector and offset."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.kernels.logits import Logits, Rows, Tables, softmax_
from bayes_w2v.kernels.strata import frequent_rows

type Spreads = tuple[np.ndarray, np.ndarray] | None  # a factor for each row and for each column
type LogInformation = Callable[[Tensor, Tensor | None], Tensor]  # as of a family

_SINKHORN_ROUNDS = 4  # each costs two passes over a sample, and the totals need be only near
_NUMBERS_PER_BLOCK = 1 << 20  # 4 MB of float32, to stay in the cache


class Sample(NamedTuple):
    """Some rows of a table, each standing for ``weights`` of them."""

    rows: Tensor
    weights: Tensor


def frequency_sample(totals: np.ndarray) -> Sample:
    rows, weights = map(torch.from_numpy, frequent_rows(totals))
    return Sample(rows, weights.float())


def moments(table: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the covariance of a table's rows, under weights that sum to 1."""
    mean = weights @ table
    spread = (table - mean) * weights.sqrt()[:, None]
    return mean, spread.T @ spread


def poisson_log_information(log_rates: Tensor, spreads: Tensor | None) -> Tensor:
    """In place. A cell with the mean m and the spread s informs by m / (1 + s m)."""
    if spreads is None:
        return log_rates
    return log_rates.neg_().clamp_(max=80).exp_().add_(spreads).log_().neg_()


def row_curvature(
    logits: Logits,
    side: int,
    rows: np.ndarray,
    sample: Sample,
    spreads: Spreads,
    log_information: LogInformation = poisson_log_information,
) -> tuple[Tensor, Tensor, Tensor]:
    """For each row: the information in its cells, and their mean and covariance of the gradient.

    Times the information, the covariance is the curvature in the row's vector once its offset is
    marginalized. ``logits`` must give the logs of expected counts.
    """
    shares = _weighted(log_information, logits, side, rows, sample, spreads)
    information = softmax_(shares).exp()
    own, others = logits.raw[side][rows], logits.raw[1 - side][sample.rows]
    dim, height = own.shape[1], max(_NUMBERS_PER_BLOCK // others.numel(), 2)
    means, covariances = own.new_empty(len(own), dim), own.new_empty(len(own), dim, dim)
    if is_shared := logits.energy.is_dot_product:
        center = others.mean(dim=0)  # keeps float32's digits for the spread
        gradients = (others - center)[None]
        means = shares @ gradients[0]
    roots = shares.sqrt()[:, :, None]
    for at in (slice(start, start + height) for start in range(0, len(own), height)):
        if not is_shared:
            gradients = logits.gradients(side, own[at], others)
            means[at] = (shares[at, None] @ gradients)[:, 0]
            gradients -= means[at, None]
        weighted = roots[at] * gradients
        torch.bmm(weighted.mT, weighted, out=covariances[at])
    if is_shared:
        covariances.baddbmm_(means[:, :, None], means[:, None, :], alpha=-1)
        means += center
    return information, means, covariances


def row_information(
    logits: Logits,
    side: int,
    sample: Sample,
    spreads: Spreads,
    log_information: LogInformation = poisson_log_information,
) -> np.ndarray:
    """The information in each row's cells."""
    blocks = torch.arange(len(logits.raw[side])).split(_NUMBERS_PER_BLOCK // len(sample.rows))
    totals = [
        _weighted(log_information, logits, side, rows, sample, spreads).exp_().sum(1)
        for rows in blocks
    ]
    return torch.cat(totals).double().numpy()


def _weighted(
    log_information: LogInformation,
    logits: Logits,
    side: int,
    rows: Rows,
    sample: Sample,
    spreads: Spreads,
) -> Tensor:
    """The log information of some rows' sampled cells, times their weights: (rows, sample)."""
    own, others = logits.raw[side][rows], logits.raw[1 - side][sample.rows]
    found = logits.between(others, own).T if side else logits.between(own, others)
    found = found.detach().add_(logits.raw[3 - side][sample.rows])
    found += logits.raw[2 + side][rows, None]
    outer = None
    if spreads is not None:
        factors = [torch.from_numpy(spread) for spread in spreads]
        outer = torch.outer(factors[side][rows].float(), factors[1 - side][sample.rows].float())
    return log_information(found, outer).add_(sample.weights.log())


def pair_offsets(logits: Logits, samples: list[Sample], totals: Sequence[np.ndarray]) -> Tensor:
    """Column offsets under which both sides' ``totals`` are about met (Sinkhorn's iteration)."""
    targets = [torch.from_numpy(np.log(side + 0.5)).float() for side in totals]
    logits = Logits(logits.energy, Tables(*logits.raw[:2], *(t.clone() for t in targets)))
    for side in (0, 1) * _SINKHORN_ROUNDS:
        rows, offsets = samples[side].rows, logits.raw[side + 2]
        found = _weighted(poisson_log_information, logits, side, rows, samples[1 - side], None)
        offsets[rows] += targets[side][rows] - found.logsumexp(dim=1)
    found = torch.from_numpy(row_information(logits, 1, samples[0], None)).log()
    return logits.raw.column_offset + targets[1] - found.float()
