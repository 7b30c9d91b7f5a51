"""The sampled likelihood of pair counts: every seen cell, and a sample of the unseen ones."""

import math
from functools import cached_property

import numpy as np
import torch
from scipy.special import xlogy
from torch import Tensor

from bayes_w2v.common.isolation import in_one_order
from bayes_w2v.data.corpus import corpus_of
from bayes_w2v.data.counts import PairData
from bayes_w2v.kernels.backend import LOCAL, Backend
from bayes_w2v.kernels.curvature import row_information
from bayes_w2v.kernels.logits import Energy, Logits, Tables
from bayes_w2v.kernels.strata import evenly_by_weight, frequent_rows
from bayes_w2v.kernels.sweeps.matrix import CountMatrix
from bayes_w2v.models.likelihoods.exact_counts import CountModel
from bayes_w2v.models.likelihoods.held_out import HeldOutPairs
from bayes_w2v.models.likelihoods.sampled import (
    FEWEST_HELD_OUT,
    HELD_OUT_SHARE,
    Fused,
    Sampled,
)
from bayes_w2v.models.likelihoods.starts import spectral_start, symmetric_start

# These trade quality against time; benchmarks/speed.py measures other step counts.
_FEWEST_STEPS, _FEWEST_WARM_UP_STEPS = 18, 5
_CELLS_AT_FEWEST_STEPS = 6e6
_LEAST_STEP_SHARE = 0.4  # the last steps sample 1 / this times as many columns as the first

_PHASE_STEPS = (1 + 5**0.5) / 2, 2**0.5  # their multiples fill the unit square evenly
_LEAST_TOTAL = 1e-6  # keeps the logarithm finite for a word with no pairs
_WITNESSES = 32  # words scored exactly, to notice a divergence


class SampledCounts(Sampled):
    """A softmax is taken in Poisson form, where no normalizer couples the cells.

    For any number ``a``, ``-n log Z >= n a - Z exp(a) + n - n log n``, with equality at
    ``a = log(n / Z)``. ``normalizer`` holds ``a``, one per word or, if ``joint``, one in all.
    It has no prior; ``renormalize`` moves it toward that optimum between steps.
    """

    moving = ("log_inverse_z", "center", "information", "phases")
    sums_cells = True

    def __init__(
        self,
        data: PairData,
        model: CountModel,
        columns: float,
        rng: np.random.Generator,
        backend: Backend = LOCAL,
    ) -> None:
        # The text is far smaller than its counts, and all that is needed to hold some out.
        self._data, self.names, self._ranks = corpus_of(data) or data, data.names, backend.ranks
        self.counts = self._matrix_of(data)
        if not self.counts.totals[0].any():
            raise ValueError("There are no pairs to fit: no two vocabulary words share a window")
        self.columns, self.rng = columns, rng
        # These stay as they are while some of the counts are held out.
        self.word_totals, self.context_totals = self.counts.totals
        self.information = [self.word_totals, self.context_totals]
        family = self.family = model.cell_family
        self.joint, self.spreads = model.joint, model.spreads(self)
        is_skip_gram = family.is_normalized and not self.joint
        self.is_symmetric = is_skip_gram and self.counts.is_symmetric and not backend.is_shared
        self._swept_sides = 2
        self.kernel = backend.kernel(self.counts, self.spreads)
        self.is_compiled = self.is_compiled and backend.is_compiled
        self.threshold, self.phases = 0.0, rng.spawn(1)[0].random(2)
        self.log_inverse_z = np.zeros(1 if self.joint else self.shape[0])
        self.center: np.ndarray | None = None
        self.residuals: list[np.ndarray] = []  # observed less predicted totals, as last estimated
        self._constant, seen = 0.0, self.counts.sides[0]
        if not family.is_normalized:
            totals = [side / backend.ranks.size for side in self.counts.totals]  # this rank's share
            own = family.constant(torch.from_numpy(seen.values), totals, self.spreads)
            self._constant = backend.ranks.total_number(own)
        # Small problems take more steps, which cost them little.
        cells = self.counts.cells + self.shape[0] * min(self.shape[1], 256)
        more = math.sqrt(max(_CELLS_AT_FEWEST_STEPS / cells, 1))
        self.usual_steps = int(_FEWEST_STEPS * more)
        self.warm_up_share = min(more * _FEWEST_WARM_UP_STEPS / _FEWEST_STEPS, self.warm_up_share)
        rows = evenly_by_weight(self.word_totals, _WITNESSES)
        shares = seen.take(rows, self.shape[1]).multiply(1 / self.word_totals[rows, None])
        self._witnesses = rows, shares.tocoo()

    @property
    def totals(self) -> np.ndarray:
        """The pairs that each normalizer answers for."""
        return np.maximum(self._pool(self.counts.totals[0]), _LEAST_TOTAL)

    @property
    def normalizer(self) -> Tensor:
        if not self.family.is_normalized:
            return torch.zeros(1)
        return torch.from_numpy(np.log(self.totals) + self.log_inverse_z).float()

    @property
    def constant(self) -> float:
        if not self.family.is_normalized:
            return self._constant
        return float((self.totals - xlogy(self.totals, self.totals)).sum())

    def set_effort(self, columns: float, step_share: float) -> None:
        self.columns = columns / max(step_share, _LEAST_STEP_SHARE)
        # From twice the mean count of a seen cell down to that mean.
        self.threshold = self.word_totals.sum() / self.counts.cells * (1 + step_share)

    def log_prob(self, logits: Logits) -> Tensor:
        return Fused.apply(self._estimate, *logits.features())

    def starting_vectors(self, dim: int, energy: Energy) -> list[Tensor]:
        return spectral_start(self.counts, dim, self.rng)

    def mirror(self, dim: int) -> tuple[Tensor, Tensor]:
        self._swept_sides = 1
        return symmetric_start(self.counts, dim, self.rng)

    @in_one_order
    def mirrored_biases(self, tables: Tables) -> Tensor:
        # Each is the word's own offset. The normalizers answer for whatever all of those share.
        shifts = torch.from_numpy(self.log_inverse_z).float()
        shifts -= tables.left @ self._mean_context(tables)
        smoothed = torch.from_numpy(self.counts.totals[0]).float() + 0.5
        shares = smoothed / smoothed.sum()
        return shares.log() + shifts - shares @ shifts

    def hold_out(self) -> HeldOutPairs | None:
        if (units := self._data.held_out(HELD_OUT_SHARE, self.rng)) is None:
            return None
        test = self._matrix_of(units)
        if not FEWEST_HELD_OUT <= test.totals[0].sum() < self.word_totals.sum() - FEWEST_HELD_OUT:
            return None
        return HeldOutPairs(self, self.counts, test)

    @torch.no_grad()
    def settle(self, logits: Logits) -> None:
        self.log_prob(logits)
        self.renormalize()

    def renormalize(self, rate: float = 1.0) -> None:
        if self.family.is_normalized:
            predicted = self._pool(self.counts.totals[0] - self.residuals[0])
            self.log_inverse_z -= rate * np.log(np.maximum(predicted / self.totals, 1e-4))

    @torch.no_grad()
    def match_totals(
        self, logits: Logits, centers: dict[int, Tensor], scale: float, passes: int
    ) -> None:
        """By Newton steps, with the vectors held still."""
        ease = scale**-2
        for done in range(1, passes + 1):
            self.log_prob(logits)
            self.renormalize(1 / done)
            # The normalizers, or else the words' biases, remove the excess that all cells share.
            excess = max(1 - self.residuals[0].sum() / self.information[0].sum(), 1e-6)
            for side, center in centers.items():
                bias, totals = logits.raw[side + 2], self.information[side]
                wanted = totals + (center - bias).numpy() * ease
                shared = excess if side or self.family.is_normalized else 1
                predicted = np.maximum(totals - self.residuals[side], 0) / shared
                predicted = wanted + (predicted - wanted) / done  # a running mean of the passes
                ratio = np.maximum(wanted + ease, ease / 2) / np.maximum(predicted + ease, ease / 2)
                bias += torch.from_numpy(np.log(ratio))

    def rate_offsets(self, logits: Logits) -> Tensor:
        offsets = logits.raw.row_offset + self.normalizer
        if self.center is None:
            return offsets
        return offsets - logits.features().left @ torch.from_numpy(self.center)

    def measure(self, logits: Logits) -> None:
        if not self.family.is_poisson(self.spreads):
            self.information = [
                row_information(
                    logits, side, self.samples[1 - side], self.spreads, self.family.log_information
                )
                for side in (0, 1)
            ]

    def is_sound(self, logits: Logits) -> bool:
        # The steps' own estimates have heavy tails, so this scores some words' pairs exactly.
        rows, shares = self._witnesses
        found = torch.log_softmax(logits.rows(rows), dim=1).numpy()[shares.coords]
        score = self._ranks.total_number(shares.data @ found) / len(rows)
        return bool(score > -math.log(self.shape[1]) - 1)

    def _estimate(self, tables: Tables) -> tuple[float, Tables]:
        if not self.joint:
            # A word's softmax ignores a shift of all context vectors. Taking their mean out keeps
            # the normalizer nearly still while the word's vector moves.
            self.center = self._mean_context(tables).numpy()
        tables = tables._replace(row_offset=tables.row_offset + self.normalizer)
        # Each sample so fills the gaps of the last ones, and their errors largely cancel.
        self.phases = (self.phases + _PHASE_STEPS) % 1
        value, gradients = self.kernel(
            tables, self.columns, self.phases, self.center, self.threshold, self._swept_sides
        )
        by_offset = gradients.row_offset, gradients[1 + self._swept_sides]
        self.residuals = [gradient.numpy().astype(np.float64) for gradient in by_offset]
        return value + self.constant, gradients

    @in_one_order
    def _mean_context(self, tables: Tables) -> Tensor:
        """Any center would be right, so a sample's is near enough."""
        rows, shares = self._typical_contexts
        return shares @ tables.right[rows].float()

    @cached_property
    def _typical_contexts(self) -> tuple[np.ndarray, Tensor]:
        rows, weights = frequent_rows(self.context_totals)
        rows, totals = rows[order := np.argsort(rows)], (self.context_totals[rows] * weights)[order]
        return rows, torch.from_numpy(totals / totals.sum()).float()

    def _matrix_of(self, data: PairData) -> CountMatrix:
        return CountMatrix(
            data.row_blocks(self._ranks.owns(data.shape[0])), data.shape, self._ranks
        )

    def _pool(self, by_word: np.ndarray) -> np.ndarray:
        return by_word.sum(keepdims=True) if self.joint else by_word
