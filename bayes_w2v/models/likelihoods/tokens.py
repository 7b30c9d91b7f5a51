"""The pseudo-likelihood of ``CBOW``, a minibatch of tokens at a time."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from bayes_w2v.data.corpus import Corpus
from bayes_w2v.data.text.window import Window
from bayes_w2v.kernels.bags import Bags
from bayes_w2v.kernels.curvature import moments
from bayes_w2v.kernels.logits import Energy, Logits, Tables
from bayes_w2v.kernels.sweeps.matrix import CountMatrix
from bayes_w2v.models.likelihoods.sampled import Fused, Sampled
from bayes_w2v.models.likelihoods.starts import spectral_start

_MOST_BATCHES = 24  # so that the usual steps pass twice over any corpus
_SMALLEST_BATCH = 60_000  # tokens; with fewer, updating the tables would take most of a step
_RUN = 64  # neighboring tokens in a batch, which share their contexts in the cache
_NOISE_SLOTS = 64  # for the average word, in the table from which noise words are drawn
_SAMPLED_TOKENS = 4096  # their contexts stand for all in the curvature
_MOST_EXACT_CELLS = 20_000_000  # 160 MB of float64
NEEDS_TOKENS = "CBOW reads the tokens themselves: it needs a Corpus with a plain window"


class Tokens(Sampled):
    """With no ``rng``, every call takes all tokens and the noise in expectation, and is exact."""

    site = "observations"
    usual_steps, step_factor = 50, 0.5  # minibatches are noisier than sweeps of the counts
    shows_overfitting = False
    moving = ("information", "_waiting", "_curvature")

    def __init__(
        self, corpus: Corpus, negatives: float, noise: np.ndarray, rng: np.random.Generator | None
    ) -> None:
        self._corpus, window, keep = corpus, corpus.weighting.window, corpus.weighting.keep
        if not isinstance(window, Window) or window.positional:
            raise TypeError(NEEDS_TOKENS)
        self.names, self._negatives, self.noise = (corpus.words, corpus.words), negatives, noise
        self.is_exact, self.rng = rng is None, rng or np.random.default_rng(0)
        stream = corpus.text.stream(corpus.lookup, len(keep))
        # Thinning the text once, and always alike, leaves one fixed likelihood.
        stream = stream[
            np.random.default_rng(0).random(len(stream), np.float32)
            < np.append(keep, 1).astype(np.float32)[stream]
        ]
        reach = np.arange(window.size, 0, -1) if window.weighted else np.ones(window.size)
        reach = reach * reach.sum() / (reach @ reach)  # so that the typical pair's context weighs 1
        self._bags = Bags(stream, reach.astype(np.float32), np.array(window.steps))
        self.kept = np.bincount(stream, minlength=len(keep))[: len(keep)].astype(np.float64)
        self.size = float(self.kept.sum())
        self.batches = int(np.clip(self.size // _SMALLEST_BATCH, 1, _MOST_BATCHES))
        self._waiting: list[np.ndarray] = []
        self._sample = self._words_at(self.rng.integers(len(stream), size=_SAMPLED_TOKENS))
        sizes = self._bags.sums(self._sample, np.ones((len(keep), 1), np.float32))
        if not sizes.any():
            raise ValueError("There are no pairs to fit: no two kept words share a window")
        self.word_totals = self.context_totals = self.kept * float(sizes.mean())
        self._curvature = 0.5
        self.measure(None)
        ends = np.rint(np.cumsum(noise) * _NOISE_SLOTS * len(noise)).astype(int)
        self._slots = np.repeat(np.arange(len(noise), dtype=np.int32), np.diff(ends, prepend=0))
        self._design = self._exact_design() if self.is_exact else None

    def base_rates(self) -> np.ndarray:
        return (self.kept + 0.5) / (self.kept + 0.5).sum() / (self._negatives * self.noise)

    def starting_vectors(self, dim: int, energy: Energy) -> list[Tensor]:
        return spectral_start(CountMatrix(self._corpus.row_blocks(), self.shape), dim, self.rng)

    def log_prob(self, logits: Logits) -> Tensor:
        if self._design is None:
            return Fused.apply(self._estimate, *logits.features())
        words, design = self._design
        left, right, bias, _ = map(Tensor.float, logits.features())
        natural = (design @ right @ left.T + bias).double()
        noise = logsigmoid(-natural) @ torch.from_numpy(self._negatives * self.noise)
        return (logsigmoid(natural[np.arange(len(words)), words]) + noise).sum()

    def measure(self, logits: Logits | None) -> None:
        self.information = [self.kept * self._curvature, self.word_totals * self._curvature]

    def gradient_moments(self, logits: Logits, side: int) -> tuple[Tensor, Tensor]:
        if side == 1:
            return super().gradient_moments(logits, side)
        sums = torch.from_numpy(self._bags.sums(self._sample, logits.raw.right.numpy()))
        return moments(sums, torch.full([len(sums)], 1 / len(sums)))

    def is_sound(self, logits: Logits) -> bool:
        blind = replace(logits, raw=Tables(*map(torch.zeros_like, logits.raw)))
        return bool(self.log_prob(logits) > self.log_prob(blind) - self.size)

    def _estimate(self, tables: Tables) -> tuple[float, Tables]:
        stream = self._bags.stream
        if not self._waiting:
            runs = self.rng.permutation(-(-len(stream) // _RUN))
            self._waiting = np.array_split(runs, self.batches)
        positions = (np.sort(self._waiting.pop())[:, None] * _RUN + np.arange(_RUN)).ravel()
        positions = self._words_at(positions[positions < len(stream)])
        count = math.ceil(self._negatives)
        targets = self._slots[self.rng.integers(len(self._slots), size=(len(positions), 1 + count))]
        targets[:, 0] = stream[positions]
        arrays = [table.float().contiguous().numpy() for table in tables[:3]]
        value, gradients, curvature = self._bags.log_likelihood(
            positions, targets, arrays, self._negatives / count
        )
        self._curvature = curvature / max(len(positions), 1)
        left, right, bias = (torch.from_numpy(x).mul_(self.batches) for x in gradients)
        return value * self.batches, Tables(left, right, bias, torch.zeros_like(bias))

    def _words_at(self, positions: np.ndarray) -> np.ndarray:
        return positions[self._bags.stream[positions] < self.shape[0]]

    def _exact_design(self) -> tuple[np.ndarray, Tensor]:
        stream, size = self._bags.stream, self.shape[0]
        if max(len(stream), size) * size > _MOST_EXACT_CELLS:
            raise ValueError(
                f"CBOW's exact likelihood takes at most {_MOST_EXACT_CELLS:,} tokens times words, "
                f"and this corpus has {len(stream) * size:,}. Use method='vi' or 'map'."
            )
        positions = np.flatnonzero(stream < size)
        design = self._bags.sums(positions, np.eye(size, dtype=np.float32))
        words = stream[positions].astype(np.int64)
        return words, torch.from_numpy(design)
