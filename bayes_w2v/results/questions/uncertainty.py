"""How well the vectors themselves are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_w2v.common.display import Table
from bayes_w2v.posterior.belief import Belief, Words
from bayes_w2v.posterior.estimate import flagged
from bayes_w2v.results.questions import queries

# A word's exact covariance takes time in the square of the dimension, and a floor of its own.
_MOST_EXACT_ENTRIES = 400 * 100**2
_FLOOR_DIM = 16


@dataclass(frozen=True, eq=False, repr=False)
class WordPosterior:
    """The result of ``Fit.posterior``, which is the distribution of one word's vector.

    Attributes:
        word: The word.
        mean: Its fitted vector (dim,), in the frame of ``Fit.vectors``.
        covariance: The covariance (dim, dim) of that vector.
        draws: Draws (draws, dim), with the spread of the fit's intervals.
        prior_only: Whether the word is absent from the data, so that all this rests on the prior.

    >>> post.posterior("cat").draws.shape
    (1000, 4)
    """

    word: str
    mean: np.ndarray
    covariance: np.ndarray
    draws: np.ndarray
    prior_only: bool

    def __repr__(self) -> str:
        sd = np.sqrt(self.covariance.diagonal().mean())
        note = "; rests on the prior alone" * self.prior_only
        return (
            f"WordPosterior({self.word!r}: length {np.linalg.norm(self.mean):.3g}, "
            f"sd {sd:.3g} in each of {len(self.mean)} dimensions, {len(self.draws):,} draws{note})"
        )


def word_posterior(fit: Belief, word: str) -> WordPosterior:
    index = fit.parameters.words.find(str(word))
    if (sampling := fit.sampling) is None:
        raise ValueError("A MAP fit has no posterior; use method='vi'")
    words, mean = index.reshape(1), fit.vectors[index].copy()
    draws = queries.vector_draws(fit, sampling, words)[0]
    draws, absent = draws - draws.mean(axis=0) + mean, bool(fit.parameters.words.lacks(index))
    covariance = np.atleast_2d(np.cov(draws.T))
    if fit.whole.calibration is None:
        covariance = sampling.model.covariances(words)[0].numpy()
    return WordPosterior(fit.words[index], mean, covariance, draws, absent)


def uncertainty_table(fit: Belief, named: Words | None) -> Table:
    """Unless words are named, a table that would take more than about a second is approximated."""
    side = fit.parameters.words
    words = side.select(named)
    exact = named is not None or len(words) * max(fit.dim, _FLOOR_DIM) ** 2 <= _MOST_EXACT_ENTRIES
    degrees = np.full(len(words), np.nan)
    if (sampling := fit.sampling) is not None:
        own = (sampling.model.variances if exact else sampling.model.quick_variances)(words)
        across = 1 - 1 / max(fit.frame.rank, 2)  # not along the vector
        spread = np.sqrt(sampling.variances(words, own) * across)
        degrees = np.degrees(np.arctan2(spread, np.linalg.norm(fit.vectors[words], axis=1)))
    unknown = np.full(len(side.names), np.nan)
    columns = {
        "count": side.counts[words],
        "documents": (unknown if side.documents is None else side.documents)[words],
        "top_share": (unknown if side.top_share is None else side.top_share)[words],
        "degrees": degrees,
    }
    table = Table(columns, pd.Index([side.names[index] for index in words], name="word"))
    return flagged(table, side.lacks(words))
