"""Families: how a cell's count depends on its log rate."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from bayes_w2v.kernels.curvature import Spreads, poisson_log_information


@dataclass(frozen=True)
class Family:
    """The distribution of one cell's count, whose mean is ``exp(log_rate)``.

    A new family is a subclass with a ``log_prob``, which a model names as its ``cell_family``.
    Each method takes tensors of one shape. ``spreads`` is ``None``, unless the model gives its
    cells an extra variance.

    Args:
        name: What a saved fit calls the family.
        has_probabilities: Whether the rates define P(context | word).

    >>> class Geometric(Family):
    ...     def log_prob(self, counts, log_rates, spreads):
    ...         return counts * log_rates - (counts + 1) * torch.nn.functional.softplus(log_rates)
    >>> class GeometricCounts(bw.Poisson):
    ...     cell_family = Geometric("geometric")
    >>> bw.fit(GeometricCounts(2), corpus, "map", steps=5).settings["model"]
    'GeometricCounts'
    """

    name: str
    has_probabilities: bool = True  # whether the rates define P(context | word)
    is_normalized: ClassVar[bool] = False  # whether only the rates' shares matter
    is_compiled: ClassVar[bool] = False  # whether the fast kernels know its formula

    def log_prob(self, counts: Tensor, log_rates: Tensor, spreads: Tensor | None) -> Tensor:
        """Each cell's log-probability. It may leave out terms that do not depend on the rates.

        Args:
            counts: The observed counts.
            log_rates: The log of each count's mean.
            spreads: Each cell's extra variance, or ``None``.

        Returns:
            A tensor of the same shape.

        >>> bw.Poisson.cell_family.log_prob(torch.ones(1), torch.zeros(1), None)
        tensor([-1.])
        """
        raise NotImplementedError(f"{type(self).__name__} must define log_prob")

    def constant(self, counts: Tensor, totals: list[np.ndarray], spreads: Spreads) -> float:
        """The rest of the log-probability of cells with these ``totals`` by row and by column."""
        return 0.0

    @torch.enable_grad()
    def gradient(self, counts: Tensor, log_rates: Tensor, spreads: Tensor | None) -> Tensor:
        """Of ``log_prob`` in the log rate."""
        at = log_rates if log_rates.requires_grad else log_rates.detach().requires_grad_()
        total = self.log_prob(counts, at, spreads).sum()
        return torch.autograd.grad(total, at, create_graph=log_rates.requires_grad)[0]

    @torch.enable_grad()
    def log_information(self, log_rates: Tensor, spreads: Tensor | None) -> Tensor:
        """The log of the expected curvature in the log rate. It may overwrite ``log_rates``.

        This takes it at the mean count, which is exact where ``log_prob`` is linear in the count.
        """
        at = log_rates.detach().double().requires_grad_()
        gradient = self.gradient(at.detach().exp(), at, spreads)
        return torch.autograd.grad(-gradient.sum(), at)[0].clamp(min=1e-30).log().float()

    def is_poisson(self, spreads: Spreads) -> bool:
        """Whether a cell's information is its mean, so that a row's is its total count."""
        return self.is_compiled and spreads is None

    def draw(self, means: np.ndarray, spreads: Spread, rng: np.random.Generator) -> np.ndarray:
        """Draw independent counts, which ``simulate`` needs.

        Args:
            means: The mean of each count.
            spreads: Each cell's extra variance, or ``None``.
            rng: The NumPy generator to draw from.

        Returns:
            An array of counts, of the same shape.

        >>> bw.Poisson.cell_family.draw(np.zeros(2), None, np.random.default_rng(0)).tolist()
        [0, 0]
        """
        raise ValueError(f"To draw counts, {type(self).__name__} must define draw")


type Spread = np.ndarray | float | None


class Overdispersed(Family):
    """Counts with the variance ``m (1 + s m)``, for the mean ``m`` and the spread ``s``.

    That is Poisson without spreads, and the negative binomial with the shape ``1 / s``. Up to a
    constant it is also negative sampling, with ``1 / s`` expected negatives.
    """

    is_compiled = True

    def log_prob(self, counts: Tensor, log_rates: Tensor, spreads: Tensor | None) -> Tensor:
        if spreads is None:
            return counts * log_rates - log_rates.exp()
        return counts * log_rates - (counts + 1 / spreads) * softplus(log_rates + spreads.log())

    def constant(self, counts: Tensor, totals: list[np.ndarray], spreads: Spreads) -> float:
        if spreads is None:
            return 0.0
        return float(totals[0] @ np.log(spreads[0]) + totals[1] @ np.log(spreads[1]))

    def gradient(self, counts: Tensor, log_rates: Tensor, spreads: Tensor | None) -> Tensor:
        rates = log_rates.exp()
        return (counts - rates) / (1 if spreads is None else 1 + spreads * rates)

    def log_information(self, log_rates: Tensor, spreads: Tensor | None) -> Tensor:
        return poisson_log_information(log_rates, spreads)

    def draw(self, means: np.ndarray, spreads: Spread, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(means)


class Softmax(Overdispersed):
    """The Boltzmann distribution: pairs are shared out in the ratio of their cells' rates."""

    is_normalized = True


class Counts(Overdispersed):
    """Poisson or negative binomial counts, with their full normalizing constant."""

    def constant(self, counts: Tensor, totals: list[np.ndarray], spreads: Spreads) -> float:
        total = super().constant(counts, totals, spreads)
        for block in counts.ravel().split(1 << 20):
            total -= torch.lgamma(block + 1).sum(dtype=torch.float64).item()
            if spreads is not None:
                shape = 1 / (spreads[0][0] * spreads[1][0])
                total += (torch.lgamma(block.double() + shape) - math.lgamma(shape)).sum().item()
        return total

    def draw(self, means: np.ndarray, spreads: Spread, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(means if spreads is None else rng.gamma(1 / spreads, means * spreads))


SOFTMAX, NEGATIVE_SAMPLING = Softmax("softmax"), Overdispersed("negative_sampling")
POISSON, NEGATIVE_BINOMIAL = Counts("poisson"), Counts("negative_binomial")
UNKNOWN = Family("unknown")  # of a user's Pyro function whose likelihood is none of these
FAMILIES = {
    family.name: family
    for family in (
        *(SOFTMAX, NEGATIVE_SAMPLING, POISSON, NEGATIVE_BINOMIAL, UNKNOWN),
        # These have likelihoods of their own. In the first two, a context multiplies a word's rate.
        *map(Overdispersed, ["cbow", "efe_poisson"]),
        *(
            Overdispersed(name, has_probabilities=False)
            for name in ("efe_poisson_nonnegative", "efe_gaussian", "efe_gaussian_nonnegative")
        ),
    )
}


def cell_spreads(spreads: Spreads, rows: np.ndarray, columns: np.ndarray) -> Tensor | None:
    """The product of a row's and a column's spread, for indices that broadcast together."""
    return None if spreads is None else torch.from_numpy(spreads[0][rows] * spreads[1][columns])
