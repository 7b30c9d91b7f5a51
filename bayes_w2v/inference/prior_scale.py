"""Choose the scale of a Normal prior from the data, inside the run."""

import math

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.data.corpus import Corpus
from bayes_w2v.inference.guides import TableGuide
from bayes_w2v.kernels.exact import fresh_like
from bayes_w2v.kernels.tiles import Tiles

_HELD_OUT_SHARE = 0.1
_FEWEST_PAIRS = 50
# The step treats each table as fixed while the other moves, and so settles below the best
# precision: by a factor of 1.1 to 1.7 against grids on 0.2 to 17 million tokens.
_SHORTFALL = 1.35
_LARGEST_MOVE = 2.0
_PRECISIONS = 0.1, 1e4


def hold_out(corpus: Corpus, tiles: Tiles, rng: np.random.Generator) -> Tiles | None:
    """Take some documents' pairs out of ``tiles``; ``None`` if either part would be too small."""
    if corpus.n_tokens < _FEWEST_PAIRS:
        return None
    counts = corpus.with_text(corpus.text.divisible().split(_HELD_OUT_SHARE, rng)[1]).counts()
    if not _FEWEST_PAIRS <= counts.matrix.data.sum() < tiles.row_totals.sum() - _FEWEST_PAIRS:
        return None
    held_out = Tiles(counts.matrix, beside=tiles)
    tiles.add(held_out, -1.0)
    return held_out


@torch.no_grad()
def scale_by_prediction(guide: TableGuide, train: Tiles, held_out: Tiles, *, last: bool) -> float:
    """A step toward the prior scale that predicts ``held_out`` best.

    Raising the precision moves each vector along ``-d``, the vector divided by its posterior
    precision. At the best value, the held-out likelihood has no slope along ``d``, while the
    training likelihood has the slope ``precision * vector . d``. So the best precision is the gap
    between the two slopes over ``vector . d``. With each word's training pairs weighted to match
    its held-out total, the normalizers cancel in the gap, and only seen cells are needed.
    """
    precision = float(guide.prior_precision(0)[0])
    size_ratio = train.row_totals.sum() / held_out.row_totals.sum()
    matched = size_ratio * held_out.row_totals / np.maximum(train.row_totals, 1e-3)
    known = torch.from_numpy(train.row_totals > 1e-3)[:, None]
    word_weights = torch.from_numpy(matched).float()[:, None] * known

    words, contexts = (table.detach() for table in guide.means[:2])
    d_words, d_contexts = _direction(guide, 0, precision), _direction(guide, 1, precision)
    centered = words - guide.curvature(1).mean  # the context's bias follows its vector

    def slope(tiles: Tiles, weights: Tensor) -> float:
        word_pull, context_pull = tiles.multiply(tiles.values, centered * weights, contexts)
        return _dot(word_pull.mul_(weights), d_words) + _dot(context_pull, d_contexts)

    gap = slope(train, word_weights) - slope(held_out, known * float(size_ratio))
    length = _dot(words * word_weights, d_words) + _dot(contexts, d_contexts)
    return _moved(precision, gap, length) / (_SHORTFALL**0.5 if last else 1)


@torch.no_grad()
def scale_by_evidence(guide: TableGuide) -> float:
    """A step toward the scale of highest evidence, which is sound only for independent pairs.

    This is MacKay's update: the precision is the number of well-determined coordinates over the
    squared length of the vectors.
    """
    precision = float(guide.prior_precision(0)[0])
    determined = length = 0.0
    for side in (0, 1):
        information = torch.outer(guide.totals[side], guide.curvature(side, expected=False).values)
        determined += float((information / (information + precision)).sum())
        length += _dot(guide.means[side], guide.means[side])
    return _moved(precision, determined, length)


def _moved(precision: float, numerator: float, denominator: float) -> float:
    """The scale for a precision that moves toward the ratio, within bounds."""
    wanted = numerator / denominator if denominator > 0 and math.isfinite(numerator) else precision
    wanted = np.clip(wanted, precision / _LARGEST_MOVE, precision * _LARGEST_MOVE)
    return float(np.clip(wanted, *_PRECISIONS) ** -0.5)


def _direction(guide: TableGuide, side: int, precision: float) -> Tensor:
    _, axes, values = guide.curvature(side)
    means = guide.means[side]
    precisions = torch.outer(guide.totals[side], values, out=fresh_like(means)).add_(precision)
    turned = torch.mm(means, axes, out=fresh_like(means)).div_(precisions)
    return torch.mm(turned, axes.T, out=precisions)


def _dot(x: Tensor, y: Tensor) -> float:
    return float(x.reshape(-1) @ y.reshape(-1))
