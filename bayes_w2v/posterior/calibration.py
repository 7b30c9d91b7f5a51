"""Where intervals come from: the model's own posterior, or a ``Calibration`` of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
lazy from torch import Tensor

from bayes_w2v.posterior.common_axes import CommonAxes
from bayes_w2v.posterior.estimate import about_median
from bayes_w2v.posterior.frame import Frame
from bayes_w2v.posterior.parameters import Parameters
from bayes_w2v.posterior.posterior import Posterior

# The least count in each band of the tables by frequency.
BANDS = {"under 10": 0, "10-30": 10, "30-100": 30, "100-400": 100, "400+": 400}


def band_of(counts: np.ndarray | pd.Series) -> pd.Categorical | pd.Series:
    return pd.cut(counts, [*BANDS.values(), np.inf], right=False, labels=list(BANDS))


@dataclass(frozen=True, eq=False)
class Sampling:
    """How a statistic gets its spread. Here it is that of ``model``, the model's own posterior.

    A statistic is computed on each of ``vector_draws``, and ``deviations`` turns those values into
    ``model.draws`` joint draws about zero. For a slice, ``parameters`` are the shared ones.
    """

    model: Posterior
    parameters: Parameters
    frame: Frame

    def vector_draws(self, words: np.ndarray) -> Tensor:
        """Word vectors in the frame: (n, any number, dim)."""
        return self.model.vector_draws(words)

    def deviations(
        self, values: np.ndarray, words: np.ndarray, cosines: np.ndarray | None = None
    ) -> np.ndarray:
        """(draws, n), for n statistics on an unbounded scale, each of a column of ``words``.

        ``cosines`` are their fitted values, if they are cosines.
        """
        return about_median(values)

    def pair_deviations(
        self, words: np.ndarray, contexts: np.ndarray, fitted: np.ndarray, which: int
    ) -> np.ndarray:
        """(draws, n), about the pairs' ``fitted`` values of ``pair_logits``."""
        return about_median(self.model.pair_draws(words, contexts, which))

    def variances(self, words: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The traces of the vectors' covariances, given those of the model's ``own``."""
        return own

    def next_vectors(self, words: np.ndarray, means: Tensor) -> Tensor:
        """(n, draws, dim): what the model expects of a fit of as much other data, up to length.

        If a share r of a vector's variance is known, the next estimate centers on r times the
        ``means`` (n, 1, dim), with r (1 + r) times the posterior's variance.
        """
        noise = self.model.vector_draws(words) - means
        unknown = noise.square().sum(dim=2, keepdim=True).mean(dim=1, keepdim=True)
        return means + noise * (2 + unknown / means.square().sum(2, True).clamp(min=1e-12)).sqrt()

    def refitted(self, words: np.ndarray) -> np.ndarray | None:
        """Word vectors (n, refits, dim) in the frame, if there are refits."""
        return None

    @property
    def quick_floor(self) -> CommonAxes | None:
        """What may stand in for ``model``, where that is only a floor under refits."""
        return None

    def corrections(self, words: np.ndarray) -> np.ndarray | None:
        """The factors on each word's cosines that undo its noise, if refits have measured it."""
        return None


class Calibration(ABC):
    """What refits on parts of the data showed. ``unit`` is what was sampled, such as documents."""

    section: str  # its name in a saved file
    unit: str

    @abstractmethod
    def around(self, model: Posterior, parameters: Parameters, frame: Frame) -> Sampling: ...

    @property
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The intervals' widths over those of the model's own posterior, by the words' count."""

    @abstractmethod
    def coordinate_variances(
        self, parameters: Parameters, side: int, own: np.ndarray
    ) -> np.ndarray:
        """Of a typical raw coordinate of each row, given the model's ``own``."""

    @abstractmethod
    def describe(self, units: str) -> str:
        """How it makes intervals, for a methods section. ``units`` is the plural of ``unit``."""

    def rotated(self, rotation: np.ndarray) -> Self:
        """For a frame that is turned by ``rotation``."""
        return self

    def __repr__(self) -> str:
        title = f"Widths from refits on halves of the {self.unit}s, over the model's own"
        return f"{title}:\n{self.table.round(2)}"
