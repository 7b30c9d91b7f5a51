"""Sums and bounds over all the contexts of many words: compiled where that pays, else by torch."""

import numpy as np
import torch
from scipy import sparse

from bayes_w2v.common.compiled import run_ranges, thread_map
from bayes_w2v.kernels.logits import Logits, softmax_
from bayes_w2v.kernels.masses import WORDS_PER_BLOCK, Contexts, cell_dots

_FEWEST_CONTEXTS = 2048  # with fewer, torch takes less time than compiling the kernels once
_SLACK = 0.01  # on the log of a bound, far more than the kernel's rounding


def log_normalizers(logits: Logits) -> torch.Tensor:
    """``log_masses`` of all the words."""
    return torch.from_numpy(log_masses(logits, np.arange(len(logits.raw.left))))


def log_masses(logits: Logits, words: np.ndarray) -> np.ndarray:
    """Each word's log sum of exp(logit) over all contexts, without its row offset."""
    if not _is_compiled(logits):
        dense = (softmax_(block).cpu().numpy() for _, block in logits.blocks(words))
        return np.concatenate([np.zeros(0), *dense])
    left, right, offsets = _arrays(logits)
    contexts = Contexts.of(right, offsets)
    found = thread_map(lambda block: contexts.scan(left[block])[0], _blocks(words))
    return np.concatenate([np.zeros(0), *found])


def log_probabilities(
    logits: Logits, words: np.ndarray, contexts: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """log P(c | w) for pairs that come in the order of their words.

    ``known`` has the words' ``log_masses`` from earlier calls, or NaN, and may be filled in.
    """
    firsts = np.flatnonzero(np.r_[len(words) > 0, words[1:] != words[:-1]])
    distinct, sizes = words[firsts], np.diff(firsts, append=len(words))
    if _is_compiled(logits):
        (left, right, offsets), dots = _arrays(logits), np.empty(len(words), np.float32)
        run_ranges(cell_dots, len(words), left, right, (words, contexts), dots, inline=False)
        missing = distinct[np.isnan(known[distinct])]
        known[missing] = log_masses(logits, missing)
        return dots + offsets[contexts] - np.repeat(known[distinct], sizes)
    found = [np.zeros(0)]
    for rows, block in logits.blocks(distinct):
        at = slice(*np.searchsorted(words, [rows[0], rows[-1] + 1]))
        within = np.searchsorted(rows, words[at])
        own = block[within, contexts[at]]
        found.append((own - softmax_(block)[within]).cpu().numpy())
    return np.concatenate(found)


class Ceilings:
    """Upper bounds on each word's highest P(c | w), which spare most words a look at every cell.

    By the Cauchy-Schwarz inequality, a short word vector can make few rare contexts likely.
    """

    def __init__(self, logits: Logits, totals: np.ndarray) -> None:
        """``totals`` say how frequent each context is, which only makes the bounds tighter."""
        self._contexts = None
        if _is_compiled(logits):
            self._left, right, offsets = _arrays(logits)
            shares = (totals + 0.5) / (totals + 0.5).sum()
            right = right - shares.astype(np.float32) @ right
            # By Jensen's inequality, no word's log normalizer is now below zero.
            offsets = offsets - shares @ (offsets - np.log(shares))
            self._contexts, self._lengths = Contexts.of(right, offsets), _lengths(right)

    def __call__(
        self, words: np.ndarray, left_out: sparse.csr_array, least: np.ndarray
    ) -> np.ndarray:
        """Over the cells that are not ``left_out``, which has a row for each of ``words``.

        A word's bound holds only for cells with a probability above its ``least``.
        """
        if (contexts := self._contexts) is None:
            return np.ones(len(words))
        lengths, log_least = _lengths(self._left[words]), np.log(least + 1e-300) - _SLACK

        def bounds(block: np.ndarray) -> np.ndarray:
            reach = contexts.offsets + lengths[block].max() * self._lengths
            columns = np.flatnonzero(reach > log_least[block].min())
            masses, peaks = contexts.scan(self._left[words[block]], columns, left_out[block])
            return np.exp(peaks - masses.clip(0) + _SLACK)

        order, found = np.argsort(lengths), np.empty(len(words))
        found[order] = np.concatenate([np.zeros(0), *thread_map(bounds, _blocks(order))])
        return found


def _is_compiled(logits: Logits) -> bool:
    right = logits.raw.right
    is_plain = right.is_cpu and right.dtype == torch.float32
    return logits.energy.is_bilinear and is_plain and len(right) >= _FEWEST_CONTEXTS


def _arrays(logits: Logits) -> list[np.ndarray]:
    """The words' features, the contexts', and the contexts' offsets."""
    left, right, _, offsets = logits.features().detached()
    return [table.contiguous().numpy() for table in (left, right, offsets)]


def _blocks(words: np.ndarray) -> list[np.ndarray]:
    return [words[at : at + WORDS_PER_BLOCK] for at in range(0, len(words), WORDS_PER_BLOCK)]


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))
