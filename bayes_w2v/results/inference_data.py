"""A fit's draws as ArviZ data."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_w2v.results import queries

if TYPE_CHECKING:
    from bayes_w2v.results.fit import Fit

_MOST_NUMBERS = 200_000_000


def to_arviz(fit: Fit, words: np.ndarray, pairs: list[tuple[str, str]]) -> Any:
    """``InferenceData`` on ArviZ 0.x and a ``DataTree`` on 1.x.

    Fitted values are in ``constant_data``. A MAP fit has no ``posterior`` group.
    """
    if not len(words) and not pairs:
        raise ValueError("Name the words= or the pairs= to export; all draws would be too large")
    posterior = fit.posterior
    if posterior and (len(words) + 2 * len(pairs)) * fit.dim * posterior.draws > _MOST_NUMBERS:
        most = _MOST_NUMBERS // (fit.dim * posterior.draws)
        raise ValueError(f"to_arviz takes at most {most:,} words for this fit, two for each pair")
    import xarray as xr

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces 1.x at import
        import arviz as az

    values, draws = xr.Dataset(), xr.Dataset()
    chains = getattr(posterior, "chains", 1)

    def by_chain(array: np.ndarray, *dims: str) -> tuple[tuple[str, ...], np.ndarray]:
        return ("chain", "draw", *dims), array.reshape(chains, -1, *array.shape[1:])

    if pairs:
        first, second = (fit.parameters.words.find(side) for side in zip(*pairs, strict=True))
        similarity = queries.similarity(fit, first, second)
        values["similarity"] = "pair", similarity.value
        values.coords["pair"] = [f"{a} ~ {b}" for a, b in pairs]
        if posterior:
            draws["similarity"] = by_chain(similarity.recentered, "pair")
    if len(words):
        values["vector"] = ("word", "dimension"), fit.vectors[words]
        values.coords.update({"word": [fit.words[i] for i in words], "dimension": range(fit.dim)})
        if posterior:
            raw = posterior.vector_draws(words).transpose(0, 1).numpy()
            draws["raw_vector"] = by_chain(raw, "word", "dimension")

    groups = {"constant_data": values}
    if posterior:
        for name, raw in fit.prior_sites.items():
            if fit.settings["method"] == "nuts":
                draws[name] = by_chain(raw, *(f"{name}_{k}" for k in range(raw.ndim - 1)))
        numbers = {name: range(draws.sizes[name]) for name in ("chain", "draw")}
        groups["posterior"] = draws.assign_coords(values.coords).assign_coords(numbers)
    tree = xr.DataTree.from_dict(groups)
    return az.from_datatree(tree) if az.__version__.startswith("0.") else tree
