"""Draws of cosines, energies and probabilities. Words and contexts are arrays of indices here."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bayes_w2v.posterior.belief import Belief
from bayes_w2v.posterior.calibration import Sampling
from bayes_w2v.posterior.estimate import Bounds, Draws, Estimate, as_estimate
from bayes_w2v.posterior.posterior import blocks_of, pair_logits
from bayes_w2v.results.questions.directions import Directions

type PairQuery = Callable[[Belief, np.ndarray, np.ndarray], Draws]

COSINE = (-1.0, 1.0)
_NUMBERS_PER_DRAW = 4  # of a pair's logit: two copies in float64


def blocks(fit: Belief, indices: np.ndarray) -> list[np.ndarray]:
    """``indices`` in runs whose vectors' draws and covariances take little memory."""
    return blocks_of(indices, fit.dim * (1 if fit.distribution is None else _draws(fit)))


def _draws(fit: Belief) -> int:
    return max(fit.distribution.draws if fit.distribution else 0, fit.dim)


def check_size(what: str, numbers: int, remedy: str, most_gb: float = 2) -> None:
    """Refuse an answer in float32 that, with its copies, could fill a laptop's memory."""
    if (size := numbers * 4e-9) > most_gb:
        raise ValueError(
            f"{what} would take {size:.1f} GB, and the limit is {most_gb} GB. {remedy}"
        )


def paired(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
    if first.size != second.size and 1 not in (first.size, second.size):
        raise ValueError(f"The lists hold {len(first)} and {len(second)} words; they must pair up")
    return np.broadcast_arrays(first, second)


def estimate_pairs(
    query: PairQuery, fit: Belief, words: np.ndarray, contexts: np.ndarray, level: float
) -> Estimate:
    """Answer a query for words and contexts that pair up, a block of pairs at a time."""
    words, contexts = paired(words, contexts)
    absent = fit.parameters.words.lacks(words) | fit.parameters.contexts.lacks(contexts)
    runs = blocks_of(np.arange(words.size), _NUMBERS_PER_DRAW * _draws(fit))
    draws = (query(fit, words.flat[at], contexts.flat[at]) for at in runs)
    return as_estimate(draws, words.shape, level, absent)


def all_draws(query: PairQuery, fit: Belief, first: np.ndarray, second: np.ndarray) -> Draws:
    """Of every pair. A word has the same draws in each block, so they stay joint."""
    runs = blocks(fit, np.arange(len(first)))
    found = [query(fit, first[at], second[at]) for at in runs]
    drawn = [block.deviations for block in found if block.deviations is not None]
    center = np.concatenate([block.center for block in found])
    return replace(found[0], center=center, deviations=np.hstack(drawn) if drawn else None)


def similarity(fit: Belief, first: np.ndarray, second: np.ndarray) -> Draws:
    return cosines(Directions(fit), first, second)


def cosines(directions: Directions, first: np.ndarray, second: np.ndarray) -> Draws:
    value = np.sum(directions.units(first) * directions.units(second), axis=1, dtype=np.float64)
    if directions.fit.distribution is None:
        return Draws.of(value, None, COSINE)
    distinct, inverse = np.unique([first, second], return_inverse=True)
    draws = directions.draws(distinct)
    raw = [np.vecdot(draws[i], draws[j]) for i, j in inverse.reshape(2, -1).T]
    words = directions.words(np.stack([first, second]))
    return of_vectors(directions.fit, value, np.stack(raw, 1), COSINE, words, value)


def of_vectors(
    fit: Belief,
    value: ArrayLike,
    raw: ArrayLike,
    bounds: Bounds,
    words: np.ndarray,
    cosines: np.ndarray | None = None,
) -> Draws:
    """From statistics' ``value``, and their ``raw`` values at each of the fit's ``vector_draws``.

    The other arguments are those of ``Sampling.deviations``.
    """
    if (sampling := fit.sampling) is None:
        return Draws.of(value, None, bounds)
    return Draws.of(value, raw, bounds, lambda values: sampling.deviations(values, words, cosines))


def vector_draws(fit: Belief, sampling: Sampling, words: np.ndarray) -> np.ndarray:
    """(n, draws, dim): draws about the fitted vectors, with the spread of their intervals."""
    found = []
    for block in blocks(fit, words):
        for word, raw in zip(block, sampling.vector_draws(block).double().numpy(), strict=True):
            found.append(fit.vectors[word] + sampling.deviations(raw, word.reshape(1, 1)))
    return np.array(found, np.float32)


def energy(fit: Belief, words: np.ndarray, contexts: np.ndarray) -> Draws:
    logits = _pair_draws(fit, words, contexts, 0)
    deviations = None if logits.deviations is None else -logits.deviations
    return Draws(-logits.center, deviations, None)


def probability(fit: Belief, words: np.ndarray, contexts: np.ndarray) -> Draws:
    return replace(_pair_draws(fit, words, contexts, 1), bounds=(0.0, 1.0))


def log_probability(fit: Belief, words: np.ndarray, contexts: np.ndarray) -> Draws:
    return replace(probability(fit, words, contexts), log=True)


def _pair_draws(fit: Belief, words: np.ndarray, contexts: np.ndarray, which: int) -> Draws:
    """Of minus the energies (0), or of the log odds of P(c | w) (1)."""
    fitted, sampling = pair_logits(fit.parameters.logits, words, contexts, which), fit.sampling
    deviations = sampling.pair_deviations(words, contexts, fitted, which) if sampling else None
    return Draws(fitted, deviations, None)
