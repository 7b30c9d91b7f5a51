"""Refits on random halves of the independent units, as the joint draws behind intervals.

A statistic varies between random halves of a sample about as much as it does between whole samples
(McCarthy 1969). So the refits carry what the model leaves out: overlapping windows, bursts, errors
that words share, and the seed. docs/measurements.md has the figures.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
lazy import torch
lazy from torch import Tensor

from bayes_w2v.kernels.strata import evenly_by_weight
from bayes_w2v.posterior.calibration import Calibration, Sampling
from bayes_w2v.posterior.common_axes import CommonAxes
from bayes_w2v.posterior.estimate import about_median, normal_quantiles
from bayes_w2v.posterior.frame import WEIGHT_POWER, Frame, unit_length
from bayes_w2v.posterior.parameters import Parameters
from bayes_w2v.posterior.posterior import Posterior, in_blocks
lazy from bayes_w2v.posterior.refit_pairs import RefitPairs

_TYPICAL_WORDS = 200  # their mean reliability is good to about 0.01
_LEAST_RELIABILITY = 0.1  # lower ones are within their own noise of zero


@dataclass(frozen=True, eq=False, repr=False)
class Refits(Calibration):
    """Each refit's raw tables, less the fit's. Arrays start with the refit.

    Attributes:
        units: How many there were to halve; 0 for the pairs of a bare matrix.
        codes, steps: The vectors of the words and then of the contexts, as ``pack`` gives them.
        biases: Likewise (refits, words + contexts).
        centers, maps: Each refit's own frame, turned to match the fit's.
        widths: The rows of ``table``, each after its count.
    """

    unit: str
    units: int
    codes: np.ndarray
    steps: np.ndarray
    biases: np.ndarray
    centers: np.ndarray
    maps: np.ndarray
    widths: np.ndarray
    section = "refits"

    def __len__(self) -> int:
        return len(self.codes)

    def around(self, model: Posterior, parameters: Parameters, frame: Frame) -> RefitSampling:
        return RefitSampling(model, parameters, frame, self)

    @property
    def table(self) -> pd.DataFrame:
        counts = pd.Index(self.widths[:, 0].round().astype(int), name="count")
        return pd.DataFrame(self.widths[:, 1:], counts, ["unrelated words", "probabilities"])

    def differences(self, refits: slice, rows: np.ndarray) -> np.ndarray:
        codes, steps = (array[refits].take(rows, axis=1) for array in (self.codes, self.steps))
        return unpack(codes, steps, self.maps.shape[1])

    def rows(self, parameters: Parameters, side: int) -> np.ndarray:
        """Where a side is stored. Words that were added after the fit are not."""
        split = self.steps.shape[1] - len(parameters.contexts.names)
        return np.arange(split, self.steps.shape[1]) if side else np.arange(split)

    def coordinate_variances(
        self, parameters: Parameters, side: int, own: np.ndarray
    ) -> np.ndarray:
        def variances(rows: np.ndarray) -> np.ndarray:
            return self.differences(slice(None), rows).var(axis=0, ddof=1).mean(axis=1)

        found = in_blocks(variances, self.rows(parameters, side), self.centers.size)
        return np.maximum(own, np.pad(found, (0, len(own) - len(found))))

    def describe(self, units: str) -> str:
        return (
            f"They come from {len(self)} refits on random halves of the {units} (McCarthy 1969), "
            "with the model's posterior variance as a lower bound for statistics of word vectors."
        )

    def rotated(self, rotation: np.ndarray) -> Self:
        return replace(self, maps=(self.maps @ rotation).astype(self.maps.dtype))


@dataclass(frozen=True, eq=False)
class RefitSampling(Sampling):
    """A statistic's variance is that over the refits, or the model's own where that is larger.

    A few refits can agree by chance. The model's posterior, which takes all pairs to be
    independent, is the floor that rules this out.
    """

    refits: Refits

    def refitted(self, words: np.ndarray) -> np.ndarray:
        """Half the data shrinks a rare word more, so each word is given its fitted length."""
        refits, raw = self.refits, self.parameters.words.vectors[words]
        is_new = words >= self._n_refitted
        found = raw + refits.differences(slice(None), words * ~is_new)
        found = (np.exp(found) if self.frame.exponential else found) - refits.centers[:, None]
        found = (found @ self._maps).swapaxes(0, 1)
        lengths = np.sqrt(np.vecdot(found, found).mean(axis=1)).clip(1e-12)
        found *= (np.linalg.norm(self.frame.view_array(raw), axis=1) / lengths)[:, None, None]
        if is_new.any():
            draws = self.model.vector_draws(words[is_new]).numpy()
            found[is_new] = draws[:, np.arange(len(refits)) % draws.shape[1]]
        return found

    def refit_vectors(self, words: np.ndarray) -> Tensor:
        """``refitted`` as a tensor, with what the model adds to them."""
        return torch.from_numpy(self.model.completing(words, self.refitted(words)))

    @cached_property
    def _maps(self) -> np.ndarray:
        return self.refits.maps.astype(np.float32)

    @cached_property
    def _n_refitted(self) -> int:
        return len(self.refits.rows(self.parameters, 0))

    @property
    def quick_floor(self) -> CommonAxes | None:
        return self.model.common_axes

    def vector_draws(self, words: np.ndarray) -> Tensor:
        """The refits, and then the model's draws."""
        return torch.cat([self.refit_vectors(words), self.model.vector_draws(words)], dim=1)

    def deviations(
        self, values: np.ndarray, words: np.ndarray, cosines: np.ndarray | None = None
    ) -> np.ndarray:
        refits, own = np.split(values, [-self.model.draws])
        return self._moderated(refits, about_median(own))

    def pair_deviations(
        self, words: np.ndarray, contexts: np.ndarray, fitted: np.ndarray, which: int
    ) -> np.ndarray:
        """The prior holds a rare word's logits stiller than its posterior says, so the floor is
        only for what refits cannot judge: independent pairs, a slice, and rows without data."""
        refits = self._pairs.logits(words, contexts, None if self.model.is_slice else fitted, which)
        # Half the data shrinks a rare word more, and its logits with it.
        refits *= np.sqrt(self._shrinkage(0, words) * self._shrinkage(1, contexts))
        sides, own = self.parameters.sides, np.zeros((self.model.draws, len(words)))
        floored = sides[0].lacks(words) | sides[1].lacks(contexts)
        floored |= words >= self._n_refitted
        floored |= not self.refits.units or self.model.is_slice
        if floored.any():
            asked = words[floored], contexts[floored], fitted[floored]
            own[:, floored] = super().pair_deviations(*asked, which)
        return self._moderated(refits, own)

    def _shrinkage(self, side: int, rows: np.ndarray) -> np.ndarray:
        """How much longer each vector is than in the refits. Half the data at most halves it."""
        fitted = self.parameters.sides[side].vectors[rows]
        refitted = self._tables(side, rows, slice(None))[0]
        squares = np.vecdot(refitted, refitted).mean(axis=0)
        return np.sqrt(np.vecdot(fitted, fitted) / (squares + 1e-30)).clip(1, 2)

    @cached_property
    def _pairs(self) -> RefitPairs:
        return RefitPairs(self.parameters, len(self.refits), self._tables)

    def _tables(self, side: int, rows: np.ndarray, refits: slice) -> tuple[np.ndarray, np.ndarray]:
        """Raw vectors and biases, by refit and row. A word that was added later stays as it is."""
        own, known = self.parameters.sides[side], (rows < self._n_refitted) | bool(side)
        stored = rows + self._n_refitted if side else rows * known
        vectors = self.refits.differences(refits, stored)
        vectors[:, ~known] = 0
        vectors += own.vectors[rows]
        return vectors, own.bias[rows] + self.refits.biases[refits, stored] * known

    def _moderated(self, refits: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Random mixtures of the refits with Student's tails, topped up with the model's draws."""
        variances, floors = (x.var(axis=0, ddof=1) + 1e-300 for x in (refits, own))
        half = -(-len(own) // 2)
        mixed = np.random.default_rng(0).standard_normal((half, len(refits)))
        mixed = mixed @ (refits - refits.mean(axis=0))
        mixed *= np.sqrt(variances / (np.square(mixed).mean(axis=0) + 1e-300))
        # One over the degrees of freedom, by Satterthwaite's rule: only the excess over the floor
        # is estimated, from few refits of what may be few units. A refit counts twice, since brief
        # ones vary a little more than full fits: counted once, 90% intervals covered 93% on text.
        units = self.refits.units or np.inf
        doubt = (1 - np.minimum(floors, variances) / variances) ** 2
        doubt *= 0.5 / (len(refits) - 1) + 1 / (units - 1)
        # Quantiles of a chi-square over its degrees of freedom (Wilson and Hilferty 1931).
        normal, share = np.array(normal_quantiles(half))[:, None], 2 / 9 * doubt
        roots = np.maximum(1 - share + normal * np.sqrt(share), 0.1)
        mixed /= roots * np.sqrt(roots)
        lacking = 1 - np.minimum(floors, variances) / floors
        return np.vstack([mixed, -mixed])[: len(own)] + own * np.sqrt(lacking)

    def variances(self, words: np.ndarray, own: np.ndarray) -> np.ndarray:
        def variances(block: np.ndarray) -> np.ndarray:
            return self.refitted(block).var(axis=1, ddof=1).sum(axis=1)

        return np.maximum(own, in_blocks(variances, words, self.refits.centers.size))

    def corrections(self, words: np.ndarray) -> np.ndarray:
        """Spearman's (1904), to the reliability of a typical word, which keeps cosines' scale."""
        return np.sqrt(self._typical_reliability / self._reliabilities(words))

    @cached_property
    def _typical_reliability(self) -> float:
        weights = self.parameters.words.counts[: self._n_refitted] ** WEIGHT_POWER
        return float(self._reliabilities(evenly_by_weight(weights, _TYPICAL_WORDS)).mean())

    @cached_property
    def _all_words(self) -> np.ndarray:
        """A few columns that give the same lengths and angles as all the unit vectors would."""
        units = unit_length(
            self.frame.view_array(self.parameters.words.vectors[: self._n_refitted])
        )
        values, axes = np.linalg.eigh(units.T @ units)
        return axes * np.sqrt(values.clip(0))

    def _reliabilities(self, words: np.ndarray) -> np.ndarray:
        """How well a word's cosines with all words correlate between the fit and a refit."""

        def reliabilities(block: np.ndarray) -> np.ndarray:
            fitted = self.frame.view_array(self.parameters.words.vectors[block])
            both = fitted, self.refitted(block).swapaxes(0, 1)
            cosines = np.vecdot(*(unit_length(vectors @ self._all_words) for vectors in both))
            return cosines.mean(axis=0).clip(_LEAST_RELIABILITY)

        return in_blocks(reliabilities, words, self.refits.centers.size)


def pack(table: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """(rows, dim) as whole multiples of a step for each row: the codes in bytes, and the steps.

    ``bits`` is 8 or 4. Rounding to 4 adds about 1.5% to the variance of normal numbers.
    """
    bits = bits if table.shape[1] > 1 else 8  # a lone column has none to share its byte with
    top = 2 ** (bits - 1) - 1
    steps = (np.abs(table).max(axis=1) / top).astype(np.float16)
    codes = (np.rint(table / np.where(steps, steps, 1)[:, None]).clip(-top, top) + top).astype("B")
    if bits == 4:
        codes = np.pad(codes, ((0, 0), (0, table.shape[1] % 2)))
        low, high = np.hsplit(codes, 2)
        codes = low | high << 4
    return codes, steps


def unpack(codes: np.ndarray, steps: np.ndarray, dim: int) -> np.ndarray:
    """The inverse of ``pack``, for any leading dimensions."""
    is_paired = codes.shape[-1] < dim
    if is_paired:
        codes = np.concatenate([codes & 15, codes >> 4], axis=-1)[..., :dim]
    values = np.subtract(codes, 7 if is_paired else 127, dtype=np.float32)
    values *= steps.astype(np.float32)[..., None]
    return values
