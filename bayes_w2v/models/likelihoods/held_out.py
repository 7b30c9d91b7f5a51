"""Pairs that the warm-up does not see, so that they can judge the prior's scale."""

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.kernels.logits import Logits
from bayes_w2v.kernels.matrix import CountMatrix
from bayes_w2v.kernels.packing import sources_of
from bayes_w2v.kernels.products import damped, multiply
from bayes_w2v.kernels.spare_tables import empty_like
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

    def gap(self, logits: Logits, directions: list[Tensor], has_context_bias: bool) -> float:
        features = left, right, *_ = logits.features().detached()
        if not logits.energy.is_dot_product:
            moved = [logits.raw[side] + _NUDGE * directions[side] for side in (0, 1)]
            nudged = logits.energy.features(*moved)
            directions = [(nudged[0] - left) / _NUDGE, (nudged[1] - right) / _NUDGE]
        typical, shares = self.observed.typical_rows(0)
        center = shares @ left[typical] * has_context_bias  # that bias follows its vector
        sources, spreads, gap = sources_of(features), self.observed.spreads, 0.0
        for counts, weights in (self._train, self.word_weights), (self._test, -self._test_weights):
            for side, seen in enumerate(counts.sides[: len(directions)]):
                if spreads is not None:
                    factors = spreads[side], spreads[1 - side]
                    seen = damped(seen, sources[side], sources[1 - side], factors)
                every = max(len(seen.bounds) // _ROWS, 1)
                rows = slice(every // 2, None, every)
                seen = seen._replace(bounds=seen.bounds[rows].copy())
                if side == 0:
                    gradient = multiply(seen, right) * weights[rows]
                else:
                    gradient = multiply(
                        seen, torch.sub(left, center, out=empty_like(left)).mul_(weights)
                    )
                gap += every * dot(gradient, directions[side][rows])
        return self._train.ranks.total_number(gap)

    def restore(self) -> None:
        self._train.add(self._test, 1.0)
