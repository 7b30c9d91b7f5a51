"""One run of Pyro's SVI on the fast likelihood."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.infer import SVI, Trace_ELBO

from bayes_w2v.data.corpus import Data, corpus_of, counts_of
from bayes_w2v.data.counts import PairCounts
from bayes_w2v.inference import prior_scale
from bayes_w2v.inference.adam import FusedAdam
from bayes_w2v.inference.guides import TableGuide
from bayes_w2v.inference.options import Options
from bayes_w2v.inference.start import starting_tables
from bayes_w2v.isolation import torch_threads
from bayes_w2v.kernels.exact import Tables, log_likelihood
from bayes_w2v.kernels.tiles import Tiles
from bayes_w2v.models.priors import STARTING_SCALE, Normal
from bayes_w2v.models.sampled_counts import SampledCounts
from bayes_w2v.models.softmax import BIAS_SCALE, SoftmaxModel, bias_center

_FEWEST_STEPS, _MOST_REFIT_STEPS, _MOST_STEPS = 22, 80, 300
_CELLS_AT_FEWEST_STEPS = 4e6
_WARM_UP_SHARE = 0.7
_SEARCH_EVERY = 4
_WITNESSES = 32
_NUMBERS_PER_THREAD = 4_000_000
_EVIDENCE = "the evidence"


class DivergenceError(RuntimeError):
    """A fit moved away from the data, or its numbers overflowed."""


class ElboInParts(Trace_ELBO):
    """``Trace_ELBO``, which also keeps the terms of its last estimate."""

    def _get_trace(self, model: Any, guide: Any, args: Any, kwargs: Any) -> Any:
        model_trace, guide_trace = super()._get_trace(model, guide, args, kwargs)
        likelihood = model_trace.nodes["pairs"]["log_prob_sum"].item()
        self.parts = {
            "log_likelihood": likelihood,
            "log_prior": model_trace.log_prob_sum().item() - likelihood,
            "entropy": -guide_trace.log_prob_sum().item(),
        }
        return model_trace, guide_trace


def history_table(parts: list[dict[str, float]], *, variational: bool) -> pd.DataFrame:
    history = pd.DataFrame(parts).rename_axis("step")
    history.insert(0, "elbo" if variational else "log_joint", history.sum(axis=1))
    return history if variational else history.drop(columns="entropy")


class Run:
    """A fit in progress: a warm-up at a constant rate, then a descent while it falls to zero.

    Making one does the warm-up, which is the same for every method. It must live inside ``seeded``.
    """

    def __init__(self, model: SoftmaxModel, data: Data, options: Options) -> None:
        self.options = options
        rng = np.random.default_rng(options.seed)
        counts = counts_of(data)
        if not counts.matrix.data.any():
            raise ValueError("There are no pairs to fit: no two vocabulary words share a window")
        self.counts = SampledCounts(
            counts, model.dim, joint=model.joint, columns=options.columns, rng=rng
        )
        usual = min(_usual_steps(counts), _MOST_REFIT_STEPS if options.is_refit else _MOST_STEPS)
        self.steps = options.steps or usual
        self.warm_up_steps = math.ceil(min(self.steps, usual) * _WARM_UP_SHARE)
        totals = self.counts.word_totals
        rows = np.searchsorted(
            np.cumsum(totals), (np.arange(_WITNESSES) + 0.5) / _WITNESSES * totals.sum()
        )
        self._witnesses = rows, counts.matrix[rows].multiply(1 / totals[rows, None]).tocsr()
        del counts  # the tiles are half its size

        if options.init is not None:
            self.warm_up_steps = 0
        held_out, self.scale_source = None, "the model"
        if model.prior == Normal():
            scale = options.init and options.init.settings["prior_scale"]
            corpus = corpus_of(data)
            if scale:
                self.scale_source = "init"
            else:
                self.warm_up_steps = max(self.warm_up_steps, _SEARCH_EVERY + 1)
                if corpus is not None:
                    held_out = prior_scale.hold_out(corpus, self.counts.tiles, rng)
                self.scale_source = _EVIDENCE if held_out is None else "held-out text"
            model = replace(model, prior=Normal(scale or STARTING_SCALE))
        options.progress.stage("fitting", self.warm_up_steps + self.steps)
        self.guide = TableGuide(
            model, self.counts, starting_tables(model, self.counts, options.init)
        )
        self._loss = ElboInParts(max_plate_nesting=1)
        self._adam = FusedAdam()
        self._warm_up(held_out)

    @property
    def model(self) -> SoftmaxModel:
        return self.guide.model

    @property
    def tables(self) -> Tables:
        return Tables(*(table.detach() for table in self.guide.means))

    def descend(self, family: str | None) -> pd.DataFrame:
        """Fit all the counts, by MAP or with a variational ``family``, and return the history."""
        self._adam.remember(_memory(self.steps))
        if family is not None:
            self.guide.spread(family)
        parts = [self._step(1 - step / self.steps) for step in range(self.steps)]
        self._check()
        self._adam.forget()
        return history_table(parts, variational=family is not None)

    def draw_elbo(self) -> float:
        """An independent, unbiased estimate of the ELBO as the guide stands."""
        self.counts.set_effort(self.options.columns, haste=1.0)
        return -self._loss.loss(self.model, self.guide, self.counts)

    def refit_biases(self) -> None:
        """Match the totals that the means predict to the data.

        Variational biases make room for the vectors' noise, so with the means plugged in they
        predict too few rare contexts.
        """
        counts, tables, ease = self.counts, self.tables, BIAS_SCALE**-2
        sides = counts.word_totals, counts.context_totals
        counts.set_effort(self.options.columns, haste=0.0)
        for passes in range(1, max(self.steps // 10, 2) + 1):
            counts.estimate(tables)
            counts.renormalize(1 / passes)
            # The normalizers have just removed the excess that all cells share.
            excess = 1 - counts.slopes[0].sum() / counts.word_totals.sum()
            for side in np.flatnonzero(self.model.has_bias):
                bias, totals = tables[side + 2], sides[side]
                wanted = totals + (bias_center(totals) - bias).numpy() * ease
                predicted = np.maximum(totals - counts.slopes[side], 0) / excess
                predicted = wanted + (predicted - wanted) / passes  # a running mean of the passes
                ratio = np.maximum(wanted + ease, ease / 2) / np.maximum(predicted + ease, ease / 2)
                bias += torch.from_numpy(np.log(ratio))

    def _warm_up(self, held_out: Tiles | None) -> None:
        counts = self.counts
        counts.set_effort(max(self.options.columns / 4, 1), haste=1.0)
        counts.estimate(self.tables)
        counts.renormalize()
        self._adam.remember(_memory(self.warm_up_steps / _WARM_UP_SHARE))
        for step in range(self.warm_up_steps):
            self._step(1.0)
            left = self.warm_up_steps - 1 - step
            if step < _SEARCH_EVERY or left % _SEARCH_EVERY:
                continue
            if held_out is not None:
                scale = prior_scale.scale_by_prediction(
                    self.guide, counts.tiles, held_out, last=not left
                )
            elif self.scale_source == _EVIDENCE:
                scale = prior_scale.scale_by_evidence(self.guide)
            else:
                continue
            self.guide.model = replace(self.model, prior=Normal(scale))
        if held_out is not None:
            counts.tiles.add(held_out, 1.0)

    def _step(self, share: float) -> dict[str, float]:
        self._adam.rate = self.options.learning_rate * share
        self.counts.set_effort(self.options.columns, haste=share)
        # torch's threads spin for a while after each operation, on cores that the kernel needs.
        with torch_threads(1 + sum(self.counts.shape) * self.model.dim // _NUMBERS_PER_THREAD):
            SVI(self.model, self.guide, self._adam, self._loss).step(self.counts)
        if not math.isfinite(sum(self._loss.parts.values())):
            raise self._divergence()
        self.counts.renormalize(0.7 * min(2 * share, 1))
        self.options.progress.tick()
        return self._loss.parts

    def _check(self) -> None:
        """A fit that predicts its own pairs clearly worse than blind guessing has run away.

        The steps' own estimates have heavy tails, so this scores some words' pairs exactly.
        """
        rows, shares = self._witnesses
        value, _ = log_likelihood(shares, self.tables.rows(rows), joint=False, gradients=False)
        finite = all(math.isfinite(table.sum()) for table in self.tables)
        if not (finite and value / len(rows) > -math.log(self.counts.shape[1]) - 1):
            raise self._divergence()

    def _divergence(self) -> DivergenceError:
        return DivergenceError(
            f"The fit diverged. Try a learning_rate below {self.options.learning_rate:g}, "
            "more steps, more columns, or a prior with a smaller scale."
        )


def _usual_steps(counts: PairCounts) -> int:
    """Small problems take more steps, which cost them little."""
    cells = counts.matrix.nnz + counts.shape[0] * min(counts.shape[1], 256)
    return int(_FEWEST_STEPS * math.sqrt(max(_CELLS_AT_FEWEST_STEPS / cells, 1)))


def _memory(steps: float) -> float:
    """Longer runs can afford more momentum."""
    return 2 * math.sqrt(max(steps / _FEWEST_STEPS, 1))
