"""Fit vectors that vary over slices: a static fit, the sizes of the changes, then all together."""

import copy
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.change.drift_evidence import evidence_by_axis
from bayes_w2v.change.drifting import Drifting, loadings, shift_centers
from bayes_w2v.change.likelihood import SlicedCounts, corpus_with, split_by_slice
from bayes_w2v.change.sliced_fit import SlicedFit
from bayes_w2v.common import memory
from bayes_w2v.common.isolation import seeded
from bayes_w2v.data.axes import Axis
from bayes_w2v.data.corpus import Corpus
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.inference.methods.gaussian import elbo_estimate, frame_for
from bayes_w2v.inference.methods.method import Fitter
from bayes_w2v.inference.options import BUILT_IN_GUIDES, Options
from bayes_w2v.inference.steps.run import Run
from bayes_w2v.inference.steps.start import earlier_rows
from bayes_w2v.kernels.logits import Logits
from bayes_w2v.models.energies import Dot
from bayes_w2v.models.model import Model
from bayes_w2v.models.pair_models import SkipGram
from bayes_w2v.posterior.belief import aligning_map
from bayes_w2v.posterior.slices import SHIFT_SCALE, VARIANCES, Slices
from bayes_w2v.results.fit import Fit

type Scales = dict[str, float | None]

_MOST_SLICES = 128  # a word's posterior over them takes the cube of their number
_MOST_STEPS = 60  # of the joint fit, which starts near its optimum
_BIAS_PASSES = 4  # Newton steps, whose sampling noise they also average
_FURTHEST_DRIFT = 3.0  # in prior standard deviations, for a deviation of typical size


def fit_sliced(
    model: Model, data: Dataset, options: Options, fit_static: Fitter, scales: Scales
) -> SlicedFit:
    """``scales`` has each axis's stated scale, or ``None`` to learn one for each word."""
    corpus, axes = _checked(model, data, options, scales)
    static = fit_static(replace(model, prior=model.prior.static), corpus, options)
    options.progress.prefix = "slices: "
    with seeded(options.seed):
        fit = _fit_together(static, corpus, axes, scales, options)
    prior = f"{model.prior} around {static.settings['prior']}"
    return replace(fit, settings=fit.settings | {"prior": prior})


def _checked(
    model: Model, data: Dataset, options: Options, scales: Scales
) -> tuple[Corpus, list[Axis]]:
    if type(model) is not SkipGram or not model.bias or model.energy != Dot():
        raise ValueError(f"{model.prior} is for SkipGram, with its usual biases and energy")
    if options.method not in ("vi", "map", "laplace") or options.guide not in BUILT_IN_GUIDES:
        raise ValueError(
            f"{model.prior} takes the methods 'vi', with a built-in guide, 'laplace' and 'map'"
        )
    corpus, axes = corpus_with(data, scales, repr(model.prior))
    count = math.prod(len(axis.labels) for axis in axes)
    if count > _MOST_SLICES:
        raise ValueError(f"There are {count:,} slices, and the limit is {_MOST_SLICES}. Use bins=.")
    rows = count * len(corpus.words), 0
    needed = memory.fitting_bytes(2 * corpus.expected_cells(), rows, model.dim, count)
    remedies = "Use fewer bins, lower dim, or raise min_count"
    memory.check_memory(f"A fit of {count} slices", needed, remedies)
    return corpus, axes


def _fit_together(
    static: Fit, corpus: Corpus, axes: list[Axis], stated: Scales, options: Options
) -> SlicedFit:
    count, subsets = math.prod(len(axis.labels) for axis in axes), split_by_slice(corpus, axes)
    likelihood = SlicedCounts(subsets, count, options.columns, np.random.default_rng(options.seed))
    word_totals, context_totals = likelihood.slice_totals
    root, owners = loadings(axes, word_totals.sum(axis=1))
    logits, centers = static.parameters.logits, shift_centers(context_totals)
    shifts = centers.clone()
    _match_shifts(likelihood, logits, None, shifts, options)

    options.progress.stage("comparing documents", None)
    curvature = torch.linalg.eigvalsh(likelihood.gradient_moments(logits, 0)[1]).clamp(min=0)
    roots = [root[:, owners == k] for k in range(len(axes))]
    evidence = evidence_by_axis(corpus, axes, roots, static.parameters, shifts, curvature)
    chances, dispersion = evidence.chances, evidence.dispersion
    variances = chances @ VARIANCES
    for k, scale in enumerate(stated.values()):
        if scale is not None:
            variances[k] = scale**2

    # Bursts make a word's pairs worth less, which shrinks its deviations as a narrower prior would.
    scales = torch.from_numpy(np.sqrt(variances / dispersion)[owners]).float()
    drift = _starting_drift(options.init, axes, root, scales, static)
    model, weights = static.model, torch.from_numpy(root)
    prior = Drifting(model.prior, axes, weights, scales, centers, drift, shifts)
    steps = options.steps or min(static.settings["steps"], _MOST_STEPS)
    joint_options = replace(options, init=static, steps=steps)
    run = Run(replace(model, prior=prior), corpus, joint_options, likelihood)
    history = run.complete(str(options.guide) if options.method == "vi" else None)
    elbo = elbo_estimate(run.draw_elbo, 4) if options.method == "vi" else {}
    settings = {**static.settings, **elbo}
    drift, shifts = drift.detach().mul_(scales[:, :, None]), shifts.detach()
    _match_shifts(likelihood, run.guide.logits, torch.tensordot(weights, drift, 1), shifts, options)

    occurrences = np.zeros(word_totals.shape, corpus.word_counts.dtype)
    occurrences[list(subsets)] = [subset.word_counts for subset in subsets.values()]
    slices = Slices(
        axes=copy.deepcopy(axes),
        loadings=root,
        owners=owners,
        drift=drift.numpy(),
        shifts=shifts.numpy(),
        documents=np.bincount(corpus.slice_ids(axes), minlength=count),
        counts=occurrences,
        word_totals=word_totals,
        context_totals=context_totals,
        variances=variances,
        chances=chances,
        p_values=evidence.p_values,
        effects=evidence.effects,
        explained=evidence.explained,
        grid_sizes=evidence.grid_sizes,
        refusals=evidence.refusals,
        dispersion=dispersion,
        curvature=curvature.numpy(),
    )
    for axis, row in zip(axes, variances, strict=True):
        typical = np.average(row, weights=likelihood.word_totals)
        settings[f"{axis.name}_scale"] = float(np.sqrt(typical))
    pooled = replace(_moved(static, run), history=history, settings=settings | {"slices": count})
    return SlicedFit(**vars(replace(pooled, sliced=slices)))


@torch.no_grad()
def _match_shifts(
    likelihood: SlicedCounts, shared: Logits, moves: Tensor | None, shifts: Tensor, options: Options
) -> None:
    """Fit ``shifts``, in place, with the slices' word vectors at the shared ones plus ``moves``."""
    likelihood.set_effort(options.columns, step_share=0.0)
    (words, *_, bias), centers = shared.raw, shift_centers(likelihood.slice_totals[1])
    for number, one in likelihood.slices.items():
        own = words if moves is None else words + moves[number]
        tables = shared.raw._replace(left=own, column_offset=bias + shifts[number])
        one.settle(logits := replace(shared, raw=tables))
        one.match_totals(logits, {1: bias + centers[number]}, SHIFT_SCALE, _BIAS_PASSES)
        shifts[number] = tables.column_offset - bias


def _starting_drift(
    init: Fit | None, axes: list[Axis], root: np.ndarray, scales: Tensor, static: Fit
) -> Tensor:
    """The site ``word_drift`` that repeats the deviations of ``init``, if it had these slices."""
    if init is None or (earlier := init.sliced) is None or earlier.axes != axes:
        return torch.zeros(*scales.shape, static.dim)
    rows = earlier_rows(init.parameters.words, static.words)
    # Deviations are about their mean under the slices' sizes, which differ between corpora.
    new, old = (table - table.mean(axis=0) for table in (root, earlier.loadings))
    change = np.linalg.lstsq(new, old, rcond=1e-5)[0]
    drift = np.tensordot(change, earlier.drift[:, rows], 1) * (rows >= 0)[:, None]
    # A word that has stopped changing starts near its new prior, which few steps could not reach.
    earlier_scales = np.sqrt(earlier.variances / earlier.dispersion)[:, rows].min(axis=0)
    sizes = np.maximum(scales.numpy(), earlier_scales / _FURTHEST_DRIFT)
    return torch.from_numpy(drift / sizes[:, :, None]).float().contiguous()


def _moved(static: Fit, run: Run) -> Fit:
    """The static fit, at the shared vectors of the joint one."""
    tables = run.model.pinned(run.guide.logits.raw)
    words, contexts = static.parameters.sides
    parameters = replace(
        static.parameters,
        words=replace(words, vectors=tables.left.numpy()),
        contexts=replace(contexts, vectors=tables.right.numpy(), bias=tables.column_offset.numpy()),
    )
    frame = frame_for(run.model, parameters)
    distribution = static.distribution and static.distribution.moved(parameters, frame)
    moved = replace(static, parameters=parameters, frame=frame, distribution=distribution)
    calibration = static.calibration and static.calibration.rotated(aligning_map(static, moved))
    return replace(moved, calibration=calibration)
