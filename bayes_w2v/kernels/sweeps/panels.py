"""Which unseen cells a sweep visits: rows go in panels, and each panel draws some columns."""

from typing import NamedTuple

import numpy as np

from bayes_w2v.common.compiled import kernel
from bayes_w2v.common.simd import LANES

_COLUMN_POWER = 0.7  # near word2vec's 0.75: between sampling by count and sampling evenly
_ROW_POWER = 0.4  # frequent rows draw more columns, but leave the rare ones enough
_BANDS_PER_OCTAVE = 2  # of the rows' totals
_STRATA_PER_OCTAVE = 2  # of the columns' shares, which so differ by under 20% from their mean


class Panels(NamedTuple):
    """A panel is ``LANES`` of the ``rows``. With the columns that it draws it makes a dense block.

    It takes a systematic sample of the ``columns``, stratified by their total counts.

    Attributes:
        rows, columns: Those that are swept, the most frequent first.
        shares: How many columns each panel draws, relative to the average.
        sizes, chances: For each stratum, its columns, and the chance of each in one draw.
        is_swept: Whether each row's own number is among the ``columns``.
    """

    rows: np.ndarray
    columns: np.ndarray
    shares: np.ndarray
    sizes: np.ndarray
    chances: np.ndarray
    is_swept: np.ndarray

    @classmethod
    def of(cls, totals: list[np.ndarray], swept: list[np.ndarray]) -> Panels:
        """From the totals of the rows and of the columns, and a mask of each."""
        # Within a band, rows keep their order, so that a sweep moves steadily through memory.
        bands = np.floor(np.log2(totals[0] + 1) * _BANDS_PER_OCTAVE)
        orders = (np.argsort(-key, kind="stable") for key in (bands, totals[1]))
        rows, columns = (order[mask[order]] for order, mask in zip(orders, swept, strict=True))
        chances = column_shares(totals[1])[columns] / len(totals[1])
        strata = np.unique_inverse(np.floor(-np.log2(chances) * _STRATA_PER_OCTAVE)).inverse_indices
        sizes = np.bincount(strata)
        return cls(
            rows,
            columns.astype(np.uint32),
            _shares(totals[0], _ROW_POWER)[rows[::LANES]],
            sizes,
            np.bincount(strata, chances) / sizes,
            np.pad(swept[1], (0, len(totals[0]))),
        )


def column_shares(totals: np.ndarray) -> np.ndarray:
    """How often each column is sampled, relative to the average."""
    return _shares(totals, _COLUMN_POWER)


def _shares(totals: np.ndarray, power: float) -> np.ndarray:
    """Positive weights with a mean of 1 that grow with the totals."""
    shares = (totals + totals.mean() * 1e-2 + 1e-9) ** power
    return shares / shares.mean()


@kernel(inner=True)
def draw_columns(
    panels: Panels, start: float, wanted: float, drawn: np.ndarray, weights: np.ndarray
) -> int:
    """List about ``wanted`` columns, with their inverse inclusion probabilities, and count them.

    ``start`` is uniform on [0, 1).
    """
    first = count = 0
    for size, chance in zip(panels.sizes, panels.chances):  # noqa: B905 (numba takes no strict=)
        step = max(1 / (wanted * chance), 1.0)
        at = start * step
        while at < size:
            drawn[count], weights[count] = panels.columns[first + int(at)], step
            at, count = at + step, count + 1
        first, start = first + size, min((at - size) / step, 1 - 1e-9)
    return count
