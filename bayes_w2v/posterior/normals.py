"""The spread of cosines between Gaussian vectors, in closed form.

In many dimensions a dot product and a squared length are sums of many terms, and so nearly normal.
A cosine is then expanded about their means (the delta method), with errors of the order 1 / dim.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Normals:
    """Independent Gaussian vectors: ``means`` (n, dim), plus normal multiples of the common
    ``axes`` (dim, dim), each row of which has its own ``variances`` (n, dim)."""

    means: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    def draws(self, keys: np.ndarray, count: int) -> np.ndarray:
        """(n, count, dim), in opposite pairs. A row's draws depend on its key alone."""
        shape = count // 2, len(self.axes)
        normal = np.stack([np.random.default_rng(k).standard_normal(shape, "f") for k in keys])
        moves = normal @ (np.sqrt(self.variances)[:, :, None] * self.axes).astype(np.float32)
        return np.hstack([moves, -moves]) + self.means[:, None].astype(np.float32)

    def cosine_sds(self, other: Normals) -> np.ndarray:
        """Of the log odds of (1 + cosine) / 2, row by row. ``other`` may have just one row."""
        x, y = self._normalized(), other._normalized()
        cosines = np.vecdot(x.means, y.means)
        variances = x._trace_with(y)
        for one, partner in (x, y), (y, x):
            across = partner.means - cosines[:, None] * one.means
            variances += np.vecdot(np.square(across @ one.axes.T), one.variances)
            variances += cosines**2 / 2 * one._trace_with(one)
        return 2 * np.sqrt(variances) / np.maximum(1 - cosines**2, 1e-6)

    def sum_of_units(self, weights: np.ndarray) -> Normals:
        """One row, for the weighted sum of the vectors after each is scaled to length 1."""
        x = self._normalized()
        variances = x.variances * weights[:, None] ** 2
        # Scaling takes out what each vector varies along itself.
        along = (x.means @ x.axes.T * variances) @ x.axes
        removed = x.means.T @ (along - x.means * np.vecdot(along, x.means)[:, None] / 2)
        covariance = x.axes.T * variances.sum(axis=0) @ x.axes - removed - removed.T
        values, axes = np.linalg.eigh(covariance)
        return Normals(weights[None] @ x.means, axes.T, values[None].clip(0))

    def _normalized(self) -> Normals:
        """With a mean squared length of 1."""
        noise = self.variances @ np.vecdot(self.axes, self.axes)
        squares = (np.vecdot(self.means, self.means) + noise)[:, None].clip(1e-24)
        return Normals(self.means / np.sqrt(squares), self.axes, self.variances / squares)

    def _trace_with(self, other: Normals) -> np.ndarray:
        """The trace of the product of the two covariances."""
        return np.vecdot(self.variances @ np.square(self.axes @ other.axes.T), other.variances)
