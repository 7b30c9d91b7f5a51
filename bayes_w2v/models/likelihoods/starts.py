"""Vectors to start from, taken straight from the data."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from bayes_w2v.common.isolation import in_one_order
from bayes_w2v.data.observations import Observations
from bayes_w2v.kernels.spare_tables import empty_table
from bayes_w2v.kernels.sweeps.matrix import CountMatrix
from bayes_w2v.kernels.sweeps.products import multiply

NORM = 1.6  # about the length of a frequent word's fitted vector
_PASSES = 2  # of subspace iteration, each by rows and then by columns
_SPARE_DIMENSIONS = 2  # without which the last ones would converge slowly
_LIFT_SHARE = 0.2  # only pairs that are well above chance count for much
_PAIRS_FOR_FULL_NORM = 30  # with fewer, the prior keeps a fitted vector short


def anchored_loadings(data: Observations, dim: int, rng: np.random.Generator) -> Tensor:
    """Each item's log likeness to ``dim`` unlike items. Positive vectors cannot rotate into place,
    so from a random start two groups of items often stay on one axis."""
    matrix = data.matrix
    means = np.ones(data.n_occasions) @ matrix / data.n_occasions
    spreads = np.sqrt(np.ones(data.n_occasions) @ matrix.power(2) / data.n_occasions) + 1e-9
    profiles = rng.standard_normal((len(means), 4 * dim)) / spreads[:, None]
    for _ in range(_PASSES):  # products with the items' correlation matrix
        by_occasion = matrix @ profiles - means @ profiles
        profiles = matrix.T @ by_occasion / spreads[:, None] ** 2
    units = normalize(torch.from_numpy(profiles)).float()
    common = torch.from_numpy(data.word_counts >= np.median(data.word_counts))
    cosines = units @ units[int(data.word_counts.argmax()), :, None]
    for _ in range(dim - 1):
        furthest = torch.where(common, cosines.amax(dim=1), 2).argmin()
        cosines = torch.cat([cosines, units @ units[furthest, :, None]], dim=1)
    return cosines - cosines.mean()


@in_one_order
def spectral_start(counts: CountMatrix, dim: int, rng: np.random.Generator) -> list[Tensor]:
    """The singular vectors of a softened, positive PMI matrix, by subspace iteration."""
    words, contexts = (side + 1e-3 for side in counts.totals)
    factors = 0.5 / words, (contexts**0.75).sum() / contexts**0.75

    def image(side: int, table: Tensor) -> Tensor:
        softening = factors[side], factors[1 - side]
        return counts.ranks.total(multiply(counts.sides[side], table, softening))

    probe = rng.standard_normal((max(counts.shape), dim + _SPARE_DIMENSIONS), np.float32)
    left, right = (torch.from_numpy(probe[:size]) for size in counts.shape)
    for _ in range(_PASSES):
        left, right = _orthonormal(image(0, right)), _orthonormal(image(1, left))
    left_image, right_image = image(0, right), image(1, left)
    p, singular, qt = torch.linalg.svd(left.T @ left_image)
    del left, right
    scales = singular[:dim].clamp(min=float(singular[0]) * 1e-3 + 1e-12).rsqrt()
    tables = [
        _shaped(_product(left_image, qt.T[:, :dim] * scales), words),
        _shaped(_product(right_image, p[:, :dim] * scales), contexts),
    ]
    # A dimension that starts at exactly zero on both sides is a saddle, and would stay there.
    for table, noise in zip(tables, (probe, probe[::-1]), strict=True):
        table.numpy()[:] += 0.003 * noise[: len(table), :dim]
    return tables


@in_one_order
def symmetric_start(
    counts: CountMatrix, dim: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Likewise for symmetric counts: the eigenvectors, and the signs of their eigenvalues.

    Cells are weighted as the likelihood weighs them, as in correspondence analysis. Otherwise
    topics would crowd out the negative eigenvalues, which come from grammar.
    """
    totals = counts.totals[0] + 1e-3
    factors = (_LIFT_SHARE * totals.sum()) ** 0.5 / totals
    weights = torch.from_numpy(totals / totals.mean()).float().sqrt()[:, None]
    shape = len(totals), dim + _SPARE_DIMENSIONS

    def times(table: Tensor) -> Tensor:
        return multiply(counts.sides[0], table.mul_(weights), (factors, factors)).mul_(weights)

    image = times(torch.from_numpy(rng.standard_normal(shape, np.float32)))
    for _ in range(_PASSES):
        basis = _orthonormal(image)
        del image
        image = times(basis)
    values, axes = torch.linalg.eigh(basis.div_(weights).T @ image)
    sizes, kept = values.abs().topk(dim)
    scales = sizes.clamp(min=float(sizes[0]) * 1e-6 + 1e-12).rsqrt()
    words = _product(image.div_(weights), axes[:, kept] * scales)
    return _shaped(words, totals), torch.where(values[kept] < 0, -1.0, 1.0)


def _product(table: Tensor, matrix: Tensor) -> Tensor:
    return torch.mm(table, matrix, out=empty_table((len(table), matrix.shape[1])))


def _orthonormal(table: Tensor) -> Tensor:
    """A basis of the columns' span, padded with zeros where they are dependent."""
    variances, axes = torch.linalg.eigh((table.T @ table).double())
    scales = torch.where(variances > variances[-1] * 1e-6, variances.abs().rsqrt(), 0)
    return _product(table, (axes * scales).float())


def _shaped(table: Tensor, totals: np.ndarray) -> Tensor:
    """Centered directions at a typical length, shorter for rare words."""
    table -= torch.from_numpy(totals / totals.sum()).float() @ table
    lengths = torch.from_numpy(NORM * (totals / (totals + _PAIRS_FOR_FULL_NORM)) ** 0.25).float()
    table *= (lengths / torch.linalg.vector_norm(table, dim=1).clamp(min=1e-12))[:, None]
    return table
