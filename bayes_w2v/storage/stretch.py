"""The intervals of fits that were saved without refits, in formats 1 to 3. No new fit makes these.

They are the model's own, stretched by a factor that depends on the words' counts.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import log_expit
from torch import Tensor
from torch.nn.functional import normalize

from bayes_w2v.posterior.calibration import Calibration, Sampling
from bayes_w2v.posterior.estimate import Numbers
from bayes_w2v.posterior.frame import Frame
from bayes_w2v.posterior.parameters import Parameters
from bayes_w2v.posterior.posterior import Posterior, pair_logits

_NEIGHBOR_COSINE, _FACTOR_SPREAD = 0.6, 0.4  # as the releases that wrote these files had them


@dataclass(frozen=True, eq=False, repr=False)
class Stretch(Calibration):
    """``vectors`` and ``pairs`` each hold two curves of log factors at the counts ``knots``: for
    cosines of 0 and 1, and for the word or the context being the rarer. Bursts and lift add."""

    knots: np.ndarray
    vectors: np.ndarray
    pairs: np.ndarray
    unit: str
    word_bursts: np.ndarray
    context_bursts: np.ndarray
    burst_powers: np.ndarray
    lift_power: float
    section = "calibration"

    def factors(
        self, kind: int, counts: np.ndarray, mix: Numbers, bursts: Numbers = 0, lift: Numbers = 0
    ) -> np.ndarray:
        """For vectors (0) or pairs (1). ``counts`` has a column of words for each statistic."""
        weights = 1 / np.maximum(counts, 1)
        at, knots = -np.log(weights.mean(axis=0)), np.log(self.knots)
        far, near = (np.interp(at, knots, curve) for curve in (self.vectors, self.pairs)[kind])
        own = self.burst_powers[kind] * (bursts * weights).sum(axis=0) / weights.sum(axis=0)
        own += self.lift_power * np.clip(lift - 1, 0, 3)
        return np.exp(np.maximum(far + (near - far) * np.clip(mix, 0, 1) + own, 0))

    def traits(self, parameters: Parameters, side: int) -> np.ndarray:
        """(2, rows): counts and bursts."""
        counts, bursts = (
            parameters.sides[side].counts,
            (self.word_bursts, self.context_bursts)[side],
        )
        return np.stack([counts, np.pad(bursts, (0, len(counts) - len(bursts)))])

    def by_row(self, parameters: Parameters, side: int, kind: int, mix: float) -> np.ndarray:
        counts, bursts = self.traits(parameters, side)
        return self.factors(kind, counts[None], mix, bursts)

    def around(self, model: Posterior, parameters: Parameters, frame: Frame) -> Sampling:
        if not model.is_slice:
            return _Stretched(model, parameters, frame, self)
        words = np.maximum(*(self.by_row(parameters, 0, 0, x) for x in (0, _NEIGHBOR_COSINE)))
        stretches = words, self.by_row(parameters, 1, 1, 1)
        return Sampling(replace(model, stretches=stretches), parameters, frame)  # type: ignore[type-var]

    @property
    def table(self) -> pd.DataFrame:
        kinds = {"unrelated words": (0, 0.0), "neighbors": (0, 0.6), "probabilities": (1, 0.5)}
        columns = {k: self.factors(kind, self.knots[None], mix) for k, (kind, mix) in kinds.items()}
        return pd.DataFrame(columns, pd.Index(self.knots.round().astype(int), name="count"))

    def describe(self, units: str) -> str:
        return (
            "They are the model's posterior intervals, widened by factors that depend on the "
            f"words' counts and were measured by refitting parts of the {units}."
        )

    def coordinate_variances(
        self, parameters: Parameters, side: int, own: np.ndarray
    ) -> np.ndarray:
        return own * self.by_row(parameters, side, 0, 0) ** 2


@dataclass(frozen=True, eq=False)
class _Stretched(Sampling):
    stretch: Stretch

    def deviations(
        self, values: np.ndarray, words: np.ndarray, cosines: np.ndarray | None = None
    ) -> np.ndarray:
        if cosines is None:  # the closest two words decide
            units = normalize(self.frame.view(self.parameters.tables.left[np.unique(words)]))
            cosines = (units @ units.T).triu(1).max().numpy()
        counts, bursts = self.stretch.traits(self.parameters, 0)[:, words]
        return super().deviations(values, words) * self.stretch.factors(0, counts, cosines, bursts)

    def pair_deviations(
        self, words: np.ndarray, contexts: np.ndarray, fitted: np.ndarray, which: int
    ) -> np.ndarray:
        both = [
            self.stretch.traits(self.parameters, k)[:, x] for k, x in enumerate((words, contexts))
        ]
        counts, bursts = np.stack(both, axis=1)
        odds = pair_logits(self.parameters.logits, words, contexts)
        lifts = log_expit(odds) - self.parameters.contexts.log_shares[contexts]
        share = counts[0].clip(1) / counts.clip(1).sum(axis=0)
        factors = self.stretch.factors(1, counts, share, bursts, lifts)
        return super().pair_deviations(words, contexts, fitted, which) * factors

    def next_vectors(self, words: np.ndarray, means: Tensor) -> Tensor:
        tails = np.random.default_rng(0).lognormal(0, _FACTOR_SPREAD, self.model.draws)
        factors = np.outer(self.stretch.by_row(self.parameters, 0, 0, 0)[words], tails)
        return means.lerp(super().next_vectors(words, means), means.new_tensor(factors[..., None]))

    def variances(self, words: np.ndarray, own: np.ndarray) -> np.ndarray:
        return own * self.stretch.by_row(self.parameters, 0, 0, 0)[words] ** 2
