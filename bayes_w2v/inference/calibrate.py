"""Measure how far a posterior understates the variation between samples of text."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from bayes_w2v.data.corpus import Corpus
from bayes_w2v.data.counts import PairCounts
from bayes_w2v.inference.gaussian import Data
from bayes_w2v.inference.options import Options
from bayes_w2v.inference.probes import FEWEST_WORDS, replicate
from bayes_w2v.results.calibration import Calibration, basis, context_share, effective_count
from bayes_w2v.results.fit import Fit

_PROBE_WORDS = 600
_PROBE_DRAWS = 128
_KNOTS = 6
# One split gives a noisy curve, and too narrow costs more than too wide, so aim a little high.
_COVERAGE = 0.91
_MOST_GROWTH_PER_DOUBLING = 1.2
_STIFFNESS = 3.0


def divisible(data: Data) -> Data:
    """The corpus behind ``data``, in passages if it has few documents; or else the bare counts."""
    corpus = data if isinstance(data, Corpus) else data.corpus
    return data if corpus is None else corpus.with_text(corpus.text.divisible())


def halves(data: Data, rng: np.random.Generator) -> tuple[Data, Data]:
    """Two parts that share no cluster or document or, for a bare matrix, no pair."""
    if isinstance(data, PairCounts):
        return data.split(0.5, int(rng.integers(2**31)))
    first, second = data.text.split(0.5, rng)
    return data.with_text(first), data.with_text(second)


def calibrate(
    refit: Callable[[Data, Options], Fit], data: Data, options: Options
) -> Calibration | None:
    """Refit two halves and two quarters from scratch; ``None`` if the data is too small.

    The halves show the widening that intervals need at half the size. The quarters show how it
    grows with size, which carries it on to the whole.
    """
    rng = np.random.default_rng([options.seed, 2])
    data = divisible(data)
    parts: list[tuple[Data, Data]] = []
    source = data
    for _ in range(2):
        if not _enough_words(source):
            return None
        parts.append(halves(source, rng))
        source = max(
            parts[-1], key=lambda part: part.text.n_units if isinstance(part, Corpus) else 0
        )
    if not all(_enough_words(part) for pair in parts for part in pair):
        return None

    tables = []
    for depth, pair in enumerate(parts, 1):
        fits = []
        for number, part in enumerate(pair, 1):
            options.progress.prefix = (
                f"calibrating, {'half' if depth == 1 else 'quarter'} {number}: "
            )
            # Fewer pairs leave less unseen mass, so fewer columns keep the same sampling noise.
            columns = max(options.columns >> depth, min(options.columns, 64))
            exact = options.columns >= data.shape[1]
            part_options = replace(
                options,
                seed=int(rng.integers(2**31)),
                columns=options.columns if exact else columns,
                draws=min(options.draws or _PROBE_DRAWS, _PROBE_DRAWS),
                init=None,
                report_elbo=False,
            )
            fits.append(refit(part, part_options))
        tables.append(replicate((fits[0], fits[1]), _PROBE_WORDS, rng).assign(depth=depth))
    if any("z" not in table for table in tables):
        return None
    return _curves(pd.concat(tables), data.text.unit if isinstance(data, Corpus) else "pair")


def _enough_words(data: Data) -> bool:
    return np.count_nonzero(data.word_counts >= 3) >= FEWEST_WORDS


def _curves(probes: pd.DataFrame, unit: str) -> Calibration:
    counts = np.sqrt(
        [probes[f"{k}_count_a"] * probes[f"{k}_count_b"].astype(float) for k in ("first", "second")]
    )
    effective = effective_count(counts)
    low, high = np.quantile(effective, [0.02, 0.99])
    # The whole has twice the counts of a half, so the last knot continues the curve's trend.
    high = 2 * max(high, 2 * low)
    knots = np.geomspace(low, high, int(np.clip(np.log(high / low), 2, _KNOTS)))
    is_cosine = (probes["statistic"] == "cosine").to_numpy()
    closeness = ((probes["value_a"] + probes["value_b"]) / 2).clip(0, 1).to_numpy()
    features = basis(knots, effective, np.where(is_cosine, closeness, context_share(counts)))
    needed = np.log(np.abs(probes["z"].to_numpy()) / ndtri(0.5 + _COVERAGE / 2) + 1e-9)
    depth = probes["depth"].to_numpy()
    vectors, pairs = (
        _quantile_curves(features[rows], depth[rows], needed[rows])
        for rows in (is_cosine, ~is_cosine)
    )
    return Calibration(knots, vectors, pairs, unit)


def _quantile_curves(features: np.ndarray, depth: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Smooth quantile regression of the log factor, carried to depth 0, the whole data."""
    from scipy.optimize import minimize  # slow to import, and MAP fits never need it

    knots = features.shape[1] // 2
    design = np.column_stack([features, -depth])
    bends = np.diff(np.eye(knots), 2, axis=0)
    # Each curve should be smooth, and the two should run alike where few probes tell them apart.
    gaps = np.hstack([np.eye(knots), -np.eye(knots)])
    rough = np.vstack([np.kron(np.eye(2), bends), np.diff(gaps, axis=0), 0.3 * gaps])
    rough = np.pad(rough, ((0, 0), (0, 1)))
    penalty = _STIFFNESS * rough.T @ rough
    softness = 0.03

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        excess = (needed - design @ weights) / softness
        pinball = softness * (np.logaddexp(0, excess) - (1 - _COVERAGE) * excess).sum()
        slope = design.T @ (1 - _COVERAGE - expit(excess))
        return pinball + weights @ penalty @ weights, slope + 2 * penalty @ weights

    bounds = [(-3.0, 5.0)] * (2 * knots) + [(0.0, np.log(_MOST_GROWTH_PER_DOUBLING))]
    result = minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", bounds=bounds)
    return result.x[:-1].reshape(2, knots)
