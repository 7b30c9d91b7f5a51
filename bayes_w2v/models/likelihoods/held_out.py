"""Pairs that the warm-up does not see, so that they can judge the prior's scale."""

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.kernels.logits import Logits, Tables
from bayes_w2v.kernels.spare_tables import empty_like
from bayes_w2v.kernels.sweeps.matrix import CountMatrix, Rows
from bayes_w2v.kernels.sweeps.packing import sources_of
from bayes_w2v.kernels.sweeps.products import damped, multiply
from bayes_w2v.models.likelihoods.sampled import HeldOut, Sampled, dot

_NUDGE = 0.05  # of a finite difference: far above float32's rounding, and still nearly linear
_ROWS = 6000  # of each table, or up to twice this, taken evenly; the gap is a sum over rows


class HeldOutPairs(HeldOut):
    """Takes the pairs of ``test`` out of ``train``, the counts of ``observed``, until ``restore``.

    With each word's training pairs weighted to match its held-out total, the expected counts
    cancel in the gap between the two derivatives, and only seen cells are needed.
    """

    source = "held-out text"

    def __init__(self, observed: Sampled, train: CountMatrix, test: CountMatrix) -> None:
        self.observed, self._train, self._test = observed, train, test
        train.add(test, -1.0)
        totals = train.totals[0]
        ratio = totals.sum() / test.totals[0].sum()
        known = torch.from_numpy(totals > 1e-3)[:, None]
        matched = torch.from_numpy(ratio * test.totals[0] / np.maximum(totals, 1e-3))
        self.word_weights = matched.float()[:, None] * known
        self._test_weights = known * float(ratio)

    def rows(self, side: int) -> slice:
        every = max(self._train.shape[side] // _ROWS, 1)
        return slice(every // 2, None, every)

    def gap(self, logits: Logits, directions: list[Tensor], has_context_bias: bool) -> float:
        features = left, right, *_ = logits.features().detached()
        if not logits.energy.is_dot_product:
            raw = [logits.raw[side][self.rows(side)] for side in (0, 1)]
            nudged = logits.energy.features(*(raw[k] + _NUDGE * directions[k] for k in (0, 1)))
            directions = [(nudged[k] - features[k][self.rows(k)]) / _NUDGE for k in (0, 1)]
        typical, shares = self.observed.typical_rows(0)
        center = shares @ left[typical] * has_context_bias  # that bias follows its vector
        gap = 0.0
        for counts, weights in (self._train, self.word_weights), (self._test, -self._test_weights):
            for side, direction in enumerate(directions):
                seen, rows = self._count_terms(counts, side, features), self.rows(side)
                if side == 0:
                    gradient = multiply(seen, right) * weights[rows]
                else:
                    others = torch.sub(left, center, out=empty_like(left)).mul_(weights)
                    gradient = multiply(seen, others)
                gap += rows.step * dot(gradient, direction)
        return self._train.ranks.total_number(gap)

    def _count_terms(self, counts: CountMatrix, side: int, features: Tables) -> Rows:
        """What each count in the ``rows`` of a side adds to the gradient in its cell's logit."""
        rows, seen = self.rows(side), counts.sides[side]
        if (spreads := self.observed.spreads) is None:
            return seen._replace(bounds=seen.bounds[rows].copy())
        seen = Rows.of([seen.take(np.arange(counts.shape[side])[rows], counts.shape[1 - side])])
        (vectors, offsets, center), other = sources_of(features)[:: 1 - 2 * side]
        own = vectors[rows].copy(), offsets[rows].copy(), center
        return damped(seen, own, other, (spreads[side][rows], spreads[1 - side]))

    def restore(self) -> None:
        self._train.add(self._test, 1.0)
