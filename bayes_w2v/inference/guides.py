"""The guide behind MAP and variational fits."""

import math
from typing import Any, NamedTuple

import pyro
import torch
from pyro import poutine
from pyro.distributions import Delta
from pyro.infer import autoguide
from torch import Tensor

from bayes_w2v.kernels.curvature import frequency_sample, moments
from bayes_w2v.kernels.exact import Tables
from bayes_w2v.models.priors import STARTING_SCALE
from bayes_w2v.models.sampled_counts import SampledCounts
from bayes_w2v.models.softmax import BIAS_SCALE, BIAS_SITES, VECTOR_SITES, SoftmaxModel, plates

_LEAST_PRECISION = 0.05
_TABLE_SITES = (*VECTOR_SITES, "words", "contexts")


class Curvature(NamedTuple):
    """What one pair adds to a row's precision: ``values`` along ``axes``.

    ``mean`` is the mean vector of the other table, along which the row trades with its bias.
    """

    mean: Tensor
    axes: Tensor
    values: Tensor


class TableGuide:
    """Points for the four tables, or Gaussians around them once ``family`` is set.

    Only the means are learned. A few dozen steps cannot learn millions of scales, so each
    precision is set to its fixed point, the prior's plus the expected curvature. During the steps
    all words share one curvature per pair. ``"full"`` keeps its correlations and ``"meanfield"``
    only its diagonal. A prior's own sites get an autoguide.
    """

    def __init__(self, model: SoftmaxModel, counts: SampledCounts, start: Tables) -> None:
        self.model = model
        self.means = start
        self.family: str | None = None
        self.totals = [
            torch.from_numpy(t).float() for t in (counts.word_totals, counts.context_totals)
        ]
        self.prior_precisions = [
            torch.full_like(totals, STARTING_SCALE**-2) for totals in self.totals
        ]
        # Each table's covariance, averaged over its pairs, adds to the other table's curvature.
        self._mean_covariances = [torch.zeros(model.dim, model.dim) for _ in range(2)]
        self._counts = counts
        self._samples = [frequency_sample(totals.numpy()) for totals in self.totals]
        self._own_sites = self._autoguide(autoguide.AutoDelta, autoguide.init_to_median)

    def spread(self, family: str) -> None:
        """Turn from MAP to variational inference."""
        self.family = family
        start = autoguide.init_to_value(values=self.own_values())
        self._own_sites = self._autoguide(autoguide.AutoNormal, start)
        for _ in range(3):
            for side in (0, 1):
                self._settle_curvature(side)

    def __call__(self, counts: SampledCounts) -> None:
        if self._own_sites is not None:
            self._own_sites()
        for side, plate in enumerate(plates(counts)):
            vectors = pyro.param(f"{VECTOR_SITES[side]}_mean", self.means[side])
            bias = self.means[side + 2]
            if self.model.has_bias[side]:
                bias = pyro.param(f"{BIAS_SITES[side]}_mean", bias)
            entropy = torch.zeros(len(bias))
            if self.family is not None:
                noise, bias_noise, entropy = self._deviation(side)
                vectors, bias = noise.add_(vectors), bias + bias_noise
            with plate:
                pyro.sample(VECTOR_SITES[side], _Draw(vectors, -entropy.double(), event_dim=1))
                if self.model.has_bias[side]:
                    pyro.sample(BIAS_SITES[side], _Draw(bias))

    def settle_prior_precisions(self) -> None:
        """Estimate the prior's curvature close to the means, as a Laplace approximation needs."""
        for side in (0, 1):
            for _ in range(0 if hasattr(self.model.prior, "precision") else 8):
                self.prior_precision(side, 0.02 * torch.randn_like(self.means[side]))

    def own_values(self) -> dict[str, Tensor]:
        """The current centers of the prior's own sites."""
        return {} if self._own_sites is None else self._own_sites.median()

    def curvature(self, side: int, *, expected: bool = True) -> Curvature:
        """At the other table's means or, if ``expected``, averaged over its spread."""
        rows, weights = self._other_sample(side)
        mean, covariance = moments(self.means[1 - side].detach()[rows], weights)
        if expected:
            covariance += self._mean_covariances[1 - side]
        # Only a free offset absorbs the mean; a word in skip-gram has its normalizer.
        free = self.model.has_bias[side] or (side == 0 and not self.model.joint)
        if not free or (self.family == "meanfield" and self.model.has_bias[side]):
            covariance += torch.outer(mean, mean)
            mean = torch.zeros_like(mean)
        if self.family == "meanfield":
            return Curvature(mean, torch.eye(len(mean)), covariance.diagonal())
        values, axes = torch.linalg.eigh(covariance.nan_to_num())
        return Curvature(mean, axes, values.clamp(min=0))

    def prior_precision(self, side: int, step: Tensor | None = None) -> Tensor:
        """Per row. For a prior that does not state it, a running secant estimate along steps."""
        precision = self.prior_precisions[side]
        if (stated := getattr(self.model.prior, "precision", None)) is not None:
            return precision.fill_(stated)
        if step is not None:
            mean = self.means[side].detach()
            change = self._prior_slope(side, mean - step) - self._prior_slope(side, mean + step)
            secant = (change * step).sum(dim=1) / (2 * step.square().sum(dim=1))
            precision.lerp_(secant.nan_to_num().clamp(min=_LEAST_PRECISION), 0.5)
        return precision

    @torch.no_grad()
    def _deviation(self, side: int) -> tuple[Tensor, Tensor, Tensor]:
        """A draw of the vectors and the biases about their means, and each row's entropy."""
        mean, axes, values = self._settle_curvature(side)
        totals = self.totals[side]
        scales = torch.addr(self.prior_precision(side)[:, None], totals, values).rsqrt_()
        noise = torch.randn_like(scales).mul_(scales) @ axes.T
        self.prior_precision(side, noise)
        unit_entropy = 0.5 * math.log(2 * math.pi * math.e)
        entropy = scales.log_().sum(dim=1) + len(values) * unit_entropy
        if not self.model.has_bias[side]:
            return noise, torch.zeros(()), entropy
        bias_scales = (totals + 0.5 + BIAS_SCALE**-2).rsqrt()
        bias_noise = torch.randn_like(totals) * bias_scales - noise @ mean
        return noise, bias_noise, entropy + bias_scales.log() + unit_entropy

    def _settle_curvature(self, side: int) -> Curvature:
        """This side's curvature. Also updates the spread that it adds to the other side's."""
        curvature = _, axes, values = self.curvature(side)
        rows, weights = self._other_sample(1 - side)
        prior = self.prior_precision(side)[rows, None]
        variances = weights @ torch.addr(prior, self.totals[side][rows], values).reciprocal_()
        self._mean_covariances[side] = axes * variances @ axes.T
        return curvature

    def _other_sample(self, side: int) -> tuple[Tensor, Tensor]:
        """Sampled rows of the other table, and the share of all pairs that each stands for."""
        rows, weights = self._samples[1 - side]
        weights = weights * (self.totals[1 - side][rows] + 1e-6)
        return rows, weights / weights.sum()

    @torch.enable_grad()
    def _prior_slope(self, side: int, at: Tensor) -> Tensor:
        name = VECTOR_SITES[side]
        with poutine.block():
            values = {**self.own_values(), name: at.requires_grad_()}
            trace = poutine.trace(poutine.condition(self.model.prior, values))
            sites = trace.get_trace(name, plates(self._counts)[side], self.model.dim)
        return torch.autograd.grad(torch.as_tensor(sites.log_prob_sum()), at)[0]

    def _autoguide(self, kind: Any, start: Any) -> Any:
        if hasattr(self.model.prior, "precision"):
            return None

        def priors() -> None:
            for name, plate in zip(VECTOR_SITES, plates(self._counts), strict=True):
                self.model.prior(name, plate, self.model.dim)

        own = poutine.block(priors, hide_fn=lambda site: site["name"] in _TABLE_SITES)
        if not poutine.trace(own).get_trace().stochastic_nodes:
            return None
        guide = kind(own, init_loc_fn=start)
        guide()
        return guide


class _Draw(Delta):
    """A value that is already drawn, with its expected log density; nothing is compared."""

    def __init__(self, v: Tensor, log_density: Any = 0.0, event_dim: int = 0) -> None:
        super().__init__(v, log_density, event_dim, validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "_Draw":
        return self

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.v

    def log_prob(self, x: Tensor) -> Tensor:
        return self.log_density
