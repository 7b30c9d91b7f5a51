"""Statistics of word lists: which is closer, semantic axes, and WEAT."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from bayes_w2v.display import Table
from bayes_w2v.results import queries
from bayes_w2v.results.estimate import Draws
lazy from bayes_w2v.results.fit import Fit


def find_lists(fit: Fit, **lists: Any) -> list[np.ndarray]:
    """The places of each named list of words. One error names every word that is missing."""
    listed = {
        name: [words] if isinstance(words, str) else [*words] for name, words in lists.items()
    }
    for name, words in listed.items():
        if not words:
            raise ValueError(f"{name} must hold at least one word")
    places = fit.parameters.words.find([word for words in listed.values() for word in words])
    return np.split(places, np.cumsum([len(words) for words in listed.values()])[:-1])


def closer(fit: Fit, word: int, first: int, second: int) -> Draws:
    cosines = queries.similarity(fit, np.array([word, word]), np.array([first, second]))
    raw = None if cosines.deviations is None else -np.diff(cosines.recentered)
    return Draws.of(-np.diff(cosines.value), raw, (-2.0, 2.0))


def project(
    fit: Fit, words: np.ndarray, positive: np.ndarray, negative: np.ndarray, level: float
) -> Table:
    if set(positive) == set(negative):
        raise ValueError("The two ends of an axis must differ")
    axis = normalize(_mean_unit(fit, positive) - _mean_unit(fit, negative), dim=1)
    poles = np.concatenate([positive, negative])
    summaries = []
    for block in queries.blocks(fit, words):
        cosines = (_units(fit, block) * axis).sum(dim=2).T.numpy()
        stretch = queries.list_stretch(fit, poles, block, np.abs(cosines[0]))
        summaries.append(_draws(cosines, queries.COSINE, stretch).summary(level))
    value, _, low, high, positive_share = np.hstack(summaries)
    columns = {"projection": value, "low": low, "high": high, "p_positive": positive_share}
    names = [fit.words[place] for place in words]
    return Table({"word": names} | columns | {"count": fit.word_counts[words]})


def weat(fit: Fit, x: np.ndarray, y: np.ndarray, a: np.ndarray, b: np.ndarray) -> Draws:
    if set(a) == set(b) or set(x) == set(y):
        raise ValueError("WEAT needs two different target lists and two different attribute lists")
    contrast = _mean_unit(fit, a) - _mean_unit(fit, b)
    leanings = torch.cat(
        [(_units(fit, block) * contrast).sum(dim=2) for block in queries.blocks(fit, np.r_[x, y])]
    )
    sizes = (leanings[: len(x)].mean(dim=0) - leanings[len(x) :].mean(dim=0)) / leanings.std(dim=0)
    # The size is at most this, which it reaches when each list's words all lean alike.
    limit = (len(leanings) * (len(leanings) - 1) / (len(x) * len(y))) ** 0.5 + 1e-6
    stretch = queries.vector_stretch(fit, np.concatenate([x, y, a, b]))
    return _draws(sizes[:, None].numpy(), (-limit, limit), stretch)


def _units(fit: Fit, words: np.ndarray) -> Tensor:
    """(words, 1 + draws, dim): the fitted unit vectors, then their draws."""
    units = torch.from_numpy(fit.unit_vectors[words])[:, None]
    if fit.distribution is None:
        return units
    return torch.cat([units, normalize(fit.distribution.vector_draws(words), dim=2)], dim=1)


def _mean_unit(fit: Fit, words: np.ndarray) -> Tensor:
    sums = [_units(fit, block).sum(dim=0) for block in queries.blocks(fit, words)]
    return torch.stack(sums).sum(dim=0) / len(words)


def _draws(values: np.ndarray, bounds: tuple[float, float], stretch: Any) -> Draws:
    return Draws.of(values[0], values[1:] if len(values) > 1 else None, bounds, stretch)
