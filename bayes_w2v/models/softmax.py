"""The Boltzmann distribution over word-context pairs, and its conditional, skip-gram."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from bayes_w2v.checks import check_integer
from bayes_w2v.data.counts import PairCounts
from bayes_w2v.isolation import seeded
from bayes_w2v.kernels.exact import Tables, softmax_
from bayes_w2v.models.pairs import Counts, Pairs, draw_pairs, observation
from bayes_w2v.models.priors import Normal, Prior

BIAS_SCALE = 3.0
VECTOR_SITES = ("word_vectors", "context_vectors")
BIAS_SITES = ("word_bias", "context_bias")


@dataclass(frozen=True)
class SoftmaxModel:
    """A Pyro program over ``PairCounts``. Use ``SkipGram`` or ``Boltzmann``."""

    dim: int = 100
    _: KW_ONLY
    bias: bool = True
    prior: Prior = field(default_factory=Normal)
    joint: ClassVar[bool]

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", check_integer("dim", self.dim))
        if isinstance(self.prior, type) or not callable(self.prior):
            raise TypeError(f"prior must be a prior such as priors.Normal(0.3), not {self.prior!r}")

    def __call__(self, counts: Counts, observed: bool = True) -> Any:
        """Run the model. With ``observed=False`` it draws as many pairs as ``counts`` holds."""
        words, contexts = plates(counts)
        u = self.prior("word_vectors", words, self.dim)
        v = self.prior("context_vectors", contexts, self.dim)
        a = _bias("word_bias", words, counts.word_totals, self.has_bias[0])
        b = _bias("context_bias", contexts, counts.context_totals, self.has_bias[1])
        pairs = Pairs(Tables(u, v, a, b), counts.word_totals, joint=self.joint)
        return pyro.sample("pairs", pairs, obs=observation(counts) if observed else None)

    @property
    def has_bias(self) -> tuple[bool, bool]:
        """For words and for contexts. In skip-gram a word's bias would cancel."""
        return self.bias and self.joint, self.bias

    def simulate(
        self, words: int | Sequence[str], pairs: int, *, frequencies: Any = None, seed: int = 0
    ) -> "Simulation":
        """Draw vectors from the prior, then ``pairs`` pairs from them.

        ``words`` is a number or a list. The biases are the logs of ``frequencies``, one per word,
        which are equal by default. In skip-gram they also say how often each word is drawn.

        >>> SkipGram(dim=2).simulate(10, 500).counts.matrix.sum().item()
        500.0
        """
        if not isinstance(words, Sequence):
            words = [f"w{i}" for i in range(check_integer("words", words, minimum=2))]
        shares = np.ones(len(words)) if frequencies is None else np.asarray(frequencies, float)
        if shares.shape != (len(words),) or not (shares > 0).all():
            raise ValueError("frequencies must hold one positive number for each word")
        shares = shares / shares.sum()
        totals = np.random.default_rng(seed).multinomial(check_integer("pairs", pairs), shares)
        with seeded(seed), torch.no_grad():
            u, v = (
                self.prior(name, pyro.plate(f"{name}_rows", len(words)), self.dim)
                for name in VECTOR_SITES
            )
            a, b = (torch.from_numpy(np.log(shares)).to(u.dtype) * has for has in self.has_bias)
            matrix = draw_pairs(Tables(u, v, a, b), totals, joint=self.joint)
        return Simulation(PairCounts(matrix, words), u.numpy(), v.numpy(), a.numpy(), b.numpy())


class SkipGram(SoftmaxModel):
    """P(c | w) is proportional to exp(u_w . v_c + b_c) (Mikolov et al. 2013).

    ``bias=False`` drops b. The sites are ``word_vectors``, ``context_vectors``, ``context_bias``
    and ``pairs``.

    >>> SkipGram(dim=50, prior=Normal(0.25))
    SkipGram(dim=50, bias=True, prior=Normal(scale=0.25))
    """

    joint = False


class Boltzmann(SoftmaxModel):
    """P(c, w) = exp(-E) / Z, with the energy E = -(u_w . v_c + a_w + b_c).

    ``bias=False`` drops a and b. The sites are those of ``SkipGram``, and ``word_bias``.

    >>> Boltzmann(dim=50, bias=False)
    Boltzmann(dim=50, bias=False, prior=Normal(scale=None))
    """

    joint = True


@dataclass(frozen=True)
class Simulation:
    """Simulated counts, and the true parameters behind them."""

    counts: PairCounts
    vectors: np.ndarray
    context_vectors: np.ndarray
    word_bias: np.ndarray
    context_bias: np.ndarray

    def probabilities(self, rows: Any = slice(None)) -> np.ndarray:
        """The true P(c | w), as (words, contexts), for all words or some ``rows``."""
        logits = torch.from_numpy(self.vectors[rows] @ self.context_vectors.T + self.context_bias)
        softmax_(logits)
        return logits.numpy()


def plates(counts: Counts) -> tuple[Any, Any]:
    return pyro.plate("words", counts.shape[0]), pyro.plate("contexts", counts.shape[1])


def bias_center(totals: np.ndarray) -> Tensor:
    """Smoothed log frequency, so that a word with no pairs keeps a finite bias."""
    smoothed = totals + 0.5
    return torch.from_numpy(np.log(smoothed / smoothed.sum())).to(torch.get_default_dtype())


def _bias(name: str, plate: Any, totals: np.ndarray, present: bool) -> Tensor:
    if not present:
        return torch.zeros(len(totals))
    with plate:
        return pyro.sample(name, dist.Normal(bias_center(totals), BIAS_SCALE))
