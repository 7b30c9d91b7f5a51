"""Models of word-context pair counts."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pyro
import torch
from numpy.typing import ArrayLike
from scipy import sparse
from torch import Tensor

from bayes_w2v.common.checks import check_integer, check_positive
from bayes_w2v.common.isolation import isolated_methods, seeded
from bayes_w2v.data.counts import PairCounts, PairData
from bayes_w2v.kernels.backend import LOCAL, Backend
from bayes_w2v.kernels.curvature import Spreads
from bayes_w2v.kernels.logits import Energy, Logits, Rows, Tables
from bayes_w2v.kernels.normalizers import log_normalizers
from bayes_w2v.models.energies import learned_logits
from bayes_w2v.models.families import NEGATIVE_BINOMIAL, NEGATIVE_SAMPLING, POISSON, SOFTMAX
from bayes_w2v.models.likelihoods.exact_counts import ExactCounts
from bayes_w2v.models.likelihoods.gathered_counts import GatheredCounts
from bayes_w2v.models.likelihoods.likelihood import Likelihood, Pairs
from bayes_w2v.models.likelihoods.sampled import Sampled
from bayes_w2v.models.likelihoods.sampled_counts import SampledCounts
from bayes_w2v.models.likelihoods.starts import NORM
from bayes_w2v.models.model import VECTOR_SITES, Model, as_tensor


class PairModel(Model[PairData]):
    """A Pyro program of a ``Corpus`` or ``PairCounts``, which it observes at the site ``pairs``."""

    def observe(
        self,
        counts: PairCounts,
        word_vectors: Tensor,
        context_vectors: Tensor,
        *,
        word_bias: Tensor | None = None,
        context_bias: Tensor | None = None,
    ) -> Tensor:
        """Use this model's likelihood alone, as the last line of a Pyro model of your own.

        It makes no dense matrix, and ``fit`` runs it at full speed.

        Args:
            counts: The ``PairCounts`` that your model was called with.
            word_vectors: A tensor of shape (words, dim).
            context_vectors: A tensor of shape (contexts, dim).
            word_bias, context_bias: A number for each word, and for each context, to add to the
                logits. By default there are none.

        Returns:
            The value of the observed site ``pairs``, which a model may ignore.

        >>> counts, u = corpus.counts(), torch.zeros(18, 2)
        >>> list(pyro.poutine.trace(SkipGram().observe).get_trace(counts, u, u).observation_nodes)
        ['pairs']
        """
        likelihood, unbiased = self.exact(counts), replace(self, bias=False)
        a, b = (
            unbiased.offset_center(side, likelihood) if bias is None else bias
            for side, bias in enumerate((word_bias, context_bias))
        )
        logits = learned_logits(self.energy, Tables(word_vectors, context_vectors, a, b))
        site = {"model": self, "tables": (word_vectors, context_vectors, word_bias, context_bias)}
        pairs = Pairs(logits, likelihood)
        return pyro.sample("pairs", pairs, obs=likelihood.value, infer=site)  # type: ignore[arg-type]

    def spreads(self, counts: Likelihood) -> Spreads:
        """A factor per word and per context on a cell's extra variance. See ``Family``."""
        return None

    def checked(self, data: object) -> PairData:
        if not isinstance(data, PairData):
            raise TypeError(
                f"data must be a Corpus or PairCounts, not {type(data).__name__}. "
                "For text, pass Corpus(source)."
            )
        if self.energy.tied and data.words != data.contexts:
            raise ValueError("A tied energy needs the words and the contexts to be the same list")
        return data

    def sufficient(self, data: PairData) -> PairCounts:
        return data.counts()

    def exact(self, data: PairData) -> ExactCounts:
        return ExactCounts(data.counts(), self)

    def sampled(
        self, data: PairData, columns: float, rng: np.random.Generator, backend: Backend = LOCAL
    ) -> SampledCounts:
        if not self.runs_on_any_backend:
            return GatheredCounts(data, self, columns, rng)
        return SampledCounts(data, self, columns, rng, backend)

    @property
    def runs_on_any_backend(self) -> bool:
        return self.energy.is_bilinear and self.cell_family.is_compiled

    def simulate(
        self,
        words: int | Sequence[str],
        pairs: int,
        *,
        frequencies: ArrayLike | None = None,
        seed: int = 0,
    ) -> Simulation:
        """Draw vectors from the prior, and then pairs from those vectors.

        Args:
            words: The size of the vocabulary, or a list of its words.
            pairs: How many pairs to draw. Where the counts are independent, this is their mean sum.
            frequencies: A positive number for each word; by default all are equal. Their logs are
                the biases. Except in ``Boltzmann``, they also say how often each word is drawn.
            seed: Of all the draws.

        Returns:
            A ``Simulation``, with the ``counts`` and the true vectors.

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
            a, b = (as_tensor(np.log(shares)) * has for has in self.has_bias)
            if self.cell_family is NEGATIVE_SAMPLING:
                b = as_tensor(np.log(shares))
            tables = Tables(u, u if self.energy.tied else v, a, b)
            logits = Logits(self.energy.frozen(), tables)
            if not self.cell_family.is_normalized and self.bias:
                a = as_tensor(np.log(pairs * shares)) - log_normalizers(logits).float()
                logits = replace(logits, raw=tables._replace(row_offset=a))
            margins = PairCounts(sparse.diags_array(totals.astype(float)), words)
            matrix = self.exact(margins).draw_sparse(logits)
        u_values, v_values, a_values, b_values = (table.numpy() for table in logits.raw)
        counts = PairCounts(matrix, words)
        return Simulation(counts, u_values, v_values, a_values, b_values, logits.energy)


class SkipGram(PairModel):
    """The skip-gram model (Mikolov et al. 2013), which predicts a context from a word.

    P(c | w) is proportional to exp(u_w . v_c + b_c). The Pyro sites are ``word_vectors`` (u),
    ``context_vectors`` (v), ``context_bias`` (b) and the observed ``pairs``.

    Args:
        dim: The length of each vector, or ``"auto"`` to choose it on held-out text.
        bias: Whether to fit the biases, which take up how frequent each context is.
        prior: The prior on the vectors, from ``bw.priors`` or a Pyro function of your own. By
            default it is normal, with a scale that is chosen on held-out text.
        energy: How two vectors are compared, from ``bw.energies``. By default it is minus their
            dot product.

    >>> SkipGram(dim=50, prior=bw.priors.Normal(0.25))
    SkipGram(dim=50, bias=True, prior=Normal(scale=0.25), energy=Dot())
    """

    cell_family = SOFTMAX
    joint = False


class Boltzmann(PairModel):
    """A joint distribution over pairs: P(w, c) = exp(-E) / Z, with E = -(u_w . v_c + a_w + b_c).

    The Pyro sites are those of ``SkipGram``, and ``word_bias`` (a).

    Args:
        dim, prior, energy: As for ``SkipGram``.
        bias: Whether to fit the biases a and b.

    >>> Boltzmann(dim=50, bias=False).has_bias
    (False, False)
    """

    cell_family = SOFTMAX


class Poisson(PairModel):
    """Each pair's count is an independent Poisson draw with the mean exp(u_w . v_c + a_w + b_c).

    Args:
        dim, prior, energy: As for ``SkipGram``.
        bias: Whether to fit the biases a and b.

    >>> bw.fit(Poisson(dim=4), corpus, "map", steps=30).closer("cat", "dog", "rice").value > 0
    True
    """

    cell_family = POISSON

    def offset_center(self, side: int, data: Likelihood) -> Tensor:
        if side == 0 and self.bias:
            return as_tensor(np.log(data.word_totals + 0.5))
        return super().offset_center(side, data)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Like ``Poisson``, but with more variance, so that large counts weigh less.

    Args:
        dim, bias, prior, energy: As for ``Poisson``.
        shape: A count with the mean m has the variance m + m^2 / ``shape``.

    >>> NegativeBinomial(dim=50, shape=2).shape
    2.0
    """

    _: KW_ONLY
    shape: float = 5.0
    cell_family = NEGATIVE_BINOMIAL

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "shape", check_positive("shape", self.shape))

    def spreads(self, counts: Likelihood) -> Spreads:
        return np.full(counts.shape[0], 1 / self.shape), np.ones(counts.shape[1])


@dataclass(frozen=True)
class NegativeSampling(PairModel):
    """word2vec's own objective (Mikolov et al. 2013; Goldberg and Levy 2014).

    A logistic model on u_w . v_c tells each real pair from noise pairs. The noise is taken in
    expectation, so none is drawn.

    Args:
        dim, prior, energy: As for ``SkipGram``.
        bias: Whether to add biases, which word2vec lacks.
        negatives: The number of noise pairs for each real pair.
        noise_exponent: A noise pair's context follows the contexts' frequencies to this power.

    >>> NegativeSampling(dim=50, negatives=10).has_bias
    (False, False)
    """

    _: KW_ONLY
    bias: bool = False
    negatives: float = 5.0
    noise_exponent: float = 0.75
    cell_family = NEGATIVE_SAMPLING

    def __post_init__(self) -> None:
        super().__post_init__()
        check_noise(self.negatives, self.noise_exponent)

    def spreads(self, counts: Likelihood) -> tuple[np.ndarray, np.ndarray]:
        words = np.where(counts.word_totals > 0, counts.word_totals, 0.5)
        noise = noise_shares(counts.context_totals, self.noise_exponent)
        return 1 / (self.negatives * words), 1 / noise

    def offset_center(self, side: int, data: Likelihood) -> Tensor:
        # With the log of its noise added, a cell's logit is the log of its expected count.
        return as_tensor(-np.log(self.spreads(data)[side]))

    def starting_vectors(self, likelihood: Sampled) -> list[Tensor]:
        words, contexts = super().starting_vectors(likelihood)
        if not (self.bias or self.energy.tied) and self.dim > 1:
            words[:, -1], contexts[:, -1] = NORM, -NORM  # to say that most pairs are noise
        return [words, contexts]


def check_noise(negatives: float, exponent: float) -> None:
    check_positive("negatives", negatives)
    if not 0 <= exponent <= 1:
        raise ValueError(f"noise_exponent must be from 0 to 1, not {exponent!r}")


def noise_shares(totals: np.ndarray, exponent: float) -> np.ndarray:
    weights = np.where(totals > 0, totals, 0.5) ** exponent
    return weights / weights.sum()


@isolated_methods
@dataclass(frozen=True)
class Simulation:
    """The result of ``simulate``: counts, and the true parameters behind them.

    Attributes:
        counts: The simulated ``PairCounts``, ready for ``fit``.
        vectors, context_vectors: The true vectors, as (words, dim).
        word_bias, context_bias: The true biases.
        energy: The model's energy.

    >>> SkipGram(dim=2).simulate(10, 500).vectors.shape
    (10, 2)
    """

    counts: PairCounts
    vectors: np.ndarray
    context_vectors: np.ndarray
    word_bias: np.ndarray
    context_bias: np.ndarray
    energy: Energy

    def probabilities(self, rows: Rows = slice(None)) -> np.ndarray:
        """The true probability of each context given a word.

        Args:
            rows: The positions of the words to give. By default, all of them.

        Returns:
            An array of shape (words, contexts), whose rows sum to 1.

        >>> SkipGram(dim=2).simulate(10, 500).probabilities().shape
        (10, 10)
        """
        arrays = self.vectors, self.context_vectors, self.word_bias, self.context_bias
        logits = Logits(self.energy, Tables(*map(torch.from_numpy, arrays)))
        return torch.softmax(logits.at(logits.raw.left[rows]), dim=-1).numpy()
