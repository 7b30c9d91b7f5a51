"""From whole draws of the parameters to a ``Fit``."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.inference.gaussian import frame_for
from bayes_w2v.kernels.exact import Tables
from bayes_w2v.models.priors import Normal
from bayes_w2v.models.softmax import BIAS_SITES, VECTOR_SITES, SoftmaxModel
from bayes_w2v.results.fit import Fit
from bayes_w2v.results.frame import WEIGHT_POWER, rotation
from bayes_w2v.results.parameters import Parameters
from bayes_w2v.results.posterior import DrawnPosterior

MOST_NUMBERS = 500_000_000
TABLE_SITES = VECTOR_SITES + BIAS_SITES


def check_size(model: SoftmaxModel, shape: tuple[int, int], draws: int) -> None:
    if (numbers := draws * sum(shape) * model.dim) > MOST_NUMBERS:
        raise ValueError(
            f"{draws} draws of all vectors would take {numbers * 4e-9:.1f} GB, and the limit is "
            f"{MOST_NUMBERS * 4e-9:.0f} GB. Lower draws= or dim, raise min_count, or use the "
            "default method and guide, which store no draws."
        )


def with_scale_of(model: SoftmaxModel, fit: Fit) -> SoftmaxModel:
    """The model, with the prior scale that ``fit`` chose."""
    if model.prior != Normal():
        return model
    return replace(model, prior=Normal(fit.settings["prior_scale"]))


def site_tables(sites: Mapping[str, Tensor]) -> Tables:
    """Draws by site name as tables, with zeros for the biases that the model lacks."""
    vectors = [sites[name].detach().float() for name in VECTOR_SITES]
    biases = [
        sites[name].detach().float() if name in sites else torch.zeros(table.shape[:-1])
        for name, table in zip(BIAS_SITES, vectors, strict=True)
    ]
    return Tables(*vectors, *biases)


def centered_on_draws(model: SoftmaxModel, fit: Fit, draws: Tables) -> Fit:
    """``fit`` moved to the mean of the draws, each first rotated onto that mean."""
    center = fit.parameters.tables
    for _ in range(0 if getattr(model.prior, "fixes_frame", False) else 3):
        target = torch.cat(center[:2])
        for words, contexts in zip(draws.left, draws.right, strict=True):
            turn = rotation(torch.cat([words, contexts]), target)
            words[:], contexts[:] = words @ turn, contexts @ turn
        center = Tables(*(table.mean(dim=0) for table in draws))
    parameters = _with_tables(fit.parameters, Tables(*(table.mean(dim=0) for table in draws)))
    return replace(fit, parameters=parameters, frame=frame_for(model, parameters))


def with_draws(model: SoftmaxModel, fit: Fit, draws: Tables, chains: int = 1) -> Fit:
    """``fit`` with these draws as its posterior."""
    weights = torch.from_numpy(fit.word_counts.astype(np.float32) ** (WEIGHT_POWER / 2))[:, None]
    target = torch.from_numpy(fit.vectors) * weights
    centers, maps = [], []
    for draw in zip(*draws, strict=True):
        frame = frame_for(model, _with_tables(fit.parameters, Tables(*draw)))
        turn = np.eye(model.dim, dtype=np.float32)
        if not getattr(model.prior, "fixes_frame", False):
            turn = rotation(frame.view(draw[0]) * weights, target).numpy()
        centers.append(frame.centers[0])
        maps.append(frame.maps[0] @ turn)
    u, v, a, b = (table.numpy() for table in draws)
    return replace(
        fit, distribution=DrawnPosterior(u, v, a, b, np.stack(centers), np.stack(maps), chains)
    )


def _with_tables(parameters: Parameters, tables: Tables) -> Parameters:
    words, contexts = (
        replace(side, vectors=tables[k].numpy(), bias=tables[k + 2].numpy())
        for k, side in enumerate(parameters.sides)
    )
    return replace(parameters, words=words, contexts=contexts)
