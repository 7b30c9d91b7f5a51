"""Nearest words, their intervals, and their chances of being among the nearest."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from numbers import Real

import numpy as np
lazy import torch
lazy from torch import Tensor

from bayes_w2v.common.checks import check_integer
from bayes_w2v.common.display import Table
from bayes_w2v.posterior.belief import Belief
from bayes_w2v.posterior.calibration import BANDS, Sampling
from bayes_w2v.posterior.estimate import Draws, as_estimate, flagged, interval_columns, unbounded
from bayes_w2v.posterior.posterior import blocks_of
from bayes_w2v.results.questions import cosines, queries
from bayes_w2v.results.questions.directions import Directions, Term, Terms, items_of
from bayes_w2v.results.questions.selection import Band

type Weighted = Terms | Iterable[Term | tuple[Term, float]]

NEIGHBORS = 10  # in lists that are compared: as many as most_similar shows
_RIVALS = 400  # words beyond 10 * topn that may reach a refit's top; each costs its draws
_SPARE = 50  # more candidates from each band, since a noisy word may fall behind a steady one
_NEXT_FITS = 400  # simulated for p_top, which is then good to 0.025
_NUMBERS_PER_COORDINATE = 64  # bounds the memory for refits
_NUMBERS_PER_VALUE = 256  # keeps a block's terms for all of a prior's components in the cache
_NEARLY_ONE = 1 - 1e-5  # closer to 1, float32's rounding would count as noise
_MOST_RANKED = 1000  # the draws of ten times as many words are compared
_CANCELLED = 1e-6  # what float32's rounding may leave of a sum whose longest term is 1


class Target:
    """The direction of a weighted sum of words and vectors (3CosAdd).

    As in gensim, a word counts with length 1 and a vector with its own length.
    """

    def __init__(self, fit: Belief, positive: Weighted, negative: Weighted = ()) -> None:
        self.fit, self.directions = fit, Directions(fit)
        weighted = self._weighted(positive, 1) + self._weighted(negative, -1)
        if not weighted:
            raise ValueError("Name at least one word or vector")
        terms, weights = zip(*weighted, strict=True)
        self.asked = self.directions.find(terms)
        is_word = np.array([isinstance(term, str) for term in terms])
        lengths = [1 if isinstance(term, str) else np.linalg.norm(term) for term in terms]
        scaled = np.multiply(weights, lengths)
        self.sum = cosines.Sum(self.directions, self.asked, scaled / (np.abs(scaled).max() or 1))
        if not np.linalg.norm(self.sum.total) > _CANCELLED:
            raise ValueError("positive and negative cancel out, and leave no direction")
        self.cosines = fit.unit_vectors @ self.sum.unit
        # A word with no pairs has only the prior's vector, whose direction is noise.
        self.cosines[fit.frequencies_from.parameters.words.totals == 0] = -np.inf
        self.cosines[self.asked[is_word]] = -np.inf
        self._n_candidates = int(np.isfinite(self.cosines).sum())

    def nearest(self, count: int) -> np.ndarray:
        """With refits, by the cosine to expect in other text; otherwise by the fitted one."""
        count = min(check_integer("topn", count), self._n_candidates)
        if not self._bands:
            best = np.argpartition(-self.cosines, count - 1)[:count]
            return best[np.lexsort((best, -self.cosines[best]))]
        words = np.concatenate([ranked[: count + _SPARE] for ranked, _ in self._bands])
        expected = self._posterior(words, self._values(words), self._noise(words))[0]
        return words[np.argsort(-expected, kind="stable")[:count]]

    def draws(self, words: np.ndarray) -> Draws:
        """Of the cosines between the target and each of ``words``, as chosen by ``nearest``."""
        found = self.sum.cosines(words)
        if not self._bands or found.deviations is None:
            return found
        # Posterior sds alone cover 77 to 84%: they leave out the error that all rows share.
        center, sd, noise = self._posterior(words, self._values(words), self._noise(words))
        factors = np.maximum(sd, noise) / (found.deviations.std(axis=0) + 1e-30)
        return replace(found, center=center, deviations=found.deviations * factors.clip(1))

    def table(self, words: np.ndarray, level: float, **more: np.ndarray | float) -> Table:
        absent = self.directions.prior_only(words) | self.directions.prior_only(self.asked).any()
        draws = map(self.draws, cosines.blocks(self.fit, words))
        found = interval_columns("similarity", as_estimate(draws, words.shape, level, absent))
        table = Table({"word": self.directions.names(words), **found})
        return flagged(table.assign(count=self.fit.word_counts[words], **more), absent)

    def ranked(self, topn: int, level: float, least: float) -> Table:
        """The ``topn`` nearest words, then those with a chance of ``least`` to be so near."""
        if check_integer("topn", topn) > _MOST_RANKED:
            raise ValueError(f"For a topn above {_MOST_RANKED:,}, use most_similar")
        words = self.nearest(_RIVALS + 10 * topn)
        if (sampling := self.fit.sampling) is None or not len(words):
            return self.table(self.nearest(topn), level, p_top=np.nan)
        draws = self._next_expected(words) if self._bands else self._next_cosines(sampling, words)
        cutoffs = np.sort(draws, axis=0)[-min(topn, len(words))]
        if self._bands and len(words) < self._n_candidates:
            # Words beyond these can be lucky in other text, and keep the cutoff as high as here.
            runner_up = words[topn : topn + 1]
            here = self._posterior(runner_up, self._values(runner_up), self._noise(runner_up))[0]
            cutoffs = cutoffs.clip(here.item())
        chances = (draws >= cutoffs).mean(axis=1)
        shown = (np.arange(len(words)) < topn) | (chances >= least)
        return self.table(words[shown], level, p_top=chances[shown])

    def _weighted(self, given: Weighted, sign: int) -> list[tuple[str | np.ndarray, float]]:
        """Each word or vector with its weight, which a pair such as ``("king", 2.0)`` states."""
        if (items := items_of(given)) is None:
            return [(str(given), sign)]
        plain: list[object] = []
        weights: list[float] = []
        for item in items:
            match item:
                case (term, Real() as weight) if not isinstance(term, Real):
                    plain.append(term)
                    weights.append(sign * float(weight))
                case _:
                    plain.append(item)
                    weights.append(sign)
        # A list of numbers is one vector, which takes the first weight.
        return list(zip(self.directions.terms(plain)[0], weights, strict=False))

    # With refits, the table allows for selection.

    @cached_property
    def _bands(self) -> list[tuple[np.ndarray, Band]]:
        """Each band's words from the nearest down, and its prior. Empty without refits."""
        if not self.directions.refits(self.asked[:1]).size:
            return []
        order = np.argsort(-self.cosines)[: self._n_candidates]
        codes = self._band_codes[order]

        def prior(words: np.ndarray) -> Band:
            return Band.of(self._values(words), lambda ranks: self._noise(words[ranks]))

        return [(words := order[codes == code], prior(words)) for code in np.unique(codes)]

    @cached_property
    def _band_codes(self) -> np.ndarray:
        """For each word. One whose own vector is asked was not lucky, and stands apart."""
        codes = np.digitize(self.fit.whole.word_counts, list(BANDS.values()))
        codes[self.asked[self.asked < len(codes)]] = -1
        return codes

    def _values(self, words: np.ndarray) -> np.ndarray:
        return unbounded(self.cosines[words], queries.COSINE)

    def _refits(self, words: np.ndarray, *, completed: bool = False) -> np.ndarray:
        """(refits, n): ``_values`` in each refit, if ``completed`` with a slice's own draws."""
        found = self.sum.refits(words, completed=completed)
        return unbounded(found.clip(-_NEARLY_ONE, _NEARLY_ONE), queries.COSINE)

    def _noise(self, words: np.ndarray) -> np.ndarray:
        blocks = blocks_of(words, _NUMBERS_PER_COORDINATE * self.fit.dim)
        return np.concatenate([self._refits(b).std(axis=0, ddof=1) for b in blocks])

    def _posterior(self, words: np.ndarray, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """(3, ..., n): the mean and sd of ``Band.posterior``, and the noise that it took."""
        found = np.empty((3, *values.shape))
        for members, band in self._bands:
            own = self._band_codes[words] == self._band_codes[members[0]]
            found[2][..., own] = taken = band.at_least_typical(noise[own])
            found[:2][..., own] = band.posterior(values[..., own], taken)
        return found

    def _next_expected(self, words: np.ndarray) -> np.ndarray:
        """(n, draws): what ``nearest`` would rank by, in a fit of other documents."""
        own, rng, found = self._noise(words), np.random.default_rng(0), []
        mean, sd, noise = self._posterior(words, self._values(words), own)
        sd, runs = np.maximum(sd, noise), cosines.blocks(self.fit, words)  # as in ``draws``
        refits = np.hstack([self._refits(run, completed=True) for run in runs])
        # A pair that rests on a few documents falls further in the refits than normal noise would.
        errors, mean = refits - refits.mean(axis=0), np.minimum(mean, refits.mean(axis=0))
        for block in blocks_of(np.arange(_NEXT_FITS), _NUMBERS_PER_VALUE * len(words)):
            # Errors that words share come from the refits, and each word's luck is its own.
            luck = sd * rng.standard_normal((len(block), len(words)))
            values = (mean + luck + errors[block % len(errors)]).astype(np.float32)
            found.append(self._posterior(words, values, own)[0])
        return np.concatenate(found).T

    def _next_cosines(self, sampling: Sampling, words: np.ndarray) -> np.ndarray:
        """(n, draws), without refits: the cosines that a fit of other documents would find."""

        def units(indices: np.ndarray) -> np.ndarray:
            rows = self.directions.words(indices)
            vectors = sampling.next_vectors(rows, torch.from_numpy(self.fit.vectors[rows, None]))
            return self.directions.holding_constants(indices, vectors.numpy())

        target, runs = self.sum.of(units), queries.blocks(self.fit, words)
        return np.concatenate([np.vecdot(units(run), target) for run in runs])


def nearest_words(units: Tensor, words: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """(n, NEIGHBORS): the other rows nearest to each word, by their cosine less their penalty."""
    found = []
    for block in blocks_of(words, len(units)):
        cosines = (units[block] @ units.T).sub_(torch.from_numpy(penalties).float())
        cosines[np.arange(len(block)), block] = -torch.inf
        found.append(cosines.topk(min(NEIGHBORS, len(units) - 1)).indices.numpy())
    return np.concatenate(found)
