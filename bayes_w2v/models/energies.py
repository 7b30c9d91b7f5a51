"""Energies: how well a word vector and a context vector go together. Lower is better.

Any torch function or module of two tensors of one shape, (..., dim), serves if it gives one number
for each pair of vectors. A module's parameters, and a function's ``pyro.param`` and
``pyro.sample`` sites, are learned as point estimates.

>>> def manhattan(words, contexts):
...     return (words - contexts).abs().sum(dim=-1)
>>> bw.SkipGram(dim=10, energy=manhattan).energy
manhattan
"""

import math
from collections.abc import Callable

import pyro
import torch
from pyro.infer.autoguide import init_to_median
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import Message
from torch import Tensor, nn
from torch.distributions import constraints, transform_to
from torch.nn.functional import normalize

from bayes_w2v.common.isolation import isolated, seeded
from bayes_w2v.kernels.logits import Energy, Logits, Tables

type EnergyFunction = Callable[[Tensor, Tensor], Tensor]


class Bilinear(Energy):
    """Minus the dot product of transformed vectors. A subclass runs on the fast likelihood.

    It defines ``features(words, contexts)``, which transforms the last axis of each tensor by
    itself. It may set ``symmetry`` to ``"linear"``, ``"rigid"`` or ``"rotation"``: the maps of the
    vectors that leave all probabilities as they are, which choose the frame.

    >>> class Bounded(Bilinear):
    ...     def features(self, words, contexts):
    ...         return words.tanh(), contexts.tanh()
    >>> Bounded()(torch.zeros(3), torch.ones(3)).abs()
    tensor(0.)
    """

    is_bilinear = True

    def forward(self, words: Tensor, contexts: Tensor) -> Tensor:
        left, right = self.features(words, contexts)
        return -(left * right).sum(dim=-1)


class _Plain(Bilinear):
    """Holds nothing, so any two of one kind are equal."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))


class Dot(_Plain):
    """-u . v, the default.

    >>> Dot()(torch.tensor([1.0, 2.0]), torch.tensor([3.0, 1.0]))
    tensor(-5.)
    """

    symmetry = "linear"
    is_dot_product = True

    def features(self, words: Tensor, contexts: Tensor) -> tuple[Tensor, Tensor]:
        return words, contexts


class Tied(Dot):
    """-u_w . u_c: one table serves for words and contexts, which must be the same list.

    >>> "context_vectors" in bw.fit(bw.SkipGram(2, energy=Tied()), corpus, "map", steps=5).sites
    False
    """

    symmetry = "rotation"
    tied = True


class Distance(_Plain):
    """Half the squared distance, |u - v|^2 / 2.

    >>> Distance()(torch.tensor([1.0, 2.0]), torch.tensor([3.0, 2.0]))
    tensor(2.)
    """

    symmetry = "rigid"

    def features(self, words: Tensor, contexts: Tensor) -> tuple[Tensor, Tensor]:
        left, right = (x.square().sum(dim=-1, keepdim=True) / -2 for x in (words, contexts))
        return (
            torch.cat([words, left, torch.ones_like(left)], dim=-1),
            torch.cat([contexts, torch.ones_like(right), right], dim=-1),
        )


class Cosine(Bilinear):
    """-cos(u, v) / temperature. The temperature starts as given, and is learned.

    Length means nothing here, so ``fit`` holds the vectors on a sphere.

    Args:
        temperature: Where the temperature starts. A lower one makes sharper probabilities.

    >>> Cosine(0.5)(torch.tensor([2.0, 0.0]), torch.tensor([9.0, 0.0])).item()
    -2.0
    """

    symmetry = "rotation"
    on_sphere = True

    @isolated
    def __init__(self, temperature: float = 0.2) -> None:
        super().__init__()
        if not 0 < temperature < math.inf:
            raise ValueError(f"temperature must be a positive number, not {temperature!r}")
        self.log_temperature = nn.Parameter(torch.tensor(math.log(temperature)))

    @property
    def temperature(self) -> float:
        return self.log_temperature.exp().item()

    def features(self, words: Tensor, contexts: Tensor) -> tuple[Tensor, Tensor]:
        return normalize(words, dim=-1) / self.log_temperature.exp(), normalize(contexts, dim=-1)

    def extra_repr(self) -> str:
        return f"temperature={self.temperature:.3g}"


class Positive(_Plain):
    """The dot product of exp(u) and exp(v), over the dimension: ``EFE``'s nonnegative form.

    >>> Positive()(torch.zeros(4), torch.zeros(4))
    tensor(-1.)
    """

    exponential = True

    def features(self, words: Tensor, contexts: Tensor) -> tuple[Tensor, Tensor]:
        return words.exp() / words.shape[-1], contexts.exp()


class _Module(Energy):
    """A user's torch module."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.own, self.symmetry = module, _stated_symmetry(module)

    @property
    def name(self) -> str:
        return type(self.own).__name__

    @property
    def module(self) -> nn.Module:
        return self.own

    def forward(self, words: Tensor, contexts: Tensor) -> Tensor:
        return self.own(words, contexts)

    def __repr__(self) -> str:
        return repr(self.own)


class _Function(Energy):
    """A user's function. Its Pyro sites become ``weights``, which so stay with the fit."""

    def __init__(self, function: EnergyFunction, dim: int) -> None:
        super().__init__()
        self.function, self.symmetry = function, _stated_symmetry(function)
        self.weights = nn.ParameterDict()
        with seeded(0):
            self.log_prior(dim)  # the first run finds the sites

    @property
    def name(self) -> str:
        return name_of(self.function)

    def forward(self, words: Tensor, contexts: Tensor) -> Tensor:
        with _SitesAsWeights(self.weights):
            return self.function(words, contexts)

    def log_prior(self, dim: int) -> Tensor | None:
        with _SitesAsWeights(self.weights) as sites:
            self.function(torch.ones(1, dim), torch.ones(1, dim))
        return torch.stack(sites.log_priors).sum() if sites.log_priors else None

    def __repr__(self) -> str:
        return self.name


class _SitesAsWeights(Messenger):
    """Answers each ``pyro.param`` and ``pyro.sample`` from ``weights``, which are unconstrained."""

    def __init__(self, weights: nn.ParameterDict) -> None:
        self._weights, self.log_priors = weights, list[Tensor]()

    def _pyro_param(self, site: Message) -> None:
        start = site["args"][1]
        support = site["kwargs"].get("constraint", constraints.real)
        self._answer(site, support, lambda: start() if callable(start) else start)

    def _pyro_sample(self, site: Message) -> None:
        prior = site["fn"]
        self._answer(site, prior.support, lambda: init_to_median(site))  # type: ignore[attr-defined]
        self.log_priors.append(prior.log_prob(site["value"]).sum())  # type: ignore[attr-defined]

    def _answer(
        self, site: Message, support: constraints.Constraint, start: Callable[[], Tensor]
    ) -> None:
        name, transform = str(site["name"]).replace(".", "_"), transform_to(support)
        if name not in self._weights:
            self._weights[name] = nn.Parameter(transform.inv(start()).detach().clone())
        site.update({"value": transform(self._weights[name]), "done": True, "stop": True})


BUILT_IN = {kind.__name__: kind for kind in (Dot, Tied, Distance, Cosine, Positive)}


def as_energy(given: EnergyFunction, dim: int) -> Energy:
    """An ``Energy`` as it is, and a user's module or function as one."""
    if isinstance(given, type) or not callable(given):
        raise TypeError(
            f"energy must be a function or a module, such as energies.Cosine(), not {given!r}"
        )
    if isinstance(given, Energy):
        return given
    return _Module(given) if isinstance(given, nn.Module) else _Function(given, dim)


def learned_logits(energy: Energy, tables: Tables) -> Logits:
    """Inside a Pyro model: any weights of ``energy`` become parameters, under their prior."""
    for name, weights in energy.named_parameters():
        left, right = (table.to(weights.dtype) for table in tables[:2])  # NUTS moves to float64
        tables = tables._replace(left=left, right=right)
        if weights.requires_grad:
            pyro.param(f"energy.{name}", weights)
    if (log_prior := energy.log_prior(tables.left.shape[-1])) is not None:
        pyro.factor("energy.prior", log_prior)
    return Logits(energy, tables)


def name_of(function: Callable[..., object]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _stated_symmetry(given: EnergyFunction) -> str | None:
    return getattr(given, "symmetry", None)
