"""What a fit predicts about pairs: energies, probabilities, likely contexts and unseen pairs."""

import numpy as np
import pandas as pd
import torch

from bayes_w2v.common.checks import check_choice, check_integer
from bayes_w2v.common.display import Table
from bayes_w2v.data.counts import PairData
from bayes_w2v.kernels.strata import systematic
from bayes_w2v.posterior.belief import Belief, Words
from bayes_w2v.posterior.estimate import (
    Estimate,
    flagged,
    interval_columns,
    interval_tails,
)
from bayes_w2v.results.questions import queries, scoring
from bayes_w2v.results.questions.neighbors import Target

_CANDIDATES = 3  # times topn: more would admit less similar items, fewer more complements

# A spectrum's time grows with each of these, and its noise falls.
_SPECTRUM_CELLS = 4_000_000
_SPECTRUM_WORDS = 300
_REPLICATES = 40


def energy(fit: Belief, words: Words, contexts: Words, level: float) -> Estimate:
    indices = fit.parameters.words.find(words), fit.parameters.contexts.find(contexts)
    return queries.estimate_pairs(queries.energy, fit, *indices, level)


def probability(fit: Belief, words: Words, contexts: Words, level: float, log: bool) -> Estimate:
    check_probabilities(fit)
    indices = fit.parameters.words.find(words), fit.parameters.contexts.find(contexts)
    query = queries.log_probability if log else queries.probability
    return queries.estimate_pairs(query, fit, *indices, level)


def check_probabilities(fit: Belief) -> None:
    if not fit.parameters.family.has_probabilities:
        raise ValueError("A Gaussian or nonnegative EFE defines no P(context | word); use energy")


def likely_contexts(fit: Belief, name: str, topn: int, by: str, level: float) -> Table:
    check_probabilities(fit)
    word = fit.parameters.words.find(str(name))
    check_choice("by", by, ("association", "probability", "lift"))
    contexts = fit.frequencies_from.parameters.contexts
    chances = torch.softmax(fit.parameters.logits.rows(word.reshape(1))[0].double(), dim=0).numpy()
    lifts = chances * np.exp(-contexts.log_shares)
    keys = {"association": chances * np.log(lifts + 1e-300), "probability": chances, "lift": lifts}
    order = np.argsort(-keys[by], kind="stable")
    best = order[contexts.totals[order] > 0][: check_integer("topn", topn)]
    found = queries.estimate_pairs(queries.probability, fit, word, best, level)
    columns = {"context": [fit.contexts[k] for k in best], **interval_columns("probability", found)}
    table = Table(columns).assign(lift=lifts[best], count=fit.parameters.contexts.counts[best])
    return flagged(table, found.prior_only)


def spectrum(fit: Belief, data: PairData, bins: int, level: float) -> Table:
    """Densities of the fitted energies, from a sample of words that stands for all."""
    counts, tails = scoring.test_counts(fit, data), interval_tails(level)
    totals = counts @ np.ones(counts.shape[1])
    size = int(np.clip(_SPECTRUM_CELLS // counts.shape[1], 50, _SPECTRUM_WORDS))
    words, weights = _stratified(totals, size)
    energies = -fit.parameters.logits.rows(words).numpy()
    seen = counts[words].toarray() * weights[:, None]
    unseen = (seen == 0) * weights[:, None]
    limits = np.ravel([_bulk(energies, mass) for mass in (seen, unseen) if mass.any()])
    edges = np.linspace(limits.min() - 0.1, limits.max() + 0.1, check_integer("bins", bins, 2) + 1)
    cells = np.searchsorted(edges, energies).ravel()

    def density(mass: np.ndarray) -> np.ndarray:
        sums = np.bincount(cells, mass.ravel(), bins + 2)
        return sums[1:-1] / max(sums.sum(), 1e-30) / (edges[1] - edges[0])

    rng = np.random.default_rng(0)
    replicates = []
    fitted = [torch.from_numpy(-energies)] * _REPLICATES
    for logits in fit.distribution.logit_draws(words, _REPLICATES) if fit.distribution else fitted:
        expected = torch.softmax(logits, dim=1).numpy() * totals[words, None]
        replicates.append(density(fit.parameters.draw_counts(expected, rng) * weights[:, None]))
    low, high = np.quantile(replicates, tails, axis=0)
    columns = {"seen": density(seen), "unseen": density(unseen)}
    predicted = {"predicted": np.mean(replicates, axis=0), "low": low, "high": high}
    return Table(columns | predicted, pd.Index((edges[1:] + edges[:-1]) / 2, name="energy"))


def _bulk(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The range that holds all but a thousandth of the ``mass``."""
    held = mass > 0
    return np.quantile(values[held], [5e-4, 1 - 5e-4], weights=mass[held], method="inverted_cdf")


def _stratified(totals: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows, half drawn by total and half evenly, and their inverse inclusion probabilities."""
    order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    if len(order) <= size:
        return order, np.ones(len(order))
    chances = np.minimum(size * (totals[order] / totals.sum() + 1 / len(order)) / 2, 1)
    taken = systematic(chances)
    return order[taken], 1 / chances[taken]


def complements(fit: Belief, item: str, topn: int, level: float) -> Table:
    table = likely_contexts(fit, item, check_integer("topn", topn) + 1, "lift", level)
    table = table[table["context"] != item][:topn].reset_index(drop=True)
    lifts = {name: table[name] * table["lift"] / table["probability"] for name in ("low", "high")}
    columns = {"item": table["context"], "lift": table["lift"]} | lifts | {"count": table["count"]}
    return flagged(Table(columns), table.get("prior_only", False))


def substitutes(fit: Belief, item: str, topn: int, level: float) -> Table:
    """Among the nearest items, those that go with ``item`` less than their nearness suggests."""
    check_probabilities(fit)
    target = Target(fit, item)
    near = target.nearest(_CANDIDATES * check_integer("topn", topn))
    chances = torch.softmax(fit.parameters.logits.rows(target.asked)[0], dim=0).numpy()
    contexts = fit.frequencies_from.parameters.contexts
    indices = contexts.find([fit.words[k] for k in near])
    lifts = chances[indices] * contexts.totals.sum() / contexts.totals[indices]
    kept = np.flatnonzero(lifts <= np.median(lifts))[:topn]
    return target.table(near[kept], level, lift=lifts[kept]).rename(columns={"word": "item"})
