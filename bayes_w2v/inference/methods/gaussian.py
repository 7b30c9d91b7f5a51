"""MAP, and the two methods that put a Gaussian around each vector: Laplace and variational."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from bayes_w2v.common.isolation import in_one_order
from bayes_w2v.common.version import __version__
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.inference.methods.method import method
from bayes_w2v.inference.options import Options
from bayes_w2v.inference.steps.run import Run, history_table
from bayes_w2v.kernels.curvature import pair_offsets
from bayes_w2v.kernels.logits import Logits
from bayes_w2v.models.energies import Dot
from bayes_w2v.models.model import Model
from bayes_w2v.posterior.frame import Frame
from bayes_w2v.posterior.gaussian import DRAWS, GaussianPosterior, SharedPosterior
from bayes_w2v.posterior.parameters import Parameters, Side
from bayes_w2v.results.fit import Fit


@method("vi", is_approximate=True)
def fit_variational(model: Model, data: Dataset, options: Options) -> Fit:
    run = _started(model, data, options)
    history = run.complete(str(options.guide))
    elbo = {} if options.is_refit else elbo_estimate(run.draw_elbo, max(run.steps // 5, 4))
    run.refit_biases()
    fit = _result(run, history, gaussian=True)
    return replace(fit, settings=fit.settings | {"guide": options.guide} | elbo)


@method("map")
def fit_map(model: Model, data: Dataset, options: Options) -> Fit:
    run = _started(model, data, options)
    return _result(run, run.complete(None), gaussian=False)


@method("laplace", is_approximate=True)
def fit_laplace(model: Model, data: Dataset, options: Options) -> Fit:
    run = _started(model, data, options)
    history = run.complete(None)
    run.guide.settle_prior_precisions()
    return _result(run, history, gaussian=True)


def _started(model: Model, data: Dataset, options: Options) -> Run:
    run = Run(model, data, options)
    if not options.is_refit:
        options.progress.salvage = lambda: _result(
            run, history_table(run.history, variational=False), gaussian=False
        )
    return run


def elbo_estimate(draw: Callable[[], float], count: int) -> dict[str, float]:
    values = np.array([draw() for _ in range(count)])
    return {"elbo": float(values.mean()), "elbo_error": float(values.std(ddof=1) / count**0.5)}


@in_one_order
def frame_for(model: Model, parameters: Parameters) -> Frame:
    """The frame that the energy allows, unless the prior gives the coordinates a meaning."""
    prior = model.prior.static
    if prior.frame is not None:
        return Frame(*prior.frame, model.energy.exponential)
    if prior.is_anchored and model.energy == Dot() and model.dim > 1:
        return Frame.keeping_first(parameters)
    return Frame.identity(model.dim) if prior.fixes_frame else Frame.of(parameters)


@torch.no_grad()
def _result(run: Run, history: pd.DataFrame, *, gaussian: bool) -> Fit:
    parameters, weighting = _parameters(run), run.data.weighting
    frame = frame_for(run.model, parameters)
    # Whatever comes from the data is copied, since its owner may go on to edit it.
    fit = Fit(
        program=replace(run.model, energy=parameters.energy),
        parameters=parameters,
        frame=frame,
        distribution=_posterior(run, parameters, frame) if gaussian else None,
        weighting=replace(weighting, keep=weighting.keep.copy()) if weighting else None,
        history=history,
        settings=copy.deepcopy(run.data.settings | _settings(run) | {"rank": frame.rank}),
        calibration=None,
        diagnostics=None,
        prior_sites={name: x.detach().numpy() for name, x in run.guide.own_values().items()},
        conditional=copy.deepcopy(run.likelihood.fitted_conditional(parameters.logits)),
        device=run.options.backend.device,
    )
    if not run.options.is_refit:  # which also lets go of the run's memory
        run.options.progress.salvage = lambda: fit
    return fit


def _parameters(run: Run) -> Parameters:
    model, likelihood, data = run.model, run.likelihood, run.data
    logits = Logits(model.energy.frozen(), model.pinned(run.guide.logits.raw))
    tables, totals = logits.raw, (likelihood.word_totals, likelihood.context_totals)
    if not likelihood.sums_cells and model.cell_family.has_probabilities:
        tables = tables._replace(column_offset=pair_offsets(logits, likelihood.samples, totals))
    counts = list(totals)
    if data.n_units:
        counts = [data.word_counts, data.word_counts if data.contexts == data.words else totals[1]]
    documents, top_share = (None, None) if run.options.is_refit else data.document_spread()
    words, contexts = (
        Side(
            kind,
            data.names[side],
            tables[side].numpy(),
            tables[side + 2].numpy(),
            model.has_bias[side],
            counts[side].copy(),
            totals[side].copy(),
            None if side else documents,
            None if side else top_share,
            None if likelihood.spreads is None else likelihood.spreads[side],
        )
        for side, kind in enumerate(("word", "context"))
    )
    return Parameters(words, contexts, model.joint, model.cell_family, logits.energy)


def _posterior(run: Run, parameters: Parameters, frame: Frame) -> GaussianPosterior:
    guide, likelihood, options, logits = run.guide, run.likelihood, run.options, parameters.logits
    kind: Callable[..., GaussianPosterior] = GaussianPosterior
    if not likelihood.sums_cells:
        run.measure()
        moments = (likelihood.gradient_moments(logits, side) for side in (0, 1))
        means, covariances = (torch.stack(both).numpy() for both in zip(*moments, strict=True))
        kind = partial(
            SharedPosterior,
            word_information=likelihood.information[0],
            context_information=likelihood.information[1],
            gradient_means=means,
            gradient_covariances=covariances,
        )
    words, contexts = (
        guide.prior.coordinate_precisions(side, guide.prior_precision(side)) for side in (0, 1)
    )
    return kind(
        parameters,
        frame,
        diagonal=options.guide == "meanfield",
        word_precisions=words.numpy(),
        context_precisions=contexts.numpy(),
        rate_offsets=likelihood.rate_offsets(logits).numpy(),
        seed=options.seed,
        draws=(options.draws or DRAWS) // 2 * 2,
    )


def _settings(run: Run) -> dict[str, object]:
    options, prior = run.options, run.model.prior
    return {
        "words": run.likelihood.shape[0],
        "pairs": float(run.likelihood.word_totals.sum()),
        **run.model.settings,
        "prior": f"{prior.name}({prior.scale:.3g})" if prior.scale else prior.name,
        "prior_scale": prior.scale,
        "prior_scale_from": run.search.source,
        "method": options.method,
        "seed": options.seed,
        "steps": run.steps,
        "warm_up_steps": run.warm_up_steps,
        "learning_rate": options.learning_rate,
        "columns": options.columns,
        **options.backend.settings,
        "version": __version__,
    }
