"""Posteriors: where the draws of vectors, energies and probabilities come from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.kernels.curvature import Sample, frequency_sample, row_moments
from bayes_w2v.kernels.exact import Tables
from bayes_w2v.models.softmax import BIAS_SCALE
from bayes_w2v.results.frame import Frame
from bayes_w2v.results.parameters import Parameters

DRAWS = 1000


def pair_logits(tables: Tables, words: np.ndarray, contexts: np.ndarray) -> tuple[Tensor, ...]:
    """For each pair: minus its energy, the log odds of P(c | w), and the rivals' chances.

    The rivals are the other contexts, with their probabilities given that it is not ``c``.
    """
    logits = torch.addmm(tables.column_offset, tables.left[words], tables.right.T)
    own = logits[np.arange(len(words)), contexts].double()
    logits[np.arange(len(words)), contexts] = -1e30
    rivals = torch.logsumexp(logits, dim=1, keepdim=True)
    return own + tables.row_offset[words], own - rivals[:, 0], logits.sub_(rivals).exp_()


@dataclass(frozen=True, eq=False)
class GaussianPosterior:
    """An independent Gaussian for each word and each context, computed when asked for.

    Its precision is the prior's plus the expected curvature of the row's own likelihood, so it
    needs no counts. The curvature is taken at the other side's means. The ELBO's own fixed point
    would add that side's spread, as if uncertain contexts told more about a word, and that makes
    intervals too narrow where pairs are few. Under ``rate_offsets``, exp(logit) is a cell's
    expected count.
    """

    parameters: Parameters
    frame: Frame
    diagonal: bool
    word_precisions: np.ndarray
    context_precisions: np.ndarray
    rate_offsets: np.ndarray
    seed: int
    draws: int = DRAWS

    @cached_property
    def _samples(self) -> list[Sample]:
        return [frequency_sample(side.totals) for side in self.parameters.sides]

    def precision(self, side: int, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """The rows' precisions (n, dim, dim), and how each one's bias follows its vector."""
        tables = self.parameters.tables._replace(row_offset=torch.from_numpy(self.rate_offsets))
        tables = tables.transposed() if side else tables
        means, covariances = row_moments(tables.rows(rows), self._samples[1 - side])
        totals = torch.from_numpy(self.parameters.sides[side].totals[rows])[:, None]
        # The share of the mean direction that the row's offset absorbs.
        absorbed = torch.full_like(totals, self.parameters.has_offset(side))
        if self.parameters.sides[side].has_bias:
            absorbed = totals / (totals + BIAS_SCALE**-2) * (not self.diagonal)
        precision = covariances.double()
        precision += ((1 - absorbed) * means)[:, :, None] * means[:, None, :]
        precision *= totals[:, :, None]
        diagonal = precision.diagonal(dim1=1, dim2=2)
        prior = torch.from_numpy((self.word_precisions, self.context_precisions)[side][rows])
        # The factor outweighs float32's rounding in the curvature, which could make it negative.
        diagonal += prior[:, None] + 1e-6 * diagonal.amax(dim=1, keepdim=True)
        return diagonal.diag_embed() if self.diagonal else precision, (-absorbed * means).float()

    def deviations(self, side: int, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Draws about the means: of vectors (n, draws, dim) and of biases (n, draws).

        They are keyed by row, so a word has the same draws in every query.
        """
        distinct, back = np.unique(rows, return_inverse=True)
        precision, following = self.precision(side, distinct)
        dim = precision.shape[1]
        normal = torch.empty(len(distinct), self.draws // 2, dim + 1, dtype=torch.float32)
        for row, out in zip(distinct.tolist(), normal, strict=True):
            key = np.random.SeedSequence([self.seed, side, row]).generate_state(1)[0]
            out.normal_(generator=torch.Generator().manual_seed(int(key)))
        root = torch.linalg.cholesky(precision).float()
        vectors = torch.linalg.solve_triangular(root, normal[..., :dim], upper=False, left=False)
        totals = torch.from_numpy(self.parameters.sides[side].totals[distinct])[:, None]
        bias = normal[..., dim] * (totals + BIAS_SCALE**-2).rsqrt().float()
        bias += (vectors @ following[:, :, None])[..., 0]
        bias *= self.parameters.sides[side].has_bias
        vectors, bias = vectors[back], bias[back]
        return torch.cat([vectors, -vectors], dim=1), torch.cat([bias, -bias], dim=1)

    def vector_draws(self, words: np.ndarray) -> Tensor:
        """Word vectors in the frame: (n, draws, dim)."""
        means = torch.from_numpy(self.parameters.words.vectors[words])
        return self.frame.view(self.deviations(0, words)[0].add_(means[:, None]))

    def covariances(self, words: np.ndarray) -> Tensor:
        """Of the word vectors in the frame: (n, dim, dim)."""
        view = torch.from_numpy(self.frame.maps[0]).double()
        root = torch.linalg.cholesky(self.precision(0, words)[0])
        half = torch.linalg.solve_triangular(root, view, upper=False)
        return half.mT @ half

    def logit_draws(self, words: np.ndarray, count: int) -> Iterator[Tensor]:
        """Logits (n, contexts) under draws of the words' vectors, the contexts at their means."""
        means = torch.from_numpy(self.parameters.words.vectors[words])
        for deviation in self.deviations(0, words)[0][:, :count].unbind(1):
            yield self.parameters.logits_at(means + deviation)

    def pair_draws(
        self, words: np.ndarray, contexts: np.ndarray, rivals: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Minus the energies, and the log odds, as (n, draws), up to a constant for each pair."""
        tables = self.parameters.tables
        (du, da), (dv, db) = self.deviations(0, words), self.deviations(1, contexts)
        u, v = tables.left[words][:, None], tables.right[contexts][:, None]
        shared = (du * v).sum(dim=2) + ((u + du) * dv).sum(dim=2) + db
        return shared + da, shared - (du * (rivals @ tables.right)[:, None]).sum(dim=2)


@dataclass(frozen=True, eq=False)
class DrawnPosterior:
    """Stored draws of all the parameters, from NUTS, a bootstrap or an autoguide.

    Each array starts with the draw, chain after chain. Every draw has its own frame, turned to
    match the fit's.
    """

    word_vectors: np.ndarray
    context_vectors: np.ndarray
    word_bias: np.ndarray
    context_bias: np.ndarray
    centers: np.ndarray
    maps: np.ndarray
    chains: int

    @property
    def draws(self) -> int:
        return len(self.word_vectors)

    def vector_draws(self, words: np.ndarray) -> Tensor:
        centered = torch.from_numpy(self.word_vectors[:, words] - self.centers[:, None])
        return (centered @ torch.from_numpy(self.maps)).transpose(0, 1)

    def covariances(self, words: np.ndarray) -> Tensor:
        draws = self.vector_draws(words).double()
        draws -= draws.mean(dim=1, keepdim=True)
        return draws.mT @ draws / (self.draws - 1)

    def logit_draws(self, words: np.ndarray, count: int) -> Iterator[Tensor]:
        for k in np.linspace(0, self.draws - 1, count).astype(int):
            logits = self.word_vectors[k, words] @ self.context_vectors[k].T + self.context_bias[k]
            yield torch.from_numpy(logits)

    def pair_draws(
        self, words: np.ndarray, contexts: np.ndarray, rivals: Tensor
    ) -> tuple[Tensor, Tensor]:
        arrays = self.word_vectors, self.context_vectors, self.word_bias, self.context_bias
        energies, odds = zip(
            *(
                pair_logits(Tables(*map(torch.from_numpy, draw)), words, contexts)[:2]
                for draw in zip(*arrays, strict=True)
            ),
            strict=True,
        )
        return torch.stack(energies, dim=1), torch.stack(odds, dim=1)


Posterior = GaussianPosterior | DrawnPosterior
