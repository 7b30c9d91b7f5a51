"""Sampled likelihoods: all that inference knows of the data and its family."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
lazy from torch.utils.checkpoint import checkpoint

from bayes_w2v.kernels.curvature import Sample, Spreads, frequency_sample, moments
from bayes_w2v.kernels.logits import Energy, Logits, Tables
from bayes_w2v.kernels.strata import evenly_by_weight
from bayes_w2v.models.conditionals import Conditional
from bayes_w2v.models.likelihoods.likelihood import Likelihood

HELD_OUT_SHARE = 0.1  # the usual tenth; the warm-up barely misses it
FEWEST_HELD_OUT = 50  # pairs or occasions; fewer would choose a scale at random
_ANCHORS = 4  # vectors at which a gradient is taken, where the energy is not a dot product


class Sampled(Likelihood):
    """Gives a fresh, unbiased estimate of the log-likelihood at each call.

    Attributes:
        information: For each side, a number per row. Times the covariance from
            ``gradient_moments``, it is about the curvature of the likelihood in that row's vector.
        batches: How many estimates it takes to see all the data once.
        step_factor: The share of the learning rate that suits the estimates' noise.
        warm_up_share: The steps at a constant rate, as a share of those in which it then falls.
        moving: The attributes that one step leaves for the next, which a checkpoint keeps.
        is_compiled: Whether it runs in a kernel, rather than in torch.
        sums_cells: Whether each step sweeps a matrix of pair counts.
        is_symmetric: Whether words and contexts could swap roles, so that it can ``mirror``.
        shows_overfitting: Whether held-out data can judge the prior's scale within the warm-up.
    """

    information: list[np.ndarray]
    usual_steps: int
    rng: np.random.Generator
    spreads: Spreads = None
    batches = 1
    step_factor, warm_up_share = 1.0, 0.7
    moving: tuple[str, ...] = ()
    is_compiled = shows_overfitting = True
    sums_cells = is_symmetric = False

    def starting_vectors(self, dim: int, energy: Energy) -> list[Tensor]:
        raise NotImplementedError

    def mirror(self, dim: int) -> tuple[Tensor, Tensor]:
        """From now on, take the context vectors to be the word vectors times some signs.

        Returns word vectors to start from, and the signs.
        """
        raise NotImplementedError

    def mirrored_biases(self, tables: Tables) -> Tensor:
        """The context biases that make the rates of mirrored ``tables`` symmetric."""
        raise NotImplementedError

    def hold_out(self) -> HeldOut | None:
        """``None`` if the data has no independent units, or too few."""
        return None

    def is_sound(self, logits: Logits) -> bool:
        """False if the fit predicts its own data clearly worse than blind guessing would."""
        raise NotImplementedError

    def gradient_moments(self, logits: Logits, side: int) -> tuple[Tensor, Tensor]:
        """The mean and the covariance of a typical logit's gradient in its vector on ``side``."""
        rows, weights = self.typical_rows(1 - side)
        anchors = logits.raw[side][evenly_by_weight(self.information[side], _ANCHORS)]
        gradients = logits.gradients(side, anchors, logits.raw[1 - side][rows])
        means, covariances = zip(*(moments(table, weights) for table in gradients), strict=True)
        return torch.stack(means).mean(dim=0), torch.stack(covariances).mean(dim=0)

    def measure(self, logits: Logits) -> None:
        """Bring ``information`` up to date."""

    def set_effort(self, columns: float, step_share: float) -> None:
        """Large steps (``step_share`` near 1) can bear noise, so they may sample less."""

    def settle(self, logits: Logits) -> None:
        """Move any normalizer to its optimum at ``logits``."""

    def renormalize(self, rate: float = 1.0) -> None:
        """Move any normalizer ``rate`` of the way to its optimum at the last estimate."""

    def match_totals(
        self, logits: Logits, centers: dict[int, Tensor], scale: float, passes: int
    ) -> None:
        """Where it can, move the biases in place until the predicted totals match the data's.

        ``centers`` and ``scale`` give their normal priors, for each side that has biases.
        """

    def rate_offsets(self, logits: Logits) -> Tensor:
        """If it ``sums_cells``: row offsets under which exp(logit) is a cell's expected count."""
        return torch.zeros(0, dtype=torch.float64)

    def fitted_conditional(self, logits: Logits) -> Conditional | None:
        return None

    @property
    def members(self) -> list[Sampled]:
        """Itself, and any likelihoods that it is made of."""
        return [self]

    @cached_property
    def samples(self) -> list[Sample]:
        return [frequency_sample(totals) for totals in (self.word_totals, self.context_totals)]

    def typical_rows(self, side: int) -> tuple[Tensor, Tensor]:
        """Sampled rows, and the share of all information that each stands for."""
        rows, weights = self.samples[side]
        weights = weights * (torch.from_numpy(self.information[side])[rows].float() + 1e-6)
        return rows, weights / weights.sum()


class HeldOut:
    """Data kept from the warm-up, which sees only ``observed``. ``members`` have moving state."""

    source: str
    observed: Sampled
    word_weights = torch.ones(1, 1, device="cpu")
    members: tuple[Sampled, ...] = ()

    def rows(self, side: int) -> slice:
        """The rows of a table on which to judge. Each stands for ``step`` of them."""
        return slice(0, None, 1)

    def gap(self, logits: Logits, directions: list[Tensor], has_context_bias: bool) -> float:
        """How much steeper the training likelihood is than the held-out one along a direction.

        It has the ``rows`` of the words, and those of the contexts unless they mirror the words.
        """
        raise NotImplementedError

    def restore(self) -> None:
        """Give the data back to the likelihood that it was taken from."""


class Fused(torch.autograd.Function):
    """One autograd node around a kernel that returns a value together with its gradients.

    It hands the gradients over without a copy, and so runs backward once.
    """

    @staticmethod
    def forward(
        ctx: Any, evaluate: Callable[[Tables], tuple[float, Tables]], *tables: Tensor
    ) -> Tensor:
        value, ctx.gradients = evaluate(Tables(*tables).detached())
        return torch.tensor(value, dtype=torch.float64)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None
        wanted = zip(gradients, ctx.needs_input_grad[1:], strict=True)
        return None, *(x.mul_(float(upstream)) if needed else None for x, needed in wanted)


def dot(x: Tensor, y: Tensor) -> float:
    return float(x.reshape(-1) @ y.reshape(-1))


def in_blocks[Block](function: Callable[[Block], Tensor], blocks: list[Block]) -> list[Tensor]:
    """``function`` of each block. The backward pass recomputes them, so one is held at a time."""
    if len(blocks) == 1 or not torch.is_grad_enabled():
        return list(map(function, blocks))
    return [checkpoint(function, block, use_reentrant=False) for block in blocks]
