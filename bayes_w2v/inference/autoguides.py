"""Variational inference with any of Pyro's autoguides."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pyro.infer import SVI, autoguide
from pyro.infer.autoguide.initialization import InitMessenger

from bayes_w2v.inference import drawn
from bayes_w2v.inference.adam import FusedAdam
from bayes_w2v.inference.gaussian import elbo_estimate, fit_map
from bayes_w2v.inference.options import Options
from bayes_w2v.inference.run import DivergenceError, ElboInParts, history_table
from bayes_w2v.models.model import Model
from bayes_w2v.models.pair_models import PairModel
from bayes_w2v.models.pairs import MOST_DENSE_CELLS
from bayes_w2v.models.sampled import Sampled
from bayes_w2v.results.fit import Fit

_RATES = 0.03, 0.01, 0.002
_BLOCK = 100
_MOST_BLOCKS = 60
_MOST_DENSE_COORDINATES = 5000


def fit_autoguide(model: Model, data: Any, options: Options) -> Fit:
    """Start at the MAP, and at each of three falling rates step until the ELBO stops rising.

    A guide's scales start far from their optimum, so they, and not the means, decide when.
    """
    kind = _guide_kind(options.guide)
    coordinates = sum(data.shape) * model.dim
    if kind is autoguide.AutoMultivariateNormal and coordinates > _MOST_DENSE_COORDINATES:
        raise ValueError(
            f"AutoMultivariateNormal takes at most {_MOST_DENSE_COORDINATES:,} coordinates, and "
            f"this problem has {coordinates:,}. Try guide='AutoLowRankMultivariateNormal'."
        )
    draws = options.draws or int(np.clip(drawn.MOST_NUMBERS // 10 // coordinates, 25, 500))
    drawn.check_size(model, data.shape, draws)
    fit = fit_map(model, data, replace(options, steps=None))
    model = drawn.as_fitted(model, fit)
    counts: Any
    if isinstance(model, PairModel) and math.prod(data.shape) <= MOST_DENSE_CELLS:
        counts = model.exact(data)
    else:
        counts = model.sampled(data, options.columns, np.random.default_rng([options.seed, 1]))
        counts.log_prob(fit.parameters.logits)
        counts.renormalize()

    start = {name: torch.from_numpy(value.copy()) for name, value in fit.sites.items()}
    guide = _started_guide(kind, model, counts, start)
    adam, loss, parts = FusedAdam(), ElboInParts(max_plate_nesting=1), []
    svi = SVI(model, guide, adam, loss)

    def step() -> float:
        if not math.isfinite(elbo := -svi.step(counts)):
            raise DivergenceError("The guide diverged. Try a smaller learning_rate.")
        if isinstance(counts, Sampled):
            counts.renormalize(0.1)
        parts.append(loss.parts)
        options.progress.tick()
        return elbo

    options.progress.stage("guide", options.steps)
    for stage, rate in enumerate(_RATES):
        adam.rate = rate * options.learning_rate / 0.1
        if options.steps:
            for _ in range((options.steps + stage) // len(_RATES)):
                step()
            continue
        best = -math.inf
        for _ in range(_MOST_BLOCKS):
            block = elbo_estimate(step, _BLOCK)
            if block["elbo"] <= best:
                break
            best = block["elbo"]

    with torch.no_grad():
        samples = [guide(counts) for _ in range(draws)]
    sites = {name: torch.stack([sample[name] for sample in samples]) for name in start}
    tables = drawn.site_tables(model, sites, fit)
    fit = drawn.centered_on_draws(model, fit, tables)
    if not isinstance(guide, autoguide.AutoDelta):
        fit = drawn.with_draws(model, fit, tables)
    elbo = elbo_estimate(lambda: -svi.evaluate_loss(counts), 20)
    return replace(
        fit,
        history=history_table(parts, variational=True),
        settings=fit.settings | {"guide": type(guide).__name__, "steps": len(parts)} | elbo,
        prior_sites={name: sites[name].mean(dim=0).numpy() for name in fit.prior_sites},
    )


def _guide_kind(guide: Any) -> Any:
    if callable(guide):
        return guide
    if not (str(guide).startswith("Auto") and hasattr(autoguide, guide)):
        raise ValueError(
            "guide must be 'full', 'meanfield', the name of a Pyro autoguide such as 'AutoNormal', "
            f"or a function from the model to a guide, not {guide!r}"
        )
    return getattr(autoguide, guide)


def _started_guide(kind: Any, model: Model, counts: Any, start: dict[str, Any]) -> Any:
    """The guide, with its means at ``start`` whatever starting rule it was built with."""
    starting = True

    def startable(counts: Any) -> Any:
        # An autoguide takes its first means from one run of the model; the innermost rule wins.
        rule = InitMessenger(autoguide.init_to_value(values=start))
        with rule if starting else nullcontext():
            return model(counts)

    guide = kind(startable)
    guide(counts)
    starting = False
    return guide
