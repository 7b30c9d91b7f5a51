"""The exact likelihood of pair counts, and draws from it."""

from itertools import batched
from typing import Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from bayes_w2v.data.counts import PairCounts
from bayes_w2v.kernels.curvature import Spreads
from bayes_w2v.kernels.logits import Logits, softmax_
from bayes_w2v.kernels.normalizers import log_normalizers
from bayes_w2v.models.families import NEGATIVE_SAMPLING, Family, cell_spreads
from bayes_w2v.models.likelihoods.likelihood import Likelihood
from bayes_w2v.models.likelihoods.sampled import in_blocks

MOST_DENSE_CELLS = 250_000  # 2 MB, which Predictive copies for each of its draws


class CountModel(Protocol):
    """What a likelihood of counts needs of a ``PairModel``."""

    @property
    def cell_family(self) -> Family: ...

    @property
    def joint(self) -> bool: ...

    def spreads(self, counts: Likelihood) -> Spreads: ...


class ExactCounts(Likelihood):
    """Every cell, in float64, a block of rows at a time. Fractional counts are weights."""

    def __init__(self, counts: PairCounts, model: CountModel) -> None:
        self.matrix, self.names, self.model = counts.matrix, counts.names, model
        self.word_totals, self.context_totals = counts.word_totals, counts.context_totals
        self.spreads = model.spreads(self)
        if self.shape[0] * self.shape[1] <= MOST_DENSE_CELLS:
            self.value = torch.from_numpy(counts.matrix.toarray())

    def log_prob(self, logits: Logits) -> Tensor:
        return self.log_prob_of(self.value, logits)

    def log_prob_of(self, value: Tensor, logits: Logits) -> Tensor:
        family, (height, width) = self.model.cell_family, self.shape

        def block(rows: np.ndarray) -> Tensor:
            seen = value[rows] if value.numel() else torch.from_numpy(self.matrix[rows].toarray())
            seen, own = seen.double(), logits.rows(rows).double()
            if family.is_normalized:
                return torch.stack([(seen * own).sum(dim=1), seen.sum(dim=1), own.logsumexp(dim=1)])
            totals = [np.bincount(rows, seen.sum(dim=1).numpy(), height), seen.sum(dim=0).numpy()]
            spreads = cell_spreads(self.spreads, rows[:, None], np.arange(width))
            constant = family.constant(seen, totals, self.spreads)
            return family.log_prob(seen, own, spreads).sum() + constant

        # Three blocks make temporaries of over 32 MB, which glibc hands back at once. Smaller ones
        # stay on its heap, where the results that are kept between them prevent their reuse.
        triples = batched(logits.row_blocks(np.arange(height)), 3, strict=False)
        terms = in_blocks(block, list(map(np.concatenate, triples)))
        if not family.is_normalized:
            return torch.stack(terms).sum()
        seen_logits, totals, log_z = torch.cat(terms, dim=1)
        log_z = log_z.logsumexp(0) if self.model.joint else log_z
        return seen_logits.sum() - (totals * log_z).sum()

    def draw(self, logits: Logits) -> Tensor:
        return torch.from_numpy(self.draw_sparse(logits).toarray())

    @torch.no_grad()
    def draw_sparse(self, logits: Logits) -> sparse.csr_array:
        """Families of pairs keep each word's total or, in Boltzmann's, their sum."""
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        family, totals = self.model.cell_family, np.rint(self.word_totals).astype(np.int64)
        if family.is_normalized and self.model.joint:
            shares = torch.softmax(log_normalizers(logits) + logits.raw.row_offset, dim=0)
            totals = rng.multinomial(totals.sum(), shares.numpy())
        drawn = []
        for rows, block in logits.blocks(np.arange(len(totals))):
            if family.is_normalized or family == NEGATIVE_SAMPLING:
                softmax_(block)
                drawn.append(_draw_rows(block.double().numpy(), totals[rows], rng))
                continue
            rates = (block + logits.raw.row_offset[rows, None]).double().exp().numpy()
            spreads = cell_spreads(self.spreads, rows[:, None], np.arange(block.shape[1]))
            dense = family.draw(rates, None if spreads is None else spreads.numpy(), rng)
            drawn.append(sparse.csr_array(dense))
        return sparse.vstack(drawn, "csr", np.float64)


def _draw_rows(
    chances: np.ndarray, totals: np.ndarray, rng: np.random.Generator
) -> sparse.csr_array:
    rows = []
    for row, total in zip(chances, totals, strict=True):
        if total > len(row):
            counts = rng.multinomial(total, row / row.sum())
            rows.append((np.flatnonzero(counts), counts[counts > 0]))
        else:  # fewer pairs than columns: cheaper to draw each pair
            ends = np.cumsum(row)
            drawn = np.searchsorted(ends, rng.random(total) * ends[-1])
            rows.append(np.unique(drawn, return_counts=True))
    indices, data = map(np.concatenate, zip(*rows, strict=True))
    indptr = np.cumsum([0, *(len(columns) for columns, _ in rows)])
    return sparse.csr_array((data, indices, indptr), chances.shape)
