"""NUTS on the exact likelihood, as a referee for small problems."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyro
import torch
from pyro.infer import NUTS
from pyro.infer.autoguide import init_to_value
from pyro.ops.stats import effective_sample_size, split_gelman_rubin

from bayes_w2v.common.notices import warn
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.inference.methods import drawn
from bayes_w2v.inference.methods.gaussian import fit_map
from bayes_w2v.inference.methods.method import method
from bayes_w2v.inference.options import Options
from bayes_w2v.inference.progress import Progress
from bayes_w2v.models.model import TABLE_SITES, VECTOR_SITES, Model
from bayes_w2v.results.fit import Fit
from bayes_w2v.results.questions import queries

_MOST_PARAMETERS, _MOST_CELLS = 20_000, 1_000_000  # each draw sums all cells up to 63 times
_DRAWS, _WARM_UP = 300, 200  # enough for 90% intervals, since chains start at the MAP
# Rotations are flat directions, along which a path would run on long after all else has mixed.
_TREE_DEPTH = 6
_ACCEPTANCE = 0.9  # at the usual 0.8, paths diverge now and then under a prior with a learned scale
_PROBES = 100  # random cosines, and as many probabilities, in the diagnostics
_WORST_R_HAT = 1.1  # Gelman and Rubin's customary limit


@method("nuts", is_bayesian=True)
def fit_nuts(model: Model, data: Dataset, options: Options) -> Fit:
    """Chains start near the MAP and run one after another. ``steps`` is each one's warm-up."""
    shape, draws = data.shape, options.draws or _DRAWS
    if sum(shape) * model.dim > _MOST_PARAMETERS or shape[0] * shape[1] > _MOST_CELLS:
        raise ValueError(
            f"NUTS takes at most {_MOST_PARAMETERS:,} coordinates and {_MOST_CELLS:,} cells, and "
            f"this problem has {sum(shape) * model.dim:,} and {shape[0] * shape[1]:,}. Lower dim, "
            "shorten the vocabulary, or use method='vi'."
        )
    exact = model.exact(data := model.checked(data))
    fit = fit_map(model, data, replace(options, steps=None))
    model = fit.model
    warm_up = options.steps or _WARM_UP
    options.progress.stage("NUTS", options.chains * (warm_up + draws))
    chains = []
    for _ in range(options.chains):
        start = {name: torch.tensor(value) for name, value in fit.sites.items()}
        for name in filter(start.__contains__, VECTOR_SITES):
            start[name] = start[name] + 0.1 * torch.randn_like(start[name])
        kernel = NUTS(
            partial(model, data, likelihood=exact),
            max_plate_nesting=1,
            max_tree_depth=_TREE_DEPTH,
            target_accept_prob=_ACCEPTANCE,
            init_strategy=init_to_value(values=start),
        )
        chains.append(_sample_chain(kernel, warm_up, draws, options.progress))

    log_joints = [value for chain in chains for value in chain.log_joints]
    divergences = sum(chain.divergences for chain in chains)
    sites = {name: torch.cat([chain.sites[name] for chain in chains]) for name in chains[0].sites}
    tables = drawn.site_tables(model, sites, fit)
    fit = drawn.with_draws(model, drawn.centered_on_draws(model, fit, tables), tables, len(chains))
    diagnostics = _diagnostics(fit, np.array(log_joints), options.chains)
    if divergences or diagnostics["r_hat"].max() > _WORST_R_HAT:
        warn(
            f"NUTS may not have converged: the largest R-hat is {diagnostics['r_hat'].max():.2f}, "
            f"with {divergences} divergences. Raise steps= and draws=."
        )
    more = {"steps": warm_up, "chains": options.chains, "draws": draws, "divergences": divergences}
    return replace(
        fit,
        history=pd.DataFrame({"log_joint": log_joints}).rename_axis("step"),
        settings=fit.settings | more,
        diagnostics=diagnostics,
        prior_sites={name: sites[name].numpy() for name in sites if name not in TABLE_SITES},
    )


@dataclass(frozen=True)
class _Chain:
    sites: dict[str, torch.Tensor]
    log_joints: list[float]
    divergences: int


def _sample_chain(kernel: NUTS, warm_up: int, draws: int, progress: Progress) -> _Chain:
    """Pyro's ``MCMC`` would replace a logger's handlers and fix multiprocessing's start method."""
    states, log_joints = [], []
    with pyro.validation_enabled(False):
        kernel.setup(warm_up)
        state = kernel.initial_params
        for step in range(warm_up + draws):
            state = kernel.sample(state)
            progress.tick()
            if step >= warm_up:
                states.append(state)
                log_joints.append(-float(kernel._potential_energy_last))
    sites = {
        name: kernel.transforms[name].inv(torch.stack([state[name] for state in states]))
        for name in state
    }
    return _Chain(sites, log_joints, len(kernel.diagnostics()["divergences"]))


def _diagnostics(fit: Fit, log_joints: np.ndarray, chains: int) -> pd.DataFrame:
    """R-hat and effective sample size, on quantities that no rotation changes."""
    rng = np.random.default_rng(0)
    words, contexts = (rng.integers(size, size=_PROBES) for size in (len(fit), len(fit.contexts)))
    others = (words + rng.integers(1, max(len(fit), 2), size=_PROBES)) % len(fit)
    names = ["log joint"]
    names += [
        f"similarity({fit.words[i]}, {fit.words[j]})" for i, j in zip(words, others, strict=True)
    ]
    names += [
        f"P({fit.contexts[c]} | {fit.words[w]})" for w, c in zip(words, contexts, strict=True)
    ]
    columns = [
        log_joints[:, None],
        queries.similarity(fit, words, others).recentered,
        queries.log_probability(fit, words, contexts).recentered,
    ]
    values = torch.from_numpy(np.hstack(columns)).reshape(chains, -1, len(names))
    table = pd.DataFrame(
        {"r_hat": split_gelman_rubin(values), "ess": effective_sample_size(values)},
        pd.Index(names, name="quantity"),
    )
    return table[~table.index.duplicated()]
