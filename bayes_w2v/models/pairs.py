"""The distribution of a matrix of pair counts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pyro.distributions import TorchDistribution, constraints
from scipy import sparse
from torch import Tensor

from bayes_w2v.data.counts import PairCounts
from bayes_w2v.kernels import exact, reference
from bayes_w2v.kernels.exact import Tables
from bayes_w2v.models.sampled_counts import SampledCounts

Counts = PairCounts | SampledCounts

MOST_DENSE_CELLS = 250_000


def observation(counts: Counts) -> Any:
    """The value to observe: a plain tensor where that is small, as ``Predictive`` expects."""
    if isinstance(counts, PairCounts) and counts.shape[0] * counts.shape[1] <= MOST_DENSE_CELLS:
        return torch.from_numpy(counts.matrix.toarray())
    return counts


class Pairs(TorchDistribution):
    """Independent pairs from a softmax over each word's contexts or, if ``joint``, over all cells.

    ``log_prob`` is the sum of the pairs' log-probabilities, each times its weight. It is exact for
    a (words, contexts) tensor and for ``PairCounts``, and an unbiased estimate for the
    ``SampledCounts`` that ``fit`` passes. Draws are dense and hold ``word_totals`` pairs.
    """

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012
    support = constraints.independent(constraints.nonnegative, 2)

    def __init__(self, tables: Tables, word_totals: np.ndarray, *, joint: bool) -> None:
        left, right, row_offset, column_offset = tables
        # Vectorized particles and draws arrive as (..., 1, rows) once a plate's dim is counted.
        shapes = left.shape[:-2], right.shape[:-2], row_offset.shape[:-1], column_offset.shape[:-1]
        batch = torch.Size(np.broadcast_shapes(*shapes))
        self.tables, self.word_totals, self.joint = tables, word_totals, joint
        self._batch = batch
        event = torch.Size([left.shape[-2], right.shape[-2]])
        super().__init__(torch.Size([*batch, 1]) if batch else batch, event, validate_args=False)

    def _each(self) -> list[Tables]:
        if not self._batch:
            return [self.tables]
        flat = [
            table.expand(self._batch + table.shape[-rank:]).flatten(end_dim=-rank - 1)
            for table, rank in zip(self.tables, (2, 2, 1, 1), strict=True)
        ]
        return [Tables(*one) for one in zip(*flat, strict=True)]

    def log_prob(self, value: Any) -> Tensor:
        tables = self._each()
        values = [value] * len(tables)
        if isinstance(value, Tensor):
            values = list(value.expand(self.shape()).reshape(-1, *self.event_shape))
        return torch.stack(list(map(self._log_prob, tables, values))).reshape(self.batch_shape)

    def _log_prob(self, tables: Tables, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            precise = Tables(*(table.double() for table in tables))
            return reference.log_likelihood(value, precise, joint=self.joint)
        if isinstance(value, SampledCounts):
            return _Fused.apply(value.estimate, False, *tables)
        gradients = torch.is_grad_enabled() and any(table.requires_grad for table in tables)
        return _Fused.apply(
            lambda at: exact.log_likelihood(
                value.matrix, at, joint=self.joint, gradients=gradients
            ),
            True,
            *tables,
        )

    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = torch.Size(sample_shape)
        draws = [
            draw_pairs(tables, self.word_totals, joint=self.joint).toarray()
            for _ in range(shape.numel())
            for tables in self._each()
        ]
        return torch.from_numpy(np.stack(draws)).reshape(self.shape(shape))


@torch.no_grad()
def draw_pairs(tables: Tables, word_totals: np.ndarray, *, joint: bool) -> sparse.csr_matrix:
    """Sparse counts with each word's total or, if ``joint``, with their grand total."""
    rng = np.random.default_rng(int(torch.randint(2**62, ())))
    totals = np.rint(word_totals).astype(np.int64)
    if joint:
        shares = torch.softmax(exact.log_normalizers(tables) + tables.row_offset, dim=0)
        totals = rng.multinomial(totals.sum(), shares.numpy())
    return exact.draw_counts(tables, totals, rng)


class _Fused(torch.autograd.Function):
    """One autograd node around a kernel that returns a value together with its gradients.

    Unless ``reusable``, it hands the gradients over without a copy, and so runs backward once.
    """

    @staticmethod
    def forward(
        ctx: Any,
        evaluate: Callable[[Tables], tuple[float, Tables | None]],
        reusable: bool,
        *tables: Tensor,
    ) -> Tensor:
        ctx.reusable = reusable
        value, ctx.slopes = evaluate(Tables(*(table.detach() for table in tables)))
        return torch.tensor(value, dtype=torch.float64)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.reusable:
            return None, None, *(slope * float(upstream) for slope in ctx.slopes)
        slopes, ctx.slopes = ctx.slopes, None
        return None, None, *(slope.mul_(float(upstream)) for slope in slopes)
