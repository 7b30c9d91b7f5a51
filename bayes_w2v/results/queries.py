"""The draws behind each question that a fit answers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import normalize

from bayes_w2v.checks import check_integer
from bayes_w2v.results.calibration import context_share, effective_count
from bayes_w2v.results.estimate import Bounds, Draws, Estimate, as_estimate
from bayes_w2v.results.posterior import pair_logits

if TYPE_CHECKING:
    from bayes_w2v.results.fit import Fit

PairQuery = Callable[["Fit", np.ndarray, np.ndarray], Draws]

COSINE = (-1.0, 1.0)
_NUMBERS_PER_BLOCK = 4_000_000


def estimate_pairs(
    query: PairQuery, fit: Fit, first: np.ndarray, second: np.ndarray, level: float
) -> Estimate:
    """Answer a query for places that broadcast together, a block of pairs at a time."""
    if (
        first.ndim
        and second.ndim
        and len(first) != len(second)
        and 1 not in (first.size, second.size)
    ):
        raise ValueError(f"The lists hold {len(first)} and {len(second)} words; they must pair up")
    first, second = np.broadcast_arrays(first, second)
    per_pair = fit.dim * (1 if fit.posterior is None else fit.posterior.draws)
    if query is not similarity:
        per_pair = max(per_pair, len(fit.contexts))
    size = max(_NUMBERS_PER_BLOCK // per_pair, 1)
    summaries = [
        query(fit, first.flat[at : at + size], second.flat[at : at + size]).summary(level)
        for at in range(0, first.size, size)
    ]
    return as_estimate(np.hstack([np.zeros((4, 0)), *summaries]), first.shape, level)


def similarity(fit: Fit, first: np.ndarray, second: np.ndarray) -> Draws:
    value = np.sum(fit.unit_vectors[first] * fit.unit_vectors[second], axis=1, dtype=np.float64)
    if fit.posterior is None:
        return Draws.of(value, None, COSINE)
    distinct, places = np.unique([first, second], return_inverse=True)
    draws = normalize(fit.posterior.vector_draws(distinct), dim=2)
    cosines = [(draws[i] * draws[j]).sum(dim=1) for i, j in places.reshape(2, -1).T]
    counts = fit.word_counts[np.stack([first, second])]
    return Draws.of(value, torch.stack(cosines, 1), COSINE, _stretch(fit, "vectors", counts, value))


def energy(fit: Fit, words: np.ndarray, contexts: np.ndarray) -> Draws:
    value, raw, stretch = _pair_statistic(fit, words, contexts, 0)
    return Draws.unbounded(-value, None if raw is None else -raw, None, stretch)


def probability(fit: Fit, words: np.ndarray, contexts: np.ndarray) -> Draws:
    value, raw, stretch = _pair_statistic(fit, words, contexts, 1)
    return Draws.unbounded(value, raw, (0.0, 1.0), stretch)


def log_probability(fit: Fit, words: np.ndarray, contexts: np.ndarray) -> Draws:
    return replace(probability(fit, words, contexts), log=True)


def statistic(
    fit: Fit, function: Callable[[np.ndarray], Any], words: np.ndarray, bounds: Bounds
) -> tuple[Draws, tuple[int, ...]]:
    """The draws of a user's statistic, flattened, and its shape."""
    value = np.asarray(function(fit.vectors[words]), np.float64)
    if fit.posterior is None:
        return Draws.of(value.ravel(), None, bounds), value.shape
    draws = fit.posterior.vector_draws(words).transpose(0, 1).numpy()
    raw = np.array([np.ravel(function(draw)) for draw in draws], np.float64)
    return Draws.of(value.ravel(), raw, bounds, vector_stretch(fit, words)), value.shape


def vector_stretch(fit: Fit, words: np.ndarray) -> Any:
    """The widening for a statistic of these words; for two, it is that of their cosine."""
    units = fit.unit_vectors[np.unique(words)]
    closest = np.triu(units @ units.T, 1).max(keepdims=True)[0]
    return _stretch(fit, "vectors", fit.word_counts[words][:, None], closest)


def most_similar(
    fit: Fit, positive: np.ndarray, negative: np.ndarray, topn: int, level: float
) -> pd.DataFrame:
    asked = np.concatenate([positive, negative])
    if not len(asked):
        raise ValueError("most_similar needs at least one word")
    signs = torch.cat([torch.ones(len(positive)), -torch.ones(len(negative))]).float()
    units = torch.from_numpy(fit.unit_vectors)
    cosines = units @ normalize(signs @ units[asked], dim=0)
    # A word with no pairs has only the prior's vector, whose direction is noise.
    cosines[fit.parameters.words.totals == 0] = -torch.inf
    cosines[asked] = -torch.inf
    found = cosines.topk(min(check_integer("topn", topn), int(cosines.isfinite().sum()))).indices
    best = found.numpy()

    def offset_cosine(fit: Fit, words: np.ndarray, _: np.ndarray) -> Draws:
        value = cosines[words].numpy()
        if fit.posterior is None:
            return Draws.of(value, None, COSINE)
        draws = normalize(fit.posterior.vector_draws(np.concatenate([asked, words])), dim=2)
        target = normalize(torch.tensordot(signs, draws[: len(asked)], dims=1), dim=1)
        counts = fit.word_counts[np.vstack(np.broadcast_arrays(*asked, words))]
        raw = (draws[len(asked) :] * target).sum(dim=2).T
        return Draws.of(value, raw, COSINE, _stretch(fit, "vectors", counts, value))

    query = similarity if len(positive) == len(asked) == 1 else offset_cosine
    estimate = estimate_pairs(query, fit, best, asked[:1].reshape(()), level)
    return pd.DataFrame(
        {
            "word": [fit.words[place] for place in best],
            "similarity": estimate.value,
            "low": estimate.low,
            "high": estimate.high,
            "count": fit.word_counts[best],
        }
    )


def _pair_statistic(
    fit: Fit, words: np.ndarray, contexts: np.ndarray, which: int
) -> tuple[np.ndarray, np.ndarray | None, Any]:
    logits = pair_logits(fit.parameters.tables, words, contexts)
    if fit.posterior is None:
        return logits[which].numpy(), None, 1.0
    raw = fit.posterior.pair_draws(words, contexts, logits[2])[which].T.numpy()
    counts = np.stack([fit.word_counts[words], fit.parameters.contexts.counts[contexts]])
    return logits[which].numpy(), raw, _stretch(fit, "pairs", counts, context_share(counts))


def _stretch(fit: Fit, kind: str, counts: np.ndarray, mix: Any) -> Any:
    if fit.calibration is None:
        return 1.0
    return fit.calibration.stretch(kind, effective_count(counts), np.clip(mix, 0, 1))
