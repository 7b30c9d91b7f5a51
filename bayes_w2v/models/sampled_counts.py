"""Counts in the form that ``fit`` observes them: tiled, with the unseen cells sampled."""

import numpy as np
import torch
from scipy.special import xlogy

from bayes_w2v.data.counts import PairCounts
from bayes_w2v.kernels.exact import Tables
from bayes_w2v.kernels.sampled import SampledPoisson
from bayes_w2v.kernels.tiles import Tiles

_LEAST_TOTAL = 1e-6
_LEAST_HASTE = 0.4
_LIGHTEST = 1.25


class SampledCounts:
    """The softmax likelihood in Poisson form, where no normalizer couples the cells.

    For any number ``a``, ``-n log Z >= n a - Z exp(a) + n - n log n``, with equality at
    ``a = log(n / Z)``. ``normalizer`` holds ``a``, one per word or, if ``joint``, one in all.
    It has no prior; ``renormalize`` moves it toward that optimum between steps.
    """

    def __init__(
        self,
        counts: PairCounts,
        dim: int,
        *,
        joint: bool,
        columns: float,
        rng: np.random.Generator,
    ) -> None:
        self.tiles = Tiles(counts.matrix)
        self.kernel = SampledPoisson(self.tiles, dim)
        self.shape, self.joint, self.columns, self.rng = counts.shape, joint, columns, rng
        self.names = counts.words, counts.contexts
        # These stay as they are while part of the counts is held out.
        self.word_totals, self.context_totals = self.tiles.row_totals, self.tiles.column_totals
        self.light = 0.0
        self.log_inverse_z = np.zeros(1 if joint else self.shape[0])
        self.center = np.zeros(dim, np.float32)
        self.slopes: list[np.ndarray] = []  # observed less predicted totals, at the last estimate
        self._shares = torch.from_numpy(self.context_totals / self.context_totals.sum()).float()

    @property
    def totals(self) -> np.ndarray:
        """The pairs that each normalizer answers for."""
        return np.maximum(self._pool(self.tiles.row_totals), _LEAST_TOTAL)

    @property
    def normalizer(self) -> np.ndarray:
        return np.log(self.totals) + self.log_inverse_z

    def set_effort(self, columns: float, haste: float) -> None:
        """Large steps (``haste`` near 1) can bear noise, so they sample less than the last ones."""
        self.columns = columns / max(haste, _LEAST_HASTE)
        typical = min(self.word_totals.sum() / len(self.tiles.values), 2.0)
        self.light = 0.0 if self.columns >= self.shape[1] else _LIGHTEST * typical * haste

    def estimate(self, tables: Tables) -> tuple[float, Tables]:
        """An unbiased estimate of the log-likelihood and of its gradients."""
        if not self.joint:
            # A word's softmax ignores a shift of all context vectors. Taking their mean out keeps
            # the normalizer nearly still while the word's vector moves.
            self.center = (self._shares @ tables.right.detach().float()).numpy()
        offset = tables.row_offset + torch.from_numpy(self.normalizer)
        value, slopes = self.kernel(
            tables._replace(row_offset=offset), self.columns, self.rng, self.center, self.light
        )
        self.slopes = [slope.numpy().astype(np.float64) for slope in slopes[2:]]
        totals = self.totals
        return value + float((totals - xlogy(totals, totals)).sum()), slopes

    def renormalize(self, rate: float = 1.0) -> None:
        """Take ``rate`` of the step that would have been exact at the last estimate."""
        predicted = self._pool(self.tiles.row_totals - self.slopes[0])
        self.log_inverse_z -= rate * np.log(np.maximum(predicted / self.totals, 1e-4))

    def rate_offsets(self, tables: Tables) -> torch.Tensor:
        """Row offsets under which the exponential of a logit is the cell's expected count."""
        shift = tables.left @ torch.from_numpy(self.center)
        return tables.row_offset + torch.from_numpy(self.normalizer).float() - shift

    def _pool(self, by_word: np.ndarray) -> np.ndarray:
        return by_word.sum(keepdims=True) if self.joint else by_word
