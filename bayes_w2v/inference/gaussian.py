"""MAP, and the two methods that put a Gaussian around each vector: Laplace and variational."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayes_w2v import __version__
from bayes_w2v.data.corpus import Data, corpus_of
from bayes_w2v.inference.options import Options
from bayes_w2v.inference.run import Run
from bayes_w2v.models.priors import Normal
from bayes_w2v.models.softmax import SoftmaxModel
from bayes_w2v.results.fit import Fit
from bayes_w2v.results.frame import Frame
from bayes_w2v.results.parameters import Parameters, Side
from bayes_w2v.results.posterior import DRAWS, GaussianPosterior


def fit_map(model: SoftmaxModel, data: Data, options: Options) -> Fit:
    run = Run(model, data, options)
    return _result(run, data, run.descend(None), gaussian=False)


def fit_laplace(model: SoftmaxModel, data: Data, options: Options) -> Fit:
    run = Run(model, data, options)
    history = run.descend(None)
    run.guide.settle_prior_precisions()
    return _result(run, data, history, gaussian=True)


def fit_variational(model: SoftmaxModel, data: Data, options: Options) -> Fit:
    run = Run(model, data, options)
    history = run.descend(str(options.guide))
    elbo = {} if options.is_refit else elbo_estimate(run.draw_elbo, max(run.steps // 5, 4))
    run.refit_biases()
    fit = _result(run, data, history, gaussian=True)
    fit.settings.update(guide=options.guide, **elbo)
    return fit


def elbo_estimate(draw: Callable[[], float], count: int) -> dict[str, float]:
    values = np.array([draw() for _ in range(count)])
    return {"elbo": float(values.mean()), "elbo_error": float(values.std(ddof=1) / count**0.5)}


def frame_for(model: SoftmaxModel, parameters: Parameters) -> Frame:
    """A prior that pins the coordinates says so with the attribute ``fixes_frame = True``."""
    if getattr(model.prior, "fixes_frame", False):
        return Frame.identity(model.dim)
    return Frame.canonical(parameters)


def _result(run: Run, data: Data, history: pd.DataFrame, *, gaussian: bool) -> Fit:
    model, tables, guide, options = run.model, run.tables, run.guide, run.options
    corpus = corpus_of(data)
    totals = run.counts.word_totals, run.counts.context_totals
    spread = () if corpus is None else corpus.document_spread()
    words, contexts = (
        Side(
            kind,
            run.counts.names[side],
            tables[side].numpy(),
            tables[side + 2].numpy(),
            model.has_bias[side],
            totals[side] if corpus is None else corpus.word_counts,
            totals[side],
            *(spread if side == 0 else ()),
        )
        for side, kind in enumerate(("word", "context"))
    )
    parameters = Parameters(words, contexts, model.joint)
    frame = frame_for(model, parameters)
    posterior = None
    if gaussian:
        posterior = GaussianPosterior(
            parameters,
            frame,
            diagonal=options.guide == "meanfield",
            word_precisions=guide.prior_precision(0).numpy(),
            context_precisions=guide.prior_precision(1).numpy(),
            rate_offsets=run.counts.rate_offsets(tables).numpy(),
            seed=options.seed,
            draws=(options.draws or DRAWS) // 2 * 2,
        )
    settings = {**(corpus.settings if corpus else {}), **_settings(run), "rank": frame.rank}
    sites = {name: value.detach().numpy() for name, value in guide.own_values().items()}
    weighting = corpus.weighting if corpus else None
    return Fit(parameters, frame, posterior, history, settings, weighting, prior_sites=sites)


def _settings(run: Run) -> dict[str, Any]:
    model, options, prior = run.model, run.options, run.model.prior
    name = getattr(prior, "__name__", type(prior).__name__)
    scale = prior.scale if isinstance(prior, Normal) else None
    return {
        "words": run.counts.shape[0],
        "pairs": float(run.counts.word_totals.sum()),
        "model": type(model).__name__,
        "dim": model.dim,
        "bias": bool(model.bias),
        "prior": f"{name}({scale:.3g})" if scale else name,
        "prior_scale": scale,
        "prior_scale_from": run.scale_source,
        "method": options.method,
        "seed": options.seed,
        "steps": run.steps,
        "warm_up_steps": run.warm_up_steps,
        "learning_rate": options.learning_rate,
        "columns": options.columns,
        "version": __version__,
    }
