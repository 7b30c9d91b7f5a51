"""Fits side by side, on held-out text."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from bayes_w2v.data.corpus import Corpus
from bayes_w2v.data.counts import PairCounts
from bayes_w2v.results import scoring
from bayes_w2v.results.fit import Fit

_PROBE_WORDS = 500
_NEIGHBORS = 10


@dataclass(frozen=True, eq=False)
class Comparison:
    """``table`` has a row per fit, best first.

    ``score`` is the held-out log P(c | w) per pair, and ``gain`` its excess over word frequency
    alone. ``shared_neighbors`` is the share of ten nearest neighbors in common with the best fit.
    """

    table: pd.DataFrame

    def __repr__(self) -> str:
        return self.table.round(3).to_string()

    def _repr_html_(self) -> str:
        return self.table.round(3).to_html()


def compare(fits: Mapping[str, Fit], test: Corpus | PairCounts) -> Comparison:
    """Rank fits of one vocabulary by their held-out score.

    >>> compare({"vi": post}, corpus).table.loc["vi", "shared_neighbors"]
    np.float64(1.0)
    """
    if not isinstance(fits, Mapping) or not fits:
        raise ValueError("compare takes named fits, as in {'map': point, 'vi': post}")
    (first_name, first), *others = fits.items()
    for name, fit in others:
        if (fit.words, fit.contexts) != (first.words, first.contexts):
            raise ValueError(
                f"{first_name!r} and {name!r} have different vocabularies, so their scores cannot "
                "be ranked. Fit both on one corpus, or fix the words with vocabulary=."
            )
        if fit.weighting != first.weighting:
            raise ValueError(
                f"The pairs of {first_name!r} and {name!r} were weighted differently (window, "
                "subsample or training text), so their scores cannot be ranked."
            )
    counts = scoring.test_counts(first, test)
    scores = pd.Series({name: scoring.score(fit, counts) for name, fit in fits.items()})
    neighbors = {name: _neighbors(fit, first.word_counts) for name, fit in fits.items()}
    best = neighbors[scores.idxmax()]
    table = pd.DataFrame(
        {
            "method": [fit.settings["method"] for fit in fits.values()],
            "score": scores,
            "gain": scores - scoring.frequency_score(first, counts),
            "shared_neighbors": [
                (own[:, :, None] == best[:, None, :]).any(axis=2).mean()
                for own in neighbors.values()
            ],
            "seconds": [fit.settings["seconds"] for fit in fits.values()],
        }
    )
    return Comparison(table.sort_values("score", ascending=False).rename_axis("fit"))


def _neighbors(fit: Fit, counts: np.ndarray) -> np.ndarray:
    """The nearest words to probes that are spread evenly over the frequency ranks."""
    ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    units = torch.from_numpy(fit.unit_vectors[ranked])
    cosines = units[:: -(-len(ranked) // _PROBE_WORDS)] @ units.T
    return cosines.topk(min(_NEIGHBORS + 1, len(ranked))).indices[:, 1:].numpy()
