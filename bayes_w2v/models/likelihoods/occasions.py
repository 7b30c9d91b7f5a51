"""The pseudo-likelihood of ``EFE``, a minibatch of occasions at a time."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from bayes_w2v.data.observations import Observations
from bayes_w2v.data.units import held_out_rows
from bayes_w2v.kernels.curvature import moments
from bayes_w2v.kernels.logits import Energy, Logits, Tables
from bayes_w2v.kernels.sweeps.panels import column_shares
from bayes_w2v.models.conditionals import Conditional
from bayes_w2v.models.likelihoods.sampled import (
    FEWEST_HELD_OUT,
    HELD_OUT_SHARE,
    HeldOut,
    Sampled,
    in_blocks,
)
from bayes_w2v.models.likelihoods.starts import anchored_loadings

_CELLS_PER_BATCH = 600_000  # a few megabytes, which stay in the cache
_FEWEST_ROWS = 64  # of a batch; fewer would make its gradient too noisy
_ABSENT_COLUMNS = 512  # sampled for each batch; more give quieter, slower steps
_SAMPLED_CELLS = 1024  # their contexts stand for all in the curvature
_RANDOM_SCALE = 0.1  # of the start: off the saddle at zero, and well inside the prior
_AMPLE_OCCASIONS = 500  # held out; a short series gives up to 30% for as many
_MOST_BATCHES = 2  # behind each held-out derivative, which so costs a few steps


class Occasions(Sampled):
    """With no ``rng``, every call sums over all the occasions, and is exact.

    Items that are absent from a whole batch are sampled, and weighted by their inverse chance.
    """

    is_compiled = False
    site = "observations"
    moving = ("information", "_waiting", "_design")
    usual_steps, step_factor = 120, 0.5  # a random start has far to go, in noisy minibatches

    def __init__(
        self, data: Observations, conditional: Conditional, rng: np.random.Generator | None
    ) -> None:
        self.matrix, self.conditional, self.size = data.matrix, conditional, data.n_occasions
        self.is_exact, self.rng = rng is None, rng or np.random.default_rng(0)
        self._data, self.names = data, (data.words, data.words)
        totals = data.word_counts if conditional.gaussian else np.ones(self.size) @ data.matrix
        self.word_totals = self.context_totals = totals.astype(np.float64)
        self.information = [self.word_totals] * 2
        self.exposures = data.word_counts + conditional.zero_weight * (self.size - data.word_counts)
        self._is_sparse = not conditional.gaussian and conditional.targets is None
        width = len(data.words) if conditional.targets is None else len(conditional.targets) // 4
        if self._is_sparse:
            width = min(width, _ABSENT_COLUMNS + 4 * _FEWEST_ROWS * data.matrix.nnz // self.size)
        self._height = max(_CELLS_PER_BATCH // max(width, 1), _FEWEST_ROWS)
        self.batches = math.ceil(self.size / self._height)
        self._chances = np.minimum(column_shares(totals) * _ABSENT_COLUMNS / len(totals), 1)
        self._waiting: list[np.ndarray] = []
        self._design: tuple[np.ndarray, Tensor] | None = None

    def base_rates(self) -> np.ndarray:
        return (self.word_totals + 0.5) / self.exposures

    def starting_vectors(self, dim: int, energy: Energy) -> list[Tensor]:
        """Tables are small enough for many steps from a random start."""
        tables = [_RANDOM_SCALE * torch.randn(size, dim) for size in self.shape]
        if not energy.exponential:
            return tables
        loadings = anchored_loadings(self._data, dim, self.rng)
        return [table.add_(loadings) for table in tables]

    def hold_out(self) -> HeldOut | None:
        if self.size < FEWEST_HELD_OUT:
            return None
        # A short series needs a larger share, or one odd run would decide the scale.
        share = float(np.clip(_AMPLE_OCCASIONS / self.size, HELD_OUT_SHARE, 0.3))
        rows = held_out_rows(self._data.units, np.ones(self.size), share, self.rng)
        subsets = self._data.select(~rows), self._data.select(rows)
        train, test = (Occasions(data, self.conditional, self.rng) for data in subsets)
        for subset in train, test:  # the biases keep their prior
            subset.word_totals, subset.exposures = self.word_totals, self.exposures
        return _HeldOutOccasions(train, test)

    def log_prob(self, logits: Logits) -> Tensor:
        if self.is_exact:
            return torch.stack(in_blocks(lambda rows: self._sum(logits, rows), self._all())).sum()
        rows = self._next_rows()
        return self._sum(logits, rows) * (self.size / len(rows))

    def ranking_log_prob(self, logits: Logits) -> Tensor:
        """As ``log_prob``, but counts are given each occasion's total: which items, not how many.

        A few occasions with wild totals would otherwise decide the prior's scale.
        """
        rows = self._next_rows()
        _, values, _, natural, weights = self._batch(logits, rows)
        if not self.conditional.gaussian:
            totals = (weights * values).sum(dim=1, keepdim=True).clamp(min=1e-6)
            predicted = torch.logsumexp(natural + weights.clamp(min=1e-30).log(), 1, keepdim=True)
            natural = natural + totals.log() - predicted
        return (weights * self.conditional.log_prob(values, natural)).sum() * self.size / len(rows)

    def measure(self, logits: Logits) -> None:
        conditional = self.conditional
        information = np.zeros((2, self.shape[0]))
        edges = torch.tensor(1.0 if conditional.weights is None else conditional.weights).float()
        for rows in np.array_split(self.rng.permutation(self.size), self.batches):
            columns, values, scales, natural, weights = self._batch(logits, rows)
            gaussian = conditional.gaussian
            weights *= 1 / conditional.variances(values, natural) if gaussian else natural.exp()
            reach = conditional.gather(weights * scales.square(), edges, reverse=True).clamp(min=0)
            information[0, columns] += weights.sum(dim=0).numpy()
            information[1, columns] += (values.square() * reach).sum(dim=0).numpy()
        self.information = list(information)
        # Some cells of the last batch, drawn by their information, stand for all contexts.
        chances = weights.double().numpy().ravel() + 1e-30
        cells = self.rng.choice(len(chances), _SAMPLED_CELLS, p=chances / chances.sum())
        row, item = np.divmod(cells, len(columns))
        links = conditional.gather(
            one_hot(torch.from_numpy(item), len(columns)).float(), reverse=True
        )
        self._design = columns, values[row] * links * scales[row, item, None]

    def gradient_moments(self, logits: Logits, side: int) -> tuple[Tensor, Tensor]:
        if self._design is None:
            self.measure(logits)
        assert self._design is not None
        features = logits.features()
        if side == 0:
            columns, design = self._design
            table = design @ features.right[columns]
            weights = torch.full([len(design)], 1 / len(design))
        else:
            rows, weights = self.typical_rows(0)
            table = features.left[rows]
        # The raw vectors are logarithms, so a gradient carries a typical coordinate as a factor.
        return moments(
            table * (features[side].mean() if self.conditional.nonnegative else 1), weights
        )

    def is_sound(self, logits: Logits) -> bool:
        rows = self.rng.permutation(self.size)[: self._height]
        _, values, _, natural, weights = self._batch(logits, rows)
        blind = torch.zeros(()) if self.conditional.gaussian else values.mean().log()
        ours, guess = (
            (weights * self.conditional.log_prob(values, found.expand_as(values))).sum()
            for found in (natural, blind)
        )
        return bool(ours > guess - values.count_nonzero())

    def fitted_conditional(self, logits: Logits) -> Conditional:
        if not self.conditional.gaussian:
            return self.conditional
        variances = 0
        for rows in self._all():
            _, values, _, natural, _ = self._batch(logits, rows)
            variances += self.conditional.variances(values, natural).numpy() * len(rows) / self.size
        return replace(self.conditional, noise=np.sqrt(variances))

    def _next_rows(self) -> np.ndarray:
        if not self._waiting:
            self._waiting = np.array_split(self.rng.permutation(self.size), self.batches)
        return self._waiting.pop()

    def _all(self) -> list[np.ndarray]:
        return np.array_split(np.arange(self.size), self.batches)

    def _sum(self, logits: Logits, rows: np.ndarray) -> Tensor:
        _, values, _, natural, weights = self._batch(logits, rows)
        return (weights * self.conditional.log_prob(values, natural)).sum(dtype=torch.float64)

    def _batch(
        self, logits: Logits, rows: np.ndarray
    ) -> tuple[np.ndarray, Tensor, Tensor, Tensor, Tensor]:
        """The columns in use; and their cells' values, context scales, predictions and weights."""
        conditional, batch = self.conditional, self.matrix[rows]
        chances = np.ones(self.shape[0])
        if self._is_sparse and not self.is_exact and len(chances) > 2 * _ABSENT_COLUMNS:
            chances = self._chances.copy()
            chances[batch.indices] = 1
        columns = np.flatnonzero(self.rng.random(len(chances)) < chances)
        values = conditional.standardized(batch[:, columns].toarray(), columns)
        tables = replace(logits, raw=Tables(*(t[columns].float() for t in logits.raw))).features()
        scales = conditional.context_scales(values)
        weights = (
            conditional.cell_weights(values, scales) / torch.from_numpy(chances[columns]).float()
        )
        return columns, values, scales, conditional.natural(values, tables, scales), weights


class _HeldOutOccasions(HeldOut):
    source = "held-out occasions"
    members: tuple[Occasions, Occasions]

    def __init__(self, train: Occasions, test: Occasions) -> None:
        self.observed, self.members = train, (train, test)

    @torch.enable_grad()
    def gap(self, logits: Logits, directions: list[Tensor], has_context_bias: bool) -> float:
        def derivative(data: Occasions) -> float:
            along, count = torch.zeros((), requires_grad=True), min(data.batches, _MOST_BATCHES)
            for _ in range(count):
                left, right = (logits.raw[side] + along * directions[side] for side in (0, 1))
                moved = replace(logits, raw=Tables(left, right, *logits.raw[2:]))
                data.ranking_log_prob(moved).backward()
            return float(along.grad) / count / data.size  # type: ignore[arg-type]

        train, test = self.members
        return (derivative(train) - derivative(test)) * train.size
