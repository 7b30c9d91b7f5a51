"""A starting point: the leading singular vectors of a softened, positive PMI matrix."""

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.kernels.exact import Tables
from bayes_w2v.kernels.tiles import Tiles
from bayes_w2v.models.sampled_counts import SampledCounts
from bayes_w2v.models.softmax import SoftmaxModel, bias_center
from bayes_w2v.results.fit import Fit

_PASSES = 2
_SPARE_DIMENSIONS = 2  # the kernel's tables have room for these, so nothing more is compiled
_NORM = 1.6
_PAIRS_FOR_FULL_NORM = 30


def starting_tables(model: SoftmaxModel, counts: SampledCounts, init: Fit | None) -> Tables:
    """An earlier fit's values for the words that it knows, else the spectral start."""
    totals = counts.word_totals, counts.context_totals
    biases = [
        bias_center(side).float() * has for side, has in zip(totals, model.has_bias, strict=True)
    ]
    if init is None:
        return Tables(*_spectral_start(counts.tiles, model.dim, counts.rng), *biases)
    if init.dim != model.dim:
        raise ValueError(f"init has {init.dim} dimensions, and the model has {model.dim}")
    vectors = [0.01 * torch.randn(size, model.dim, dtype=torch.float32) for size in counts.shape]
    for side, earlier in enumerate(init.parameters.sides):
        places = np.array([earlier.places.get(name, -1) for name in counts.names[side]])
        known = places >= 0
        vectors[side].numpy()[known] = earlier.vectors[places[known]]
        if earlier.has_bias and model.has_bias[side]:
            biases[side].numpy()[known] = earlier.bias[places[known]]
    return Tables(*vectors, *biases)


def _spectral_start(tiles: Tiles, dim: int, rng: np.random.Generator) -> list[Tensor]:
    """Word and context vectors, by subspace iteration on both sides at once."""
    words, contexts = tiles.row_totals + 1e-3, tiles.column_totals + 1e-3
    values = tiles.scaled(0.5 / words, (contexts**0.75).sum() / contexts**0.75)
    np.log1p(values, out=values)
    for at in range(0, len(values), 1 << 20):  # a light pair is weak evidence
        values[at : at + (1 << 20)] *= np.minimum(tiles.values[at : at + (1 << 20)], 1)

    probe = rng.standard_normal((max(tiles.shape), dim + _SPARE_DIMENSIONS), np.float32)
    left, right = (torch.from_numpy(probe[:size]) for size in tiles.shape)
    for _ in range(_PASSES):
        left, right = tiles.multiply(values, left, right)
        left, right = _orthonormal(left), _orthonormal(right)
    left_image, right_image = tiles.multiply(values, left, right)
    p, singular, qt = torch.linalg.svd(left.T @ left_image)
    del left, right, values  # this is the peak of a fit's memory
    scales = singular[:dim].clamp(min=float(singular[0]) * 1e-3 + 1e-12).rsqrt()
    return [
        _shaped(left_image @ (qt.T[:, :dim] * scales), words, probe),
        _shaped(right_image @ (p[:, :dim] * scales), contexts, probe[::-1]),
    ]


def _orthonormal(table: Tensor) -> Tensor:
    """A basis of the columns' span, padded with zeros where they are dependent."""
    variances, axes = torch.linalg.eigh((table.T @ table).double())
    scales = torch.where(variances > variances[-1] * 1e-6, variances.abs().rsqrt(), 0)
    return table @ (axes * scales).float()


def _shaped(table: Tensor, totals: np.ndarray, noise: np.ndarray) -> Tensor:
    """Centered directions at a typical length, shorter for rare words."""
    table -= torch.from_numpy(totals / totals.sum()).float() @ table
    lengths = torch.from_numpy(_NORM * (totals / (totals + _PAIRS_FOR_FULL_NORM)) ** 0.25).float()
    table *= (lengths / torch.linalg.vector_norm(table, dim=1).clamp(min=1e-12))[:, None]
    # A dimension that starts at exactly zero on both sides is a saddle, and would stay there.
    table.numpy()[:] += 0.003 * noise[: len(table), : table.shape[1]]
    return table
