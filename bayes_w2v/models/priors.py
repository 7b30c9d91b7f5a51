"""The ``Prior`` interface, and the priors that treat all words alike."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyro
import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor

from bayes_w2v.common.checks import check_positive
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.kernels.spare_tables import empty_like
from bayes_w2v.models.energies import name_of
from bayes_w2v.models.likelihoods.likelihood import Likelihood

type PriorFunction = Callable[[str, pyro.plate, int], Tensor]

STARTING_SCALE = 0.3  # about what held-out text chooses, from 0.2 to 17 million tokens


class Prior:
    """A Pyro program for a table of vectors, and what a fit may assume of it.

    A subclass needs only ``__call__``; a plain function of that form serves too. ``side`` is 0
    for the words and 1 for the contexts.

    Attributes:
        scale, starting_scale: If only the second is set, ``fit`` chooses the first, from there.
        fixes_frame: The coordinates have a meaning, so they are reported as they are.
        is_anchored: Only the first coordinate has one.
        frame: The centers and the maps of an earlier fit's frame, which this fit keeps.
        is_informed: It says something of particular words.
        step_factor: The share of the learning rate that suits it.

    >>> class Laplace(Prior):
    ...     def __call__(self, name, plate, dim):
    ...         with plate:
    ...             each = pyro.distributions.Laplace(0.0, 0.3)
    ...             return pyro.sample(name, each.expand([dim]).to_event(1))
    >>> bw.fit(bw.SkipGram(2, prior=Laplace()), corpus, "map", steps=5).settings["prior"]
    'Laplace'
    """

    scale: float | None = None
    starting_scale: float | None = None
    frame: tuple[np.ndarray, np.ndarray] | None = None
    fixes_frame = is_anchored = is_informed = False
    is_proper = True
    step_factor = 1.0

    def __call__(self, name: str, plate: pyro.plate, dim: int) -> Tensor:
        """Sample the site ``name`` inside ``plate``, and return it: (rows, dim)."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return type(self).__name__

    def bind(self, data: Dataset, dim: int) -> Prior:
        """Laid out for the words, and any slices, of ``data``."""
        return self

    def with_scale(self, scale: float) -> Self:
        return replace(self, scale=scale)  # type: ignore[type-var]

    # What a prior on the rows may state. A fit estimates the precision if it is not stated.

    def row_precisions(self, side: int) -> Tensor | float | None:
        """State the prior's precision, so that ``fit`` need not estimate it.

        Args:
            side: 0 for the words and 1 for the contexts.

        Returns:
            One over the variance of a coordinate: a number, or a tensor with one for each row.
            The default, ``None``, leaves it to be estimated.

        >>> Normal(0.5).row_precisions(0)
        4.0
        """
        return None

    def coordinate_precisions(self, side: int, by_row: Tensor) -> Tensor:
        """(rows, dim) where the coordinates of a row differ, and otherwise ``by_row``."""
        return by_row

    def centers(self, side: int) -> Tensor | float:
        return 0.0

    def pin(self, side: int, vectors: Tensor, at: float | None = None) -> Tensor:
        """With the coordinates that it holds fixed set to their centers, or to ``at``."""
        return vectors

    def conditional_modes(self, words: Tensor, earlier: dict[str, Tensor]) -> dict[str, Tensor]:
        """Own sites, in a plate ``features``, that it solves for. It may overwrite ``earlier``."""
        return {}

    def scaled_deviations(self, side: int, vectors: Tensor, modes: dict[str, Tensor]) -> Tensor:
        """From the centers, in those coordinates where ``scale`` has a say; 0 elsewhere."""
        return vectors

    def starting_vectors(self, from_data: Callable[[], list[Tensor]]) -> list[Tensor]:
        return from_data()

    def new_words(
        self, words: list[str], sites: Mapping[str, np.ndarray]
    ) -> dict[str, tuple[np.ndarray, float]]:
        """The mean and the precision of each of ``words`` that its fitted ``sites`` tell of."""
        return {}

    def stored(self) -> dict[str, object]:
        """What a file must keep of it, besides its name and its scale."""
        return {}

    # For a prior under which the tables differ between slices of the data.

    @property
    def static(self) -> Prior:
        """The prior of what all slices share."""
        return self

    def shifted(self, context_bias: Tensor) -> Tensor:
        return context_bias

    def likelihood[Data: Dataset](self, data: Data, of: Callable[[Data], Likelihood]) -> Likelihood:
        """That of ``data``, given the model's likelihood ``of`` one slice."""
        return of(data)

    def point_sites(self) -> dict[str, tuple[Tensor, float]]:
        """Sites too large for an autoguide: a start for each, and a factor on its steps."""
        return {}


@dataclass(frozen=True)
class Normal(Prior):
    """The default prior: every coordinate of every vector is normal around zero.

    Args:
        scale: The standard deviation. By default ``fit`` chooses it on held-out text, and plain
            Pyro inference uses 0.3.

    >>> Normal(0.25).row_precisions(0)
    16.0
    """

    scale: float | None = None
    starting_scale = STARTING_SCALE

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", checked_scale(self.scale))

    def __call__(self, name: str, plate: pyro.plate, dim: int) -> Tensor:
        with plate:
            return pyro.sample(name, SphericalNormal(self.scale or STARTING_SCALE, dim))

    def row_precisions(self, side: int) -> float:
        return float((self.scale or STARTING_SCALE) ** -2)


@dataclass(frozen=True)
class Flat(Prior):
    """No prior on the vectors, which makes MAP maximum likelihood.

    >>> Flat().row_precisions(0)
    0.0
    """

    is_proper = False

    def __call__(self, name: str, plate: pyro.plate, dim: int) -> Tensor:
        # Masked rather than improper, so that autoguides can draw a starting point.
        with plate:
            return pyro.sample(name, SphericalNormal(STARTING_SCALE, dim).mask(False))

    def row_precisions(self, side: int) -> float:
        return 0.0


class _Function(Prior):
    def __init__(self, function: PriorFunction) -> None:
        self.function, self.fixes_frame = function, states_frame(function)

    def __call__(self, name: str, plate: pyro.plate, dim: int) -> Tensor:
        return self.function(name, plate, dim)

    @property
    def name(self) -> str:
        return name_of(self.function)

    def __repr__(self) -> str:
        return self.name


def as_prior(given: PriorFunction) -> Prior:
    """A ``Prior`` as it is, and a user's function as one."""
    if isinstance(given, type) or not callable(given):
        raise TypeError(f"prior must be a prior such as priors.Normal(0.3), not {given!r}")
    return given if isinstance(given, Prior) else _Function(given)


def states_frame(function: Callable[..., object]) -> bool:
    """Whether the user marked the function as giving the coordinates a meaning."""
    return getattr(function, "fixes_frame", False)


def checked_scale(scale: float | None) -> float | None:
    return None if scale is None else check_positive("scale", scale)


class SphericalNormal(TorchDistribution):
    """``Normal(loc, scale).to_event(1)`` with one scale a row, and a density that makes few
    temporaries as large as the table."""

    arg_constraints: dict[str, constraints.Constraint] = {}  # noqa: RUF012
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        scale: Tensor | float,
        dim: int,
        batch_shape: tuple[int, ...] = (),
        loc: Tensor | None = None,
    ) -> None:
        self.scale, self.loc = torch.as_tensor(scale, dtype=torch.float64), loc
        shapes = batch_shape, self.scale.shape, () if loc is None else loc.shape[:-1]
        super().__init__(torch.Size(np.broadcast_shapes(*shapes)), torch.Size([dim]), False)

    @property
    def mean(self) -> Tensor:
        return torch.zeros(self.shape()) if self.loc is None else self.loc.expand(self.shape())

    def expand(self, batch_shape: tuple[int, ...]) -> SphericalNormal:  # type: ignore[override]
        return SphericalNormal(self.scale, self.event_shape[0], batch_shape, self.loc)

    def rsample(self, sample_shape: tuple[int, ...] | list[int] = ()) -> Tensor:
        normal = torch.randn(self.shape(torch.Size(sample_shape)))
        return normal * self.scale.to(normal.dtype)[..., None] + self.mean

    def log_prob(self, value: Tensor) -> Tensor:
        squares = _SquaredNorm.apply(value if self.loc is None else value - self.loc).double()
        constant = self.event_shape[0] * (self.scale * math.sqrt(2 * math.pi)).log()
        return squares * (-0.5 / self.scale**2) - constant


class _SquaredNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        return torch.linalg.vector_norm(rows, dim=-1).square_()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        (rows,) = ctx.saved_tensors
        factors = (2 * upstream)[..., None]
        if torch.is_grad_enabled():  # a second derivative is wanted
            return rows * factors
        return torch.mul(rows, factors, out=empty_like(rows))
