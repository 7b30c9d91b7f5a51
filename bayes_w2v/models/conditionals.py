"""The distribution of one item's value, given those of its contexts on the same occasion."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.kernels.logits import Tables

_HIGHEST_LOG_RATE = 20.0  # half a billion, far above any count
_LEAST_VARIANCE = 1e-4  # keeps the density finite for an item that is predicted exactly


@dataclass(frozen=True, eq=False)
class Conditional:
    """All that turns an occasion's values and the tables into each item's prediction.

    Attributes:
        gain: A factor on the context, which is a sum or, if ``averaged``, a mean.
        pseudo_count: Empty contexts that join a mean, and shrink that of a few toward zero.
        centers, scales: Gaussian values are standardized by these, item by item.
        noise: The standard deviation of a standardized value about its prediction, once fitted.
        targets, sources, weights: The edges of the neighbor graph, if there is one.
    """

    gaussian: bool
    nonnegative: bool
    averaged: bool
    zero_weight: float
    gain: float
    centers: np.ndarray
    scales: np.ndarray
    noise: np.ndarray | None = None
    targets: np.ndarray | None = None
    sources: np.ndarray | None = None
    weights: np.ndarray | None = None
    pseudo_count: float = 0.0

    def standardized(self, values: np.ndarray, columns: np.ndarray | slice = slice(None)) -> Tensor:
        return torch.from_numpy((values - self.centers[columns]) / self.scales[columns]).float()

    def gather(
        self, values: Tensor, factors: Tensor | float = 1.0, *, reverse: bool = False
    ) -> Tensor:
        """For each item, the sum of its contexts' ``values``, each times its edge's ``factors``."""
        if self.targets is None:
            return values.sum(dim=1, keepdim=True) - values
        ends = torch.from_numpy(self.sources), torch.from_numpy(self.targets)
        sources, targets = ends[::-1] if reverse else ends
        terms = values[:, sources] * (torch.from_numpy(self.weights).float() * factors)
        return torch.zeros_like(values).index_add(1, targets, terms)

    def context_scales(self, values: Tensor) -> Tensor:
        """The factor on each cell's sum of contexts; zero where it has no context."""
        sizes = self.gather(torch.ones_like(values[:1]) if self.gaussian else values)
        scales = self.gain / (sizes + self.pseudo_count) if self.averaged else self.gain
        return torch.where(sizes > 1e-6, scales, 0).expand_as(values)

    def natural(self, values: Tensor, tables: Tables, scales: Tensor) -> Tensor:
        """Each cell's mean if Gaussian, else its log rate. ``tables`` hold the columns' rows."""
        items, contexts, bias, _ = tables
        if self.targets is None:
            sums = (values @ contexts) @ items.T - values * (items * contexts).sum(dim=1)
        else:
            sums = self.gather(values, (items[self.targets] * contexts[self.sources]).sum(dim=1))
        if self.gaussian:
            return sums * scales
        if self.nonnegative:
            return bias + torch.where(scales > 0, sums * scales, 1).clamp(min=1e-6).log()
        return bias + sums * scales

    def cell_weights(self, values: Tensor, scales: Tensor) -> Tensor:
        """A count with no context is left out: only a nonempty occasion is ever listed."""
        if self.gaussian:
            return torch.ones_like(values)
        return torch.where(values > 0, 1, self.zero_weight) * (scales > 0)

    def variances(self, values: Tensor, natural: Tensor) -> Tensor:
        """Until the noise is fitted, each item's own maximum-likelihood value stands for it."""
        if self.noise is not None:
            return torch.from_numpy(self.noise).float().square()
        return (values - natural).square().mean(dim=0) + _LEAST_VARIANCE

    def log_prob(self, values: Tensor, natural: Tensor) -> Tensor:
        if not self.gaussian:
            # Linear past a ceiling, so that a wild start has finite gradients.
            capped = natural.clamp(max=_HIGHEST_LOG_RATE)
            return values * natural - capped.exp() * (1 + natural - capped) - (values + 1).lgamma()
        variances = self.variances(values, natural)
        spread = (2 * math.pi * variances).log() / 2 + torch.from_numpy(np.log(self.scales)).float()
        return -(values - natural).square() / (2 * variances) - spread

    def expected(self, natural: Tensor) -> np.ndarray:
        if self.gaussian:
            return natural.numpy() * self.scales + self.centers
        return natural.exp().numpy()
