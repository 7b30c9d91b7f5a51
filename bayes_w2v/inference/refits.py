"""Refit random halves of the data, and keep how each differs from the fit."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from bayes_w2v.common.isolation import in_one_order
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.inference.methods.method import Fitter
from bayes_w2v.inference.options import BUILT_IN_GUIDES, Options
from bayes_w2v.inference.steps.run import DivergenceError
from bayes_w2v.kernels.strata import evenly_by_weight
from bayes_w2v.models.families import UNKNOWN
from bayes_w2v.models.model import Model
from bayes_w2v.posterior.calibration import BANDS, Sampling, band_of
from bayes_w2v.posterior.frame import WEIGHT_POWER, rotation
from bayes_w2v.posterior.posterior import Posterior, pair_logits
from bayes_w2v.posterior.refits import Refits, pack
from bayes_w2v.results.fit import Fit

# Each takes a quarter of the fit's time. With 15, the interval score is better by only 1%.
REFITS = 10
FEWEST_WORDS = 10  # that a half must hold, each _LEAST_COUNT times
_LEAST_COUNT = 3
_FEWEST_COLUMNS = 64  # with fewer, sampling saves no time
_SPECTRUM_WORDS = 2000  # an axis's spread is then good to 2%
_ROWS = 2048  # packed at a time, so that they stay in the cache
_RIDGE = 0.01  # of an average axis's variance, so that empty directions are left alone
_WORDS_PER_BAND = 8  # for the table of widths, which is only shown


def refit_halves(
    fit_once: Fitter, model: Model, data: Dataset, options: Options, fit: Fit, own: Posterior
) -> Refits | None:
    """For ``fit`` and its ``own`` posterior. ``None`` if the data is too small.

    Each refit starts afresh: from the fit's vectors, frequent words would vary half as much as
    they do between samples.
    """
    data, rng, found = data.divisible(), np.random.default_rng([options.seed, 2]), []
    if data.n_units == 1 or _is_too_small(data):
        return None
    # On text the chosen scale is stable. On tables it varies, so each refit chooses its own.
    alike = model if fit.conditional else fit.model
    options = _refit_options(options, model, data)
    for number in range(REFITS):
        options.progress.prefix = f"refit {number + 1} of {REFITS}: "
        if _is_too_small(half := data.halves(rng)[number % 2]):
            return None
        options = replace(options, seed=int(rng.integers(2**31)))
        try:
            refit = fit_once(alike, half, options)
        except DivergenceError:  # too brief to settle, so this one and the rest take every step
            refit = fit_once(alike, half, options := replace(options, is_brief=False))
        found.append(_differences(refit, fit))
    codes, steps, biases, centers, maps = map(np.stack, zip(*found, strict=True))
    refits = Refits(data.unit, data.n_units, codes, steps, biases, centers, maps, np.zeros((0, 3)))
    refits = _with_fitted_spectrum(refits, fit, own)
    return replace(refits, widths=_widths(fit, own, refits))


def _is_too_small(data: Dataset) -> bool:
    return int((data.word_counts >= _LEAST_COUNT).sum()) < FEWEST_WORDS


def _refit_options(options: Options, model: Model, data: Dataset) -> Options:
    """The fit's own method, since MAP's probabilities vary more than variational ones."""
    if options.columns < data.shape[1]:  # fewer pairs leave less unseen mass to sample
        columns = max(options.columns // 3, min(options.columns, _FEWEST_COLUMNS))
        options = replace(options, columns=columns)
    if model.stand_in is not None:
        options = replace(options, method="map", guide="full")
    elif options.guide not in BUILT_IN_GUIDES:  # whose steps and rate are for another optimizer
        options = replace(options, guide="full", steps=None, learning_rate=0.1)
    return replace(options, init=None, is_refit=True, is_brief=True)


@in_one_order
def _differences(refit: Fit, fit: Fit) -> tuple[np.ndarray, ...]:
    """One refit's entry in each array of ``Refits``."""
    prior, ours, theirs = fit.model.prior, fit.parameters.tables, refit.parameters.tables
    weights = torch.from_numpy(fit.word_counts.astype(np.float32) ** WEIGHT_POWER)[:, None]
    fixed = 1 if prior.is_anchored else fit.dim * prior.fixes_frame  # coordinates with a meaning

    def turning(source: Tensor, target: Tensor) -> Tensor:
        free = rotation(source[:, fixed:] * weights, target[:, fixed:])
        return torch.block_diag(torch.eye(fixed), free)

    turn = turning(refit.frame.view(theirs.left), fit.frame.view(ours.left))
    # Raw tables can be brought close, and so kept in few bits, where rotations change no energy.
    is_close = fit.parameters.energy.symmetry is not None
    raw_turn = turning(theirs.left, ours.left) if is_close else torch.eye(fit.dim)
    runs = zip(*(x.left.split(_ROWS) + x.right.split(_ROWS) for x in (theirs, ours)), strict=True)
    packed = [pack((x @ raw_turn - y).numpy(), 4 if is_close else 8) for x, y in runs]
    biases = torch.cat(theirs[2:]) - torch.cat(ours[2:])
    return (
        *map(np.concatenate, zip(*packed, strict=True)),
        biases.half().numpy(),
        refit.frame.centers[0] @ raw_turn.numpy(),
        (raw_turn.T @ torch.from_numpy(refit.frame.maps[0]) @ turn).half().numpy(),
    )


def _with_fitted_spectrum(refits: Refits, fit: Fit, own: Posterior) -> Refits:
    """Brief refits spread words too evenly in all directions, which shrinks what a list's words
    have in common, and the error in it. One linear map, common to all refits, undoes that."""
    words = evenly_by_weight(fit.word_counts > 0, _SPECTRUM_WORDS)
    drawn = normalize(refits.around(own, fit.parameters, fit.frame).refit_vectors(words), dim=2)

    def moments_to(power: float, units: np.ndarray) -> np.ndarray:
        moments = units.T @ units / len(units) + np.eye(fit.dim) * (_RIDGE / fit.dim)
        if fit.model.prior.is_anchored:  # the first coordinate keeps its meaning
            moments[0, 1:] = moments[1:, 0] = 0
        values, axes = np.linalg.eigh(moments)
        return axes * values**power @ axes.T

    match = moments_to(-0.5, drawn.flatten(0, 1).numpy()) @ moments_to(0.5, fit.unit_vectors[words])
    return replace(refits, maps=(refits.maps @ match).astype(refits.maps.dtype))


def _widths(fit: Fit, own: Posterior, refits: Refits) -> np.ndarray:
    """For some words of each band: their count, and by how much the refits widen intervals."""
    views = own, fit.parameters, fit.frame
    samplings, rng, rows = (refits.around(*views), Sampling(*views)), np.random.default_rng(0), []
    for band in BANDS:
        words = np.flatnonzero((band_of(fit.word_counts) == band) & (fit.word_counts > 0))
        if len(words) >= _WORDS_PER_BAND:
            rows.append(rng.choice(words, _WORDS_PER_BAND, replace=False))
    if not rows:
        return refits.widths
    words, (first, second) = np.array(rows), np.triu_indices(_WORDS_PER_BAND, 1)
    order = np.argsort(fit.parameters.contexts.counts)
    ranks = np.searchsorted(fit.parameters.contexts.counts[order], fit.word_counts[words[:, ::-1]])
    asked = words.ravel(), order[ranks.ravel().clip(max=len(order) - 1)]  # contexts of like count
    spreads = np.full((2, 2, len(words)), np.nan)
    for sampling, spread in zip(samplings, spreads, strict=True):
        units = normalize(sampling.vector_draws(words.ravel()), dim=2).unflatten(0, words.shape)
        cosines = torch.einsum("bind,bjnd->nbij", units, units)[..., first, second].flatten(1)
        found = [sampling.deviations(cosines.double().numpy(), words)]
        if fit.parameters.family != UNKNOWN:
            logits = pair_logits(fit.parameters.logits, *asked)
            found.append(sampling.pair_deviations(*asked, logits, 1))
        spread[: len(found)] = [x.std(axis=0).reshape(len(words), -1).mean(axis=1) for x in found]
    ratios = (spreads[0] + 1e-12) / (spreads[1] + 1e-12)
    return np.column_stack([np.median(fit.word_counts[words], axis=1), *ratios])
