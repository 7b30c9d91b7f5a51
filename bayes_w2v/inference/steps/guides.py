"""The guide behind MAP and variational fits."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyro
import torch
from pyro import poutine
from pyro.distributions import Delta
from pyro.infer import autoguide
from torch import Tensor

from bayes_w2v.common.isolation import in_one_order
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.inference.steps.noise import UNIT_ENTROPY, normal_rows
from bayes_w2v.inference.steps.start import Site
from bayes_w2v.kernels.logits import Logits, Tables
from bayes_w2v.kernels.spare_tables import empty_like
from bayes_w2v.models.likelihoods.sampled import Sampled
from bayes_w2v.models.model import (
    BIAS_SCALE,
    BIAS_SITES,
    PLATES,
    TABLE_SITES,
    VECTOR_SITES,
    Model,
    plates,
)
from bayes_w2v.models.priors import STARTING_SCALE, Prior

_LEAST_PRECISION = 0.05  # a heavy tail has none, or less; this keeps the variance finite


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
    only its diagonal. A prior's own sites get an autoguide, unless it solves for them.
    """

    moving = ("prior_precisions", "_mean_covariances", "_modes")

    def __init__(
        self,
        model: Model,
        data: Dataset,
        likelihood: Sampled,
        start: Tables,
        own_start: Callable[[Site], Tensor],
    ) -> None:
        self.model, self._data, self._likelihood = model, data, likelihood
        self.tied = model.energy.tied
        self.means = start._replace(right=start.left) if self.tied else start
        self.family: str | None = None
        self.prior_precisions = [torch.full([size], STARTING_SCALE**-2) for size in data.shape]
        # Each table's covariance, averaged over its pairs, adds to the other table's curvature.
        self._mean_covariances = [torch.zeros(model.dim, model.dim) for _ in range(2)]
        sites = model.prior.point_sites()
        self.points = {name: start for name, (start, _) in sites.items()}
        self.step_factors = dict(sites.values())
        self._modes: dict[str, Tensor] = {}
        self._states_precision = self.prior.row_precisions(0) is not None
        self._own_sites = self._autoguide(autoguide.AutoDelta, own_start)

    @property
    def prior(self) -> Prior:
        return self.model.prior.static

    def set_scale(self, scale: float) -> None:
        self.model = replace(self.model, prior=self.model.prior.with_scale(scale))

    @property
    def logits(self) -> Logits:
        return Logits(self.model.energy, self.means.detached())

    @property
    def sides(self) -> range:
        """Those that have vectors of their own."""
        return range(1 if self.tied else 2)

    @property
    def learned_sides(self) -> range:
        """Those whose vectors take steps."""
        return self.sides

    def constrain(self) -> None:
        """After a step. Where the energy ignores length, the prior would shrink vectors to zero."""
        if self.model.energy.on_sphere:
            radius = (self.model.prior.scale or STARTING_SCALE) * math.sqrt(self.model.dim)
            for table in self.logits.raw[:2]:
                table *= radius / torch.linalg.vector_norm(table, dim=1, keepdim=True)

    def information(self, side: int) -> Tensor:
        found = self._likelihood.information
        return torch.from_numpy(found[0] + found[1] if self.tied else found[side]).float()

    def spread(self, family: str) -> None:
        """Turn from MAP to variational inference."""
        self.family = family
        start = autoguide.init_to_value(values=self.own_values())
        self._own_sites = self._autoguide(autoguide.AutoNormal, start)
        for _ in range(3):
            for side in self.sides:
                self._settle_curvature(side)

    def __call__(self, data: Dataset, *, likelihood: Sampled) -> None:
        if self._own_sites is not None:
            with poutine.block(hide=list(PLATES)):  # a trace takes each plate once, and they follow
                self._own_sites()
        self._modes = self.prior.conditional_modes(self.logits.raw.left, self._modes)
        if self._modes:
            with pyro.plate("features", len(next(iter(self._modes.values())))):
                for name, mode in self._modes.items():
                    pyro.sample(name, _Draw(mode, event_dim=mode.ndim - 1))
        for name, point in self.points.items():
            pyro.sample(name, _Draw(pyro.param(f"{name}_mean", point), event_dim=point.ndim))
        following = torch.zeros(())
        for side, plate in enumerate(plates(data.shape)):
            if side in self.sides:
                vectors = self._mean(side)
                entropy = torch.zeros(len(vectors))
                if self.family is not None:
                    noise, following, entropy = self._deviation(side)
                    vectors = noise.add_(vectors)
                with plate:
                    pyro.sample(VECTOR_SITES[side], _Draw(vectors, -entropy.double(), event_dim=1))
            if self.model.has_bias[side]:
                with plate:
                    pyro.sample(BIAS_SITES[side], self._bias(side, following))

    def _mean(self, table: int) -> Tensor:
        if (side := table % 2) in self.sides and side not in self.learned_sides:
            return self.means[table]
        return pyro.param(f"{TABLE_SITES[table]}_mean", self.means[table])

    def _bias(self, side: int, following: Tensor) -> _Draw:
        bias = self._mean(side + 2)
        if self.family is None:
            return _Draw(bias)
        information = torch.from_numpy(self._likelihood.information[side]).float()
        scales = (information + 0.5 + BIAS_SCALE**-2).rsqrt()
        noise = torch.randn_like(scales) * scales + following
        return _Draw(bias + noise, -(scales.log() + UNIT_ENTROPY).double())

    def settle_prior_precisions(self) -> None:
        """Estimate the prior's curvature close to the means, as a Laplace approximation needs."""
        for side in self.sides:
            for _ in range(0 if self._states_precision else 8):
                self.prior_precision(side, 0.02 * torch.randn_like(self.means[side]))

    def parameters(self) -> list[Tensor]:
        own = () if self._own_sites is None else self._own_sites.parameters()
        return [*self.means, *self.points.values(), *own]

    def own_values(self) -> dict[str, Tensor]:
        """The current centers of the prior's own sites."""
        return self._modes if self._own_sites is None else self._own_sites.median()

    def scaled_deviations(self, side: int) -> Tensor:
        return self.prior.scaled_deviations(side, self.logits.raw[side], self._modes)

    def curvature(self, side: int, *, expected: bool = True) -> Curvature:
        """At the other table's means or, if ``expected``, averaged over its spread."""
        with torch.no_grad():
            mean, covariance = self._likelihood.gradient_moments(self.logits, side)
        if expected and self.model.energy.is_dot_product:
            covariance += self._mean_covariances[0 if self.tied else 1 - side]
        # Only a free offset absorbs the mean.
        if not self.model.has_offset(side) or (
            self.family == "meanfield" and self.model.has_bias[side]
        ):
            covariance += torch.outer(mean, mean)
            mean = torch.zeros_like(mean)
        if self.family == "meanfield":
            return Curvature(mean, torch.eye(len(mean)), covariance.diagonal())
        values, axes = torch.linalg.eigh(covariance.nan_to_num())
        return Curvature(mean, axes, values.clamp(min=0))

    def prior_precision(self, side: int, step: Tensor | None = None) -> Tensor:
        """Per row. For a prior that does not state it, a running secant estimate along steps."""
        precision = self.prior_precisions[side]
        if (stated := self.prior.row_precisions(side)) is not None:
            precision[:] = stated
        elif step is not None:
            mean = self.means[side].detach()
            change = self._prior_gradient(side, mean - step) - self._prior_gradient(
                side, mean + step
            )
            secant = (change * step).sum(dim=1) / (2 * step.square().sum(dim=1))
            precision.lerp_(secant.nan_to_num().clamp(min=_LEAST_PRECISION), 0.5)
        return precision

    @torch.no_grad()
    def _deviation(self, side: int) -> tuple[Tensor, Tensor, Tensor]:
        """A draw of the vectors about their means, how the biases follow it, and the entropies."""
        mean, axes, values = self._settle_curvature(side)
        normal, entropies = normal_rows(self.information(side), values, self.prior_precision(side))
        noise = torch.mm(normal, axes.T, out=empty_like(normal))
        self.prior_precision(side, noise)
        noise = self.prior.pin(side, noise, at=0.0)
        return noise, -(noise @ mean), entropies

    @in_one_order
    def _settle_curvature(self, side: int) -> Curvature:
        """This side's curvature. Also updates the spread that it adds to the other side's."""
        curvature = _, axes, values = self.curvature(side)
        rows, weights = self._likelihood.typical_rows(side)
        prior = self.prior_precision(side)[rows, None]
        variances = weights @ torch.addr(prior, self.information(side)[rows], values).reciprocal_()
        self._mean_covariances[side] = axes * variances @ axes.T
        return curvature

    def _log_prior(self, **values: Tensor) -> Callable[..., object]:
        """The model with its tables at their means, or at ``values``. It sums no likelihood."""
        means = dict(zip(TABLE_SITES, self.logits.raw, strict=True)) | self.points
        model = partial(self.model, self._data, likelihood=self._likelihood)
        return poutine.block(poutine.condition(model, means | values), hide=[self._likelihood.site])

    @torch.enable_grad()
    def _prior_gradient(self, side: int, at: Tensor) -> Tensor:
        with poutine.block():
            prior = self._log_prior(
                **self.own_values(), **{VECTOR_SITES[side]: at.requires_grad_()}
            )
            total = poutine.trace(prior).get_trace().log_prob_sum()
        return torch.autograd.grad(torch.as_tensor(total), at)[0]

    def _autoguide(
        self, kind: Callable[..., autoguide.AutoGuide], start: Callable[[Site], Tensor]
    ) -> autoguide.AutoGuide | None:
        """For the sites that are neither tables nor points, if there are any."""
        if self._states_precision:
            return None
        own = poutine.block(
            self._log_prior(), hide_fn=lambda site: site["is_observed"] or site["name"] in PLATES
        )
        if not poutine.trace(own).get_trace().stochastic_nodes:
            return None
        guide = kind(own, init_loc_fn=start)
        guide()
        return guide


class _Draw(Delta):
    """A value that is already drawn, with its expected log density; nothing is compared."""

    def __init__(self, v: Tensor, log_density: Tensor | float = 0.0, event_dim: int = 0) -> None:
        super().__init__(v, log_density, event_dim, validate_args=False)

    def expand(self, batch_shape: tuple[int, ...]) -> _Draw:  # type: ignore[override]
        return self

    def rsample(self, sample_shape: object = ()) -> Tensor:
        return self.v

    def log_prob(self, x: Tensor) -> Tensor:
        return self.log_density
