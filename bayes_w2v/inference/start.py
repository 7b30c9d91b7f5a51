"""A starting point: the leading singular vectors of a softened, positive PMI matrix."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from bayes_w2v.data.kinds import counts_of
from bayes_w2v.data.observations import Observations
from bayes_w2v.kernels.logits import Tables
from bayes_w2v.kernels.tiles import Tiles
from bayes_w2v.models.energies import Positive, is_tied
from bayes_w2v.models.informed_priors import Pretrained, RowPrior
from bayes_w2v.models.model import Model, pinned
from bayes_w2v.models.sampled import Sampled
from bayes_w2v.models.sampled_counts import SampledCounts
from bayes_w2v.results.fit import Fit

_PASSES = 2
_SPARE_DIMENSIONS = 2  # the kernel's tables have room for these, so nothing more is compiled
_NORM = 1.6
_RANDOM_SCALE = 0.1
_PAIRS_FOR_FULL_NORM = 30


def starting_tables(model: Model, data: Any, counts: Sampled, init: Fit | None) -> Tables:
    """An earlier fit's values for the words that it knows, else the spectral start."""
    biases = [model.offset_center(side, counts).float() for side in (0, 1)]
    if init is None:
        return pinned(model, Tables(*_informed_vectors(model, data, counts), *biases))
    if init.dim != model.dim:
        raise ValueError(f"init has {init.dim} dimensions, and the model has {model.dim}")
    vectors = [0.01 * torch.randn(size, model.dim, dtype=torch.float32) for size in counts.shape]
    for side, earlier in enumerate(init.parameters.sides):
        places = np.array([earlier.places.get(name, -1) for name in counts.names[side]])
        known = places >= 0
        vectors[side].numpy()[known] = earlier.vectors[places[known]]
        if (
            earlier.has_bias
            and model.has_bias[side]
            and init.parameters.family == model.family_name
        ):
            biases[side].numpy()[known] = earlier.bias[places[known]]
    return pinned(model, Tables(*vectors, *biases))


def _informed_vectors(model: Model, data: Any, counts: Sampled) -> list[Tensor]:
    prior = model.prior
    if not isinstance(prior, RowPrior):
        return _fresh_vectors(model, data, counts)
    if isinstance(prior.source, Pretrained):
        return [side.centers + 0.01 * torch.randn_like(side.centers) for side in prior.sides]
    # Turn the start so that its first dimension already runs between the anchors.
    words, contexts = _fresh_vectors(model, data, counts)
    signs = prior.sides[0].centers[:, 0]
    axis = words[signs > 0].mean(dim=0) - words[signs < 0].mean(dim=0)
    turn = torch.linalg.qr(axis[:, None], mode="complete").Q
    turn *= torch.sign(axis @ turn[:, 0])
    return [words @ turn, contexts @ turn]


def _fresh_vectors(model: Model, data: Any, counts: Sampled) -> list[Tensor]:
    if isinstance(data, Observations):  # small enough for many steps from a random start
        tables = [_RANDOM_SCALE * torch.randn(size, model.dim) for size in counts.shape]
        if isinstance(model.energy, Positive):
            loadings = _anchored_loadings(data, model.dim, counts.rng)
            tables = [table.add_(loadings) for table in tables]
        return tables
    tiles = counts.tiles if isinstance(counts, SampledCounts) else Tiles(counts_of(data).matrix)
    words, contexts = _spectral_start(tiles, model.dim, counts.rng)
    if is_tied(model.energy):
        words = words.add_(contexts).mul_(0.5)
    elif model.family_name == "negative_sampling" and not model.bias and model.dim > 1:
        # Without biases, one dimension has to say that most pairs are noise.
        words[:, -1], contexts[:, -1] = _NORM, -_NORM
    return [words, contexts]


def _anchored_loadings(data: Observations, dim: int, rng: np.random.Generator) -> Tensor:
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
