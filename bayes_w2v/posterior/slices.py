"""What a fit knows about its slices, and the joint posterior of a word's vectors in all of them."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Transform, constraints
lazy from pyro.distributions import Normal, TransformedDistribution

from bayes_w2v.data.axes import Axis
from bayes_w2v.posterior.gaussian import GaussianPosterior, check_guide_memory, keyed_normal
from bayes_w2v.posterior.posterior import SampleSite, blocks_of, in_blocks

# The sizes that a word's deviations may have: the variance of one coordinate. Files depend on them.
VARIANCES = np.geomspace(1e-6, 1, 37)
# The prior sd of a context's shift in a slice: larger follows changes in frequency, and noise too.
SHIFT_SCALE = 0.3
_TYPICAL_WORDS = 100  # whose curvature stands for all in quick_variances; more take longer
_PINNED = 1e8  # a prior precision above this holds a coordinate fixed


@dataclass(frozen=True, eq=False)
class Slices:
    """Slices are numbered along ``axes``, the last one fastest.

    Attributes:
        loadings, owners: (slices, rank), and the axis that each of its columns belongs to.
        drift: (rank, words, dim). ``loadings`` times it is each slice's deviation.
        shifts: (slices, contexts), added to the contexts' biases.
        documents, counts, word_totals, context_totals: What each slice holds.
        variances, chances, p_values: By axis and word: the variance of its deviations, its
            posterior over ``VARIANCES``, and the test of no change.
        effects, explained: The rest of that test's ``Effect``, as (axes, 5, words), and the size
            that it set aside as due to frequencies.
        grid_sizes: By axis: the size in that test's units of each of ``VARIANCES``. These three are
            NaN before format 4, and there ``chances`` are zero if the variance was stated.
        refusals: By axis: why no word could be tested, or else the empty string.
        dispersion: How many times more a word's contexts vary between documents than by chance.
        curvature: The eigenvalues of one pair's curvature.
    """

    axes: list[Axis]
    loadings: np.ndarray
    owners: np.ndarray
    drift: np.ndarray
    shifts: np.ndarray
    documents: np.ndarray
    counts: np.ndarray
    word_totals: np.ndarray
    context_totals: np.ndarray
    variances: np.ndarray
    chances: np.ndarray
    p_values: np.ndarray
    effects: np.ndarray
    explained: np.ndarray
    grid_sizes: np.ndarray
    refusals: list[str]
    dispersion: np.ndarray
    curvature: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)

    @property
    def index(self) -> pd.Index:
        names = ["group" if axis.name == "groups" else axis.name for axis in self.axes]
        index = pd.MultiIndex.from_product([axis.labels for axis in self.axes], names=names)
        return index if len(self.axes) > 1 else index.get_level_values(0)

    @property
    def scales(self) -> np.ndarray:
        """(rank, words): the prior's standard deviation of ``drift``."""
        return np.sqrt(self.variances)[self.owners]

    @property
    def sites(self) -> dict[str, np.ndarray]:
        """The model's sites for the slices. ``word_drift`` is standard normal under the prior."""
        standardized = self.drift / self.scales[:, :, None].astype(np.float32)
        return {"word_drift": standardized, "context_bias_shift": self.shifts}

    def find(self, label: tuple[Hashable, ...]) -> int:
        """A time, a group, or a time and a group, as a slice's number."""
        label = label[0] if len(label) == 1 and isinstance(label[0], tuple) else label
        if len(label) != len(self.axes):
            raise KeyError(f"A slice of this fit is named like {self.index[0]!r}, not {label!r}")
        indices = [axis.find([value])[0] for axis, value in zip(self.axes, label, strict=True)]
        return int(np.ravel_multi_index(indices, self.shape))

    def mean_loadings(self, words: np.ndarray) -> Tensor:
        """(words, rank): the loadings, averaged over each word's pairs."""
        weights = torch.from_numpy(self.word_totals[:, words].T) + 1e-9
        return weights @ torch.from_numpy(self.loadings).double() / weights.sum(dim=1, keepdim=True)

    def shift_scales(self, index: tuple[int, np.ndarray] | slice) -> Tensor:
        """The posterior standard deviations of ``shifts[index]``."""
        return torch.from_numpy(self.context_totals[index] + SHIFT_SCALE**-2).rsqrt().float()

    def modes(self, words: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Independent patterns of deviation: each word's ``turn`` (rank, rank) from the loadings'
        columns to them, their values (slices, rank) about its own mean, and their information."""
        totals = torch.from_numpy(self.word_totals[:, words].T)
        scales = torch.from_numpy(np.sqrt(self.variances[:, words][self.owners].T))
        # The data pins a word's mean over the slices where it occurs: the shared vector is free.
        centered = torch.from_numpy(self.loadings).double() - self.mean_loadings(words)[:, None]
        roots = centered * scales[:, None]
        worth = totals / torch.from_numpy(self.dispersion[words])[:, None]
        information, turn = torch.linalg.eigh(roots.mT @ (roots * worth[:, :, None]))
        return turn * scales[:, :, None], roots @ turn, information.clamp(min=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class SlicePosterior(GaussianPosterior):
    """Draws in one slice: those of the shared vectors, plus a deviation.

    Both are keyed by word, so the draws of different slices are joint. ``stretches`` widen the
    shared rows of each side, and are 1 unless the fit is from a file without refits.
    """

    shared: GaussianPosterior
    slices: Slices
    number: int
    stretches: tuple[np.ndarray, np.ndarray]
    kind, is_slice = "slice", True

    def deviations(self, side: int, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        if side == 0:
            stretch = torch.from_numpy(self.stretches[0][rows]).float()[:, None, None]
            vectors = self._own_deviations(rows) + self.shared.deviations(0, rows)[0] * stretch
            return vectors, torch.zeros(vectors.shape[:2])
        vectors, bias = self.shared.deviations(1, rows)
        own = keyed_normal([self.seed, 3, self.number], rows, self.draws // 2)
        own *= self.slices.shift_scales((self.number, rows))[:, None]
        stretch = torch.from_numpy(self.stretches[1][rows]).float()[:, None]
        return vectors * stretch[:, :, None], (bias + torch.cat([own, -own], dim=1)) * stretch

    def vector_draws(self, words: np.ndarray) -> Tensor:
        return self.frame.view(self.deviations(0, words)[0] + self._means(words))

    def completing(self, words: np.ndarray, refits: np.ndarray) -> np.ndarray:
        """Each refit in turn, moved by a draw of this slice's deviation."""
        turns = np.arange(max(self.draws // 2, refits.shape[1]))
        own = self._own_deviations(words)[:, turns % self.draws] + self._means(words)
        shared = self.frame.view(self.shared.parameters.tables.left[words, None])
        return refits[:, turns % refits.shape[1]] + (self.frame.view(own) - shared).numpy()

    def _means(self, rows: np.ndarray) -> Tensor:
        drift = np.tensordot(self.slices.loadings[self.number], self.slices.drift[:, rows], 1)
        return torch.from_numpy(self.shared.parameters.words.vectors[rows] + drift)[:, None]

    def _own_deviations(self, rows: np.ndarray) -> Tensor:
        """Raw draws of the deviation about its mean: (words, draws, dim)."""
        found = []
        for row in rows:  # alone, since rounding in a batch can flip the signs of its axes
            patterns, scales, axes = (batch[0] for batch in self._modes(row[None]))
            shape = len(scales), self.draws // 2, len(axes)
            normal = keyed_normal([self.seed, 2], row[None], *shape)[0].mul_(scales[:, None])
            found.append(torch.tensordot(patterns[self.number], normal, 1) @ axes.T)
        own = torch.stack(found)
        return torch.cat([own, -own], dim=1)

    def covariances(self, words: np.ndarray) -> Tensor:
        patterns, scales, axes = self._modes(words)
        spread = (patterns[:, self.number, :, None] * scales).square().sum(dim=1)
        seen = axes.mT @ torch.from_numpy(self.frame.maps[0])
        stretch = torch.from_numpy(self.stretches[0][words])[:, None, None]
        return self.shared.covariances(words) * stretch**2 + seen.mT @ (seen * spread[:, :, None])

    def quick_variances(self, words: np.ndarray) -> np.ndarray:
        """For the deviation, each word has its own scale and counts, but all share a curvature."""
        typical = self.shared.curvature(0, words[:: -(-len(words) // _TYPICAL_WORDS)])[2]
        values, axes = torch.linalg.eigh(typical)
        lengths = (axes.mT @ torch.from_numpy(self.frame.maps[0])).square().sum(dim=2).mean(dim=0)
        values = values.clamp(min=0).mean(dim=0)

        def own(block: np.ndarray) -> Tensor:
            _, patterns, information = self.slices.modes(block)
            spread = (lengths / (1 + information[:, :, None] * values)).sum(dim=2)
            is_free = self._free(block).any(dim=1)
            return (patterns[:, self.number].square() * spread).sum(dim=1) * is_free

        slices, rank = self.slices.loadings.shape
        shared = self.shared.quick_variances(words) * self.stretches[0][words] ** 2
        return shared + in_blocks(own, words, rank * (slices + len(values)))

    def _free(self, rows: np.ndarray) -> Tensor:
        """Which coordinates the prior does not pin: (rows, dim), or (rows, 1) for all alike."""
        return torch.from_numpy(self.shared.word_precisions[rows]).reshape(len(rows), -1) < _PINNED

    def _modes(self, rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """The patterns over slices, their sd along each axis of the word's curvature, and those."""
        _, patterns, scales, axes = _drift_factors(self.shared, self.slices, rows)
        return patterns, scales, axes * self._free(rows)[:, :, None]


def _drift_factors(shared: GaussianPosterior, slices: Slices, rows: np.ndarray) -> list[Tensor]:
    """The turns and patterns of ``modes``, their sds (n, rank, dim), and the axes of those."""
    values, axes = torch.linalg.eigh(shared.curvature(0, rows)[2])
    turns, patterns, information = slices.modes(rows)
    scales = (1 + information[:, :, None] * values.clamp(min=0)[:, None]).rsqrt()
    return [turns.float(), patterns.float(), scales.float(), axes]


class DriftSampler:
    """For the guide of a fit with slices: the drift, the shifts, and the tables given the drift."""

    def __init__(self, shared: GaussianPosterior, slices: Slices) -> None:
        rank, size, dim = slices.drift.shape
        check_guide_memory((2 * size + slices.shifts.shape[1]) * dim**2 + size * rank**2)
        words, priors = np.arange(size), torch.from_numpy(slices.scales.T).float()
        turns, scales = torch.empty(size, rank, rank), torch.empty(size, rank, dim)
        axes = torch.empty(size, dim, dim)
        for rows in blocks_of(words, shared.numbers_per_row + rank * len(slices.loadings)):
            turns[rows], _, scales[rows], axes[rows] = _drift_factors(shared, slices, rows)
        self._center, shifts = map(torch.tensor, slices.sites.values())
        rotation = _Rotation(self._center, turns / priors[:, :, None], axes)
        self._drift = TransformedDistribution(
            Normal(0, scales.transpose(0, 1)).to_event(3), rotation
        )
        self._shifts = Normal(shifts, slices.shift_scales(slice(None))).to_event(2)
        self._regression = -slices.mean_loadings(words).float() * priors
        self._tables, self._means = shared.sampler(), shared.parameters.tables.left

    def __call__(self, sample: SampleSite) -> None:
        drift = sample("word_drift", self._drift) - self._center
        sample("context_bias_shift", self._shifts)
        moves = torch.einsum("wr,...rwd->...wd", self._regression, drift)
        # In a batch of draws, the drift has a dimension of size 1 where the words' plate is.
        self._tables(sample, word_means=self._means + moves.flatten(max(-3, -moves.ndim), -2))


class _Rotation(Transform):
    """Turns each word's (rank, dim) coordinates on both sides, and moves them to ``center``."""

    domain = codomain = constraints.independent(constraints.real, 3)
    bijective = True

    def __init__(self, center: Tensor, turns: Tensor, axes: Tensor) -> None:
        super().__init__()
        self.center, self.turns, self.axes = center, turns, axes

    def _call(self, x: Tensor) -> Tensor:
        return self.center + torch.einsum("wrm,...mwk,wdk->...rwd", self.turns, x, self.axes)

    def _inverse(self, y: Tensor) -> Tensor:
        return torch.einsum("wrm,...rwd,wdk->...mwk", self.turns, y - self.center, self.axes)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(x.shape[:-3])
