"""The ``Posterior`` interface: joint draws of chosen rows. Each kind has a file of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, Self

import numpy as np
lazy from pyro.distributions.torch_distribution import TorchDistributionMixin
lazy from torch import Tensor

from bayes_w2v.posterior.common_axes import CommonAxes
from bayes_w2v.posterior.frame import Frame
from bayes_w2v.posterior.parameters import Parameters
lazy from bayes_w2v.kernels.logits import Logits
lazy from bayes_w2v.kernels.normalizers import log_masses

# ``pyro.sample``, inside the site's plates.
type SampleSite = Callable[[str, TorchDistributionMixin], Tensor]

_NUMBERS_PER_BLOCK = 4_000_000  # 16 MB of float32; fewer would spend the time in Python
_NO_NEW_WORDS = "A new word needs a fit by 'vi' with a built-in guide, 'laplace' or 'map'"


class Posterior(ABC):
    """Where a fit's draws come from. A row has the same draws in every call, so they are joint.

    ``kind`` names it in a saved file. Its ``draws`` come chain after chain.
    """

    kind: ClassVar[str]
    is_slice: ClassVar[bool] = False
    draws: int
    chains: int

    @abstractmethod
    def vector_draws(self, words: np.ndarray) -> Tensor:
        """Word vectors in the frame: (n, draws, dim)."""

    @abstractmethod
    def covariances(self, words: np.ndarray) -> Tensor:
        """Of the word vectors in the frame: (n, dim, dim)."""

    @abstractmethod
    def variances(self, words: np.ndarray) -> np.ndarray:
        """The traces of ``covariances``, in bounded memory."""

    def quick_variances(self, words: np.ndarray) -> np.ndarray:
        """``variances``, which may be approximated if the words are many."""
        return self.variances(words)

    @abstractmethod
    def logit_draws(self, words: np.ndarray, count: int) -> Iterator[Tensor]:
        """``count`` draws of the logits (n, contexts), each up to a constant for its row."""

    @abstractmethod
    def pair_draws(self, words: np.ndarray, contexts: np.ndarray, which: int) -> np.ndarray:
        """``pair_logits`` as (draws, n), up to a constant for each pair."""

    @property
    def common_axes(self) -> CommonAxes | None:
        """A quick approximation of the word vectors' distribution, if there is a sound one."""
        return None

    def completing(self, words: np.ndarray, refits: np.ndarray) -> np.ndarray:
        """Refits (n, refits, dim) of the shared vectors, with draws of what no refit repeats."""
        return refits

    def sampler(self) -> Callable[[SampleSite], None] | None:
        """For the guide: a program that samples the sites that have a density, if any do."""
        return None

    def stored_sites(self) -> dict[str, np.ndarray]:
        """For the guide: the stored draws, (draws, ...), of the sites that have no density."""
        return {}

    def moved(self, parameters: Parameters, frame: Frame) -> Self:
        """The same uncertainty about other means."""
        raise NotImplementedError(f"A {self.kind} posterior cannot be moved")

    def new_word_precision(self) -> float:
        """The prior precision that a new word would get. Raises if it cannot take one."""
        raise ValueError(_NO_NEW_WORDS)

    def with_words(
        self, parameters: Parameters, precisions: np.ndarray, offsets: np.ndarray
    ) -> Self:
        """For ``parameters`` whose last words are new, with their prior precisions and offsets."""
        raise ValueError(_NO_NEW_WORDS)


def blocks_of(rows: np.ndarray, numbers_each: int) -> list[np.ndarray]:
    """``rows`` in runs that take little memory, if each row needs ``numbers_each``."""
    size = max(_NUMBERS_PER_BLOCK // numbers_each, 1)
    return [rows[at : at + size] for at in range(0, len(rows), size)]


def in_blocks(
    function: Callable[[np.ndarray], Tensor | np.ndarray], rows: np.ndarray, each: int
) -> np.ndarray:
    """A number for each row, from a ``function`` of ``blocks_of`` them."""
    return np.concatenate([np.zeros(0), *map(function, blocks_of(rows, each))])


def pair_logits(
    logits: Logits, words: np.ndarray, contexts: np.ndarray, which: int = 1
) -> np.ndarray:
    """For each pair: minus its energy if ``which`` is 0, and the log odds of P(c | w) if 1."""
    cells = logits.cells(words, contexts).double().numpy()
    if which == 0:
        return cells
    distinct, back = np.unique(words, return_inverse=True)
    own = cells - logits.raw.row_offset[words].numpy()
    found = log_odds(own - log_masses(logits, distinct)[back])
    # Near a probability of 1, the other contexts' share is lost in the rounding of the whole.
    for at in logits.row_blocks(np.flatnonzero(found > 0)):
        found[at] = own[at] - log_rivals(logits, logits.raw.left[words[at]], contexts[at]).numpy()
    return found


def log_odds(log_probabilities: np.ndarray) -> np.ndarray:
    return log_probabilities - np.log(-np.expm1(log_probabilities.clip(max=-1e-9)))


def log_rivals(logits: Logits, vectors: Tensor, contexts: np.ndarray) -> Tensor:
    """For each word vector, the log sum of exp(logit) over all contexts but its own."""
    rows = logits.at(vectors)
    rows[np.arange(len(rows)), contexts] = -1e30
    return rows.logsumexp(dim=1)
