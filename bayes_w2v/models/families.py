"""How a cell's count depends on its logit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

type Spreads = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Family:
    """``"softmax"`` shares pairs out over each row or, if ``joint``, over all cells. Under the
    others, exp(logit) is a cell's expected count ``m``.

    The product of a row's and a column's ``spreads`` is ``s``, and the cell's variance is
    ``m (1 + s m)``. That one form is the negative binomial with shape ``1 / s`` and, up to a
    constant, negative sampling with ``1 / s`` expected negatives. Without spreads it is Poisson.
    """

    name: str
    joint: bool = True
    spreads: Spreads | None = None

    @property
    def is_normalized(self) -> bool:
        return self.name == "softmax"

    def cell_spreads(self, rows: Any, columns: Any) -> Tensor | None:
        """For indices that broadcast together."""
        if self.spreads is None:
            return None
        return torch.from_numpy(self.spreads[0][rows] * self.spreads[1][columns])

    def constant(self, counts: Tensor, row_totals: Any, column_totals: Any) -> float:
        """What ``cell_terms`` leaves out of the log-probability of these counts."""
        total = 0.0
        if self.spreads is not None:
            total = row_totals @ np.log(self.spreads[0]) + column_totals @ np.log(self.spreads[1])
        if self.name in ("poisson", "negative_binomial"):
            for part in counts.ravel().split(1 << 20):
                total -= torch.lgamma(part + 1).sum(dtype=torch.float64).item()
                if self.spreads is not None:
                    shape = 1 / (self.spreads[0][0] * self.spreads[1][0])
                    total += (torch.lgamma(part.double() + shape) - math.lgamma(shape)).sum().item()
        return float(total)


def cell_terms(counts: Tensor, logits: Tensor, spreads: Tensor | None) -> Tensor:
    """Each cell's log-probability, as far as it depends on the logit."""
    if spreads is None:
        return counts * logits - logits.exp()
    return counts * logits - (counts + 1 / spreads) * softplus(logits + spreads.log())


def draw_cells(name: str, expected: np.ndarray, spreads: Any, rng: np.random.Generator) -> Any:
    """Independent counts around ``expected``. Only the negative binomial adds to Poisson noise."""
    if name == "negative_binomial":
        expected = rng.gamma(1 / spreads, expected * spreads)
    return rng.poisson(expected)
