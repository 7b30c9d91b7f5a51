"""What is left of a high cosine, given that it was chosen among thousands for being high.

This is empirical Bayes with a nonparametric prior (Kiefer and Wolfowitz 1956; Efron 2011). In each
band of frequency, the query's cosines with the band's words are what they have in common with other
samples, plus noise that the refits measure. Cosines are on the unbounded scale of ``Draws``.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# Mixture components in a band, and EM's steps. With 12 or 100 steps, tables replicate as often.
_COMPONENTS, _STEPS = 60, 40
# A band's words are sampled: the highest all, and the others ever more sparsely.
_HIGHEST, _OTHERS = 50, 100
_LEAST_NOISE = 1e-6  # frozen vectors have none


@dataclass(frozen=True, eq=False)
class Band:
    """A prior: normal components at ``centers`` with one ``width``. ``noise`` is a typical sd."""

    centers: np.ndarray
    width: float
    shares: np.ndarray
    noise: float

    @classmethod
    def of(cls, values: np.ndarray, noise_of: Callable[[np.ndarray], np.ndarray]) -> Band:
        """From all the band's ``values``, falling. ``noise_of`` gives the sds at some ranks."""
        sparse = np.geomspace(1, len(values), _OTHERS).round().astype(int) - 1
        ranks = np.union1d(np.arange(min(_HIGHEST, len(values))), sparse)
        weights = np.diff(np.r_[-0.5, (ranks[1:] + ranks[:-1]) / 2, len(values) - 0.5]) / len(
            values
        )
        noise, shares = noise_of(ranks), np.full(_COMPONENTS, 1 / _COMPONENTS)
        centers, width = np.linspace(values[-1], values[0], _COMPONENTS, retstep=True)
        band = cls(centers, width, shares, max(np.sqrt(weights @ noise**2), _LEAST_NOISE))
        likelihoods = _relative(band._log_likelihoods(values[ranks], band.at_least_typical(noise)))
        for _ in range(_STEPS):
            shares *= likelihoods @ (weights / (shares @ likelihoods))
        return band

    def at_least_typical(self, noise: np.ndarray) -> np.ndarray:
        """Words whose refits happen to agree would otherwise be chosen for that."""
        return np.maximum(noise, self.noise)

    def posterior(self, values: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the sd of what other samples would show on average.

        ``values`` are (..., n), and the work is done in their dtype. ``noise`` is (n,).
        """
        logs = self._log_likelihoods(values, noise)
        logs += np.log(self.shares + 1e-300).astype(logs.dtype).reshape(-1, *[1] * values.ndim)
        powers = np.vander(self.centers, 3).T.astype(logs.dtype)
        square, center, total = np.tensordot(powers, _relative(logs), 1)
        center, square = center / total, square / total
        shrinkage = noise**2 / (noise**2 + self.width**2)
        variance = shrinkage * self.width**2 + shrinkage**2 * np.maximum(square - center**2, 0)
        return values + shrinkage * (center - values), np.sqrt(variance)

    def _log_likelihoods(self, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """(components, ..., n), up to a constant for each value."""
        logs = np.subtract.outer(self.centers.astype(values.dtype), np.ascontiguousarray(values))
        logs *= logs
        logs *= (-0.5 / (noise**2 + self.width**2)).astype(logs.dtype)
        return logs


def _relative(logs: np.ndarray) -> np.ndarray:
    """Their exponentials, over the largest along the first axis. It overwrites ``logs``."""
    logs -= logs.max(axis=0)
    # Numbers too small for float32's full precision would be slow.
    return np.exp(np.maximum(logs, -80, out=logs), out=logs)
