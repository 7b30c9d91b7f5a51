"""Each refit's energies and probabilities.

In a large vocabulary, a refit's normalizers are estimated from a sample of the contexts. Only their
variation between refits matters, and that is small beside the variation of a pair's own logit.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import log_expit

from bayes_w2v.kernels.logits import Logits, Tables, softmax_
from bayes_w2v.kernels.normalizers import log_masses
from bayes_w2v.kernels.strata import SAMPLE_SIZE, evenly_by_weight, frequent_rows
from bayes_w2v.posterior.parameters import Parameters
from bayes_w2v.posterior.posterior import blocks_of, log_odds, pair_logits

type Sample = tuple[np.ndarray, np.ndarray]  # contexts, and their inverse inclusion probabilities

_MOST_EXACT_CONTEXTS = 4 * SAMPLE_SIZE  # with fewer, a sample saves too little
_LIKELY = 0.1  # a pair with a higher probability is too much of its normalizer for a sample
_LARGEST_MISS = 0.25  # in the log of the fit's normalizer; a word that misses more is resampled
_OWN_SAMPLE_SIZE = 512  # moves a log normalizer by about 0.04 of one logit's noise


@dataclass(frozen=True, eq=False)
class RefitPairs:
    """``tables(side, rows, refits)`` gives raw vectors and biases in some of ``count`` refits."""

    parameters: Parameters
    count: int
    tables: Callable[[int, np.ndarray, slice], tuple[np.ndarray, np.ndarray]]

    def logits(
        self, words: np.ndarray, contexts: np.ndarray, fitted: np.ndarray | None, which: int
    ) -> np.ndarray:
        """(refits, n): ``pair_logits``, up to a constant for each pair.

        ``fitted`` are those of the fit itself. Without them, nothing is sampled.
        """
        pairs = np.arange(len(words))
        if which == 0:
            return np.stack(
                [pair_logits(one, pairs, pairs, 0) for one in self._each(words, contexts)]
            )
        everything, found = (
            np.arange(len(self.parameters.contexts.names)),
            np.empty((self.count, len(words))),
        )
        is_exact = np.ones(len(words), bool)
        if fitted is not None and len(everything) > _MOST_EXACT_CONTEXTS:
            is_exact = log_expit(fitted) > np.log(_LIKELY)
            at = ~is_exact
            found[:, at] = self._sampled(words[at], contexts[at], log_expit(fitted[at]))
        if is_exact.any():
            distinct, back = np.unique(words[is_exact], return_inverse=True)
            each = self._each(distinct, everything)
            found[:, is_exact] = [pair_logits(one, back, contexts[is_exact]) for one in each]
        return found

    def _sampled(self, words: np.ndarray, contexts: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """The log odds, given the ``fitted`` log probabilities."""
        distinct, firsts, back = np.unique(words, return_index=True, return_inverse=True)
        logits, pairs = self.parameters.logits, np.arange(len(words))
        masses = self._log_masses(distinct, self._sample)
        # The fit's own normalizers are known, and show where a word's contexts elude the sample.
        own = pair_logits(logits, words, contexts, 0) - self.parameters.words.bias[words]
        rows, weights = self._sample
        left, right, a, b = logits.raw
        sampled = Tables(left[distinct], right[rows], a[distinct], b[rows] + _log(weights))
        misses = log_masses(Logits(logits.energy, sampled), np.arange(len(distinct)))
        missed = np.abs(misses - (own - fitted)[firsts]) > _LARGEST_MISS
        places = iter(np.flatnonzero(missed))
        for _, chances in logits.blocks(distinct[missed]):
            softmax_(chances)
            for row, at in zip(chances.numpy(), places, strict=False):
                masses[:, at] = self._log_masses(distinct[[at]], _own_sample(row))[:, 0]
        each = self._each(words, contexts)
        cells = [pair_logits(one, pairs, pairs, 0) - one.raw.row_offset.numpy() for one in each]
        return log_odds(np.stack(cells) - masses[:, back])

    @cached_property
    def _sample(self) -> Sample:
        return frequent_rows(self.parameters.contexts.totals, SAMPLE_SIZE)

    def _log_masses(self, words: np.ndarray, sample: Sample) -> np.ndarray:
        """(refits, n)."""
        each = self._each(words, sample[0], _log(sample[1]))
        return np.stack([log_masses(one, np.arange(len(words))) for one in each])

    def _each(
        self, words: np.ndarray, contexts: np.ndarray, shifts: torch.Tensor | float = 0.0
    ) -> Iterator[Logits]:
        """Each refit, with just these rows. ``shifts`` are added to the contexts' biases."""
        numbers = (len(words) + len(contexts)) * self.parameters.words.vectors.shape[1]
        for run in blocks_of(np.arange(self.count), numbers + 1):
            refits = slice(run[0], run[-1] + 1)
            both = *self.tables(0, words, refits), *self.tables(1, contexts, refits)
            for u, a, v, b in zip(*map(torch.from_numpy, both), strict=True):
                yield Logits(self.parameters.energy, Tables(u, v, a, b + shifts))


def _own_sample(chances: np.ndarray) -> Sample:
    """Contexts in proportion to one word's probabilities."""
    drawn = evenly_by_weight(chances.astype(np.float64), _OWN_SAMPLE_SIZE)
    rows, times = np.unique(drawn, return_counts=True)
    return rows, times / (_OWN_SAMPLE_SIZE * chances[rows])


def _log(weights: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.log(weights)).float()
