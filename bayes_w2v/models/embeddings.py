"""Exponential family embeddings (Rudolph et al. 2016): each observation given its context.

The conditionals need not belong to any joint distribution, so their product is a pseudo-likelihood,
and these models cannot draw data.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.common.checks import check_choice, check_positive
from bayes_w2v.data.corpus import Corpus, corpus_of
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.data.observations import Observations
from bayes_w2v.kernels.backend import LOCAL, Backend
from bayes_w2v.models.conditionals import Conditional
from bayes_w2v.models.energies import Dot, Positive
from bayes_w2v.models.families import FAMILIES, Family
from bayes_w2v.models.likelihoods.likelihood import Likelihood
from bayes_w2v.models.likelihoods.occasions import Occasions
from bayes_w2v.models.likelihoods.tokens import NEEDS_TOKENS, Tokens
from bayes_w2v.models.model import Model, as_tensor
from bayes_w2v.models.pair_models import check_noise, noise_shares

# The mean of a few contexts varies far more than that of many, and in an exponent its rates would
# explode. So it is shrunk by this share of a typical occasion. From 0.3 to 1 predict about alike.
_PSEUDO_SHARE = 0.5


class _Conditionals[Data: Dataset](Model[Data]):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.energy not in (Dot(), Positive()):
            raise ValueError(f"{type(self).__name__} sums context vectors, and takes no energy=")

    @property
    def has_bias(self) -> tuple[bool, bool]:
        return self.bias, False

    def offset_center(self, side: int, data: Likelihood) -> Tensor:
        if not self.has_bias[side]:
            return torch.zeros(data.shape[side])
        return as_tensor(np.log(data.base_rates()))


@dataclass(frozen=True)
class CBOW(_Conditionals[Corpus]):
    """Predicts each token from the words around it: Bernoulli embeddings (Rudolph et al. 2016).

    A token is the word w with the log odds u_w . h + a_w, where h is the weighted sum of the
    context vectors in its window.

    Args:
        dim, prior: As for ``SkipGram``. The prior's scale is 0.3 unless it is stated.
        bias: Whether to fit the biases a.
        energy: Only the default, the dot product, is allowed.
        negatives: The number of noise words that each token is told from.
        noise_exponent: Noise words are drawn by their frequency to this power.

    >>> bw.fit(CBOW(dim=4), corpus, "map").closer("cat", "dog", "rice").value > 0
    True
    """

    _: KW_ONLY
    negatives: float = 5.0
    noise_exponent: float = 0.75
    cell_family = FAMILIES["cbow"]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_noise(self.negatives, self.noise_exponent)

    def checked(self, data: object) -> Corpus:
        if (corpus := corpus_of(data)) is None:
            raise TypeError(NEEDS_TOKENS)
        return corpus

    def exact(self, data: Corpus) -> Tokens:
        return self.sampled(data, 0, None)

    def sampled(
        self,
        data: Corpus,
        columns: float,
        rng: np.random.Generator | None,
        backend: Backend = LOCAL,
    ) -> Tokens:
        noise = noise_shares(data.word_counts, self.noise_exponent)
        return Tokens(data, self.negatives, noise, rng)


@dataclass(frozen=True)
class EFE(_Conditionals[Observations]):
    """Exponential family embeddings (Rudolph et al. 2016), for ``Observations``.

    Each item's value is predicted from the other items on the same occasion. Its context h is the
    sum of their context vectors, each times its value.

    Args:
        dim, prior: As for ``SkipGram``.
        bias: Whether each item has a base rate a or, if Gaussian, a mean.
        energy: Only the default, the dot product, is allowed.
        family: ``"poisson"`` has the mean exp(u . h + a). ``"gaussian"`` has the mean u . h, on
            values that are standardized item by item, and a fitted noise for each item.
        nonnegative: Vectors are positive, with a log-normal prior, so contexts can only add.
            Poisson then takes its additive form, with the mean exp(a) u . h.
        zero_weight: For Poisson: how much a zero counts, from 0 to 1.
        context: ``"sum"`` lets h grow with the occasion. ``"mean"`` scales it to a typical one,
            and in the exponent shrinks it toward zero where the occasion has few items.

    >>> baskets = np.random.default_rng(0).poisson(1.0, (200, 6))
    >>> bw.fit(EFE(dim=2), baskets, "map", steps=20).predict(baskets).shape
    (200, 6)
    """

    dim: int = 20
    _: KW_ONLY
    family: Literal["poisson", "gaussian"] = "poisson"
    nonnegative: bool = False
    zero_weight: float = 1.0
    context: Literal["mean", "sum"] = "mean"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("family", self.family, ("poisson", "gaussian"))
        check_choice("context", self.context, ("mean", "sum"))
        if check_positive("zero_weight", self.zero_weight) > 1:
            raise ValueError(f"zero_weight must be at most 1, not {self.zero_weight!r}")
        if self.family == "gaussian" and self.zero_weight != 1:
            raise ValueError("zero_weight is for family='poisson'")
        object.__setattr__(self, "energy", Positive() if self.nonnegative else Dot())

    @property
    def cell_family(self) -> Family:  # type: ignore[override]
        return FAMILIES[f"efe_{self.family}" + "_nonnegative" * self.nonnegative]

    @property
    def has_bias(self) -> tuple[bool, bool]:
        """A Gaussian's bias is its item's mean, which needs no fitting."""
        return self.bias and self.family == "poisson", False

    def checked(self, data: object) -> Observations:
        if corpus_of(data) is not None:
            raise TypeError(
                "EFE takes Observations, an array or a sparse matrix. For text, use CBOW."
            )
        data = data if isinstance(data, Observations) else Observations(data)
        if self.family == "poisson" and data.matrix.data.min() < 0:
            raise ValueError("Poisson values cannot be negative; try family='gaussian'")
        if self.family == "poisson" and np.diff(data.matrix.indptr).max() < 2:
            raise ValueError("No occasion holds two items, so no item has a context")
        return data

    def exact(self, data: Observations) -> Occasions:
        return Occasions(data, self._conditional(data), None)

    def sampled(
        self, data: Observations, columns: float, rng: np.random.Generator, backend: Backend = LOCAL
    ) -> Occasions:
        return Occasions(data, self._conditional(data), rng)

    def _conditional(self, data: Observations) -> Conditional:
        matrix, graph, gaussian = data.matrix, data.neighbors, self.family == "gaussian"
        size = len(data.words)
        centers, scales = np.zeros(size), np.ones(size)
        if gaussian:
            centers = matrix.mean(axis=0) * self.bias
            blocks = (matrix[at : at + 1024].toarray() for at in range(0, data.n_occasions, 1024))
            squares = sum(np.square(block - centers).sum(axis=0) for block in blocks)
            scales = np.sqrt(np.where(squares > 0, squares / data.n_occasions, 1))
        # With this gain one context weighs about 1, or a signed sum varies by about 1.
        typical = size - 1 if graph is None else graph.nnz / size
        typical *= 1 if gaussian else matrix.nnz / data.n_occasions / size
        gain = 1.0 if self.nonnegative or self.context == "sum" else max(typical, 1) ** 0.5
        kind = gaussian, bool(self.nonnegative), self.context == "mean"
        found = Conditional(*kind, float(self.zero_weight), float(gain), centers, scales)
        if found.averaged and not (gaussian or self.nonnegative):
            pseudo_count = float(_PSEUDO_SHARE * typical * matrix.data.mean())
            found = replace(found, gain=found.gain * (1 + _PSEUDO_SHARE), pseudo_count=pseudo_count)
        if graph is None:
            return found
        targets, sources = (ends.astype(np.int64) for ends in graph.coords)
        return replace(found, targets=targets, sources=sources, weights=graph.data)
