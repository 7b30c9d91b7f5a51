"""One run of Pyro's SVI on the model, with a sampled likelihood."""

import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.poutine import Trace
from torch import Tensor

from bayes_w2v.common.isolation import torch_threads
from bayes_w2v.common.version import __version__
from bayes_w2v.data.dataset import Dataset
from bayes_w2v.inference.options import Options
from bayes_w2v.inference.steps.adam import FusedAdam
from bayes_w2v.inference.steps.guides import TableGuide
from bayes_w2v.inference.steps.mirror import MirroredGuide, can_mirror
from bayes_w2v.inference.steps.prior_scale import ScaleSearch
from bayes_w2v.inference.steps.start import starting_energy, starting_site, starting_tables
from bayes_w2v.kernels.spare_tables import reusing_tables
from bayes_w2v.models.energies import Dot
from bayes_w2v.models.likelihoods.sampled import Sampled
from bayes_w2v.models.model import BIAS_SCALE, Model
from bayes_w2v.posterior.belief import Belief

_MOST_REFIT_STEPS, _MOST_STEPS = 80, 300  # on small data, a second or two
# Refits of 7, 10 and 22 steps spread alike, to within a tenth, on 0.4 million tokens.
_BRIEF_DIVISOR, _FEWEST_BRIEF_STEPS = 3, 7
_FEWEST_PASSES = 2  # over minibatched data
_SHARED_WEIGHTS_FACTOR = 0.25  # on the steps of an energy's matrices, which move every logit
_LARGE_TABLE = 2_500_000  # numbers; smaller tables converge better with a moment for each one
_NUMBERS_PER_THREAD = 4_000_000  # below this, a second torch thread only takes the kernel's core


class DivergenceError(RuntimeError):
    """A fit moved away from the data, or its numbers overflowed.

    >>> bw.fit(bw.SkipGram(4), corpus, "map", steps=20, learning_rate=1000)
    Traceback (most recent call last):
    bayes_w2v.inference.steps.run.DivergenceError: The fit diverged...
    """


class ElboWithTerms(Trace_ELBO):
    """``Trace_ELBO``, which also keeps the ``terms`` of its last estimate."""

    def _get_trace(
        self, model: Callable[..., object], guide: Callable[..., object], args: tuple, kwargs: dict
    ) -> tuple[Trace, Trace]:
        model_trace, guide_trace = super()._get_trace(model, guide, args, kwargs)
        observed = model_trace.observation_nodes
        sites = {"pairs", "observations"}.intersection(observed) or observed
        likelihood = sum(model_trace.nodes[name]["log_prob_sum"].item() for name in sites)
        self.terms = {
            "log_likelihood": likelihood,
            "log_prior": model_trace.log_prob_sum().item() - likelihood,
            "entropy": -guide_trace.log_prob_sum().item(),
        }
        return model_trace, guide_trace


def history_table(terms: list[dict[str, float]], *, variational: bool) -> pd.DataFrame:
    history = pd.DataFrame(terms, columns=["log_likelihood", "log_prior", "entropy"])
    history.insert(0, "elbo" if variational else "log_joint", history.sum(axis=1))
    return (history if variational else history.drop(columns="entropy")).rename_axis("step")


class Run:
    """A fit in progress: a warm-up at a constant rate, then a descent while it falls to zero.

    The warm-up is the same for every method. A run must live inside ``seeded``.
    """

    def __init__(
        self, model: Model, data: Dataset, options: Options, likelihood: Sampled | None = None
    ) -> None:
        self.data, self.options, init = model.checked(data), options, options.init
        rng = np.random.default_rng(options.seed)
        likelihood = likelihood or model.sampled(self.data, options.columns, rng, options.backend)
        self.likelihood = likelihood
        self._step_factor = likelihood.step_factor * model.prior.step_factor
        prior = model.prior.bind(self.data, model.dim)
        model = replace(model, prior=prior, energy=starting_energy(model.energy, init))
        self.search = ScaleSearch(model, likelihood, init)

        usual = min(likelihood.usual_steps, _MOST_REFIT_STEPS if options.is_refit else _MOST_STEPS)
        usual = max(usual, math.ceil(_FEWEST_PASSES * likelihood.batches))
        self.steps = options.steps or usual
        if options.is_brief:
            # Minibatches start further off, and need half of their usual steps to settle.
            fewest = _FEWEST_BRIEF_STEPS if likelihood.sums_cells else likelihood.usual_steps // 2
            self.steps = max(self.steps // _BRIEF_DIVISOR, min(self.steps, fewest))
        warm_up = 0 if init else math.ceil(min(self.steps, usual) * likelihood.warm_up_share)
        self.warm_up_steps = max(warm_up, self.search.fewest_steps)
        options.progress.stage("fitting", self.warm_up_steps + self.steps)

        self.guide = _starting_guide(self.search.model, self.data, likelihood, init)
        self._loss = ElboWithTerms(max_plate_nesting=1)
        matrices = (weights for weights in model.energy.parameters() if weights.ndim)
        self.adam = FusedAdam(dict.fromkeys(matrices, _SHARED_WEIGHTS_FACTOR))
        self.adam.step_factors |= self.guide.step_factors
        # Only where the prior treats a row's coordinates alike.
        if prior.static.row_precisions(0) is not None and not prior.static.is_anchored:
            self.adam.by_row = {x for x in self.guide.means[:2] if x.numel() > _LARGE_TABLE}
        self.history: list[dict[str, float]] = []
        self._taken = 0
        self._checkpoint = options.checkpoints and options.checkpoints.next_run(self._fingerprint())

    @property
    def model(self) -> Model:
        return self.guide.model

    @reusing_tables()
    def complete(self, family: str | None) -> pd.DataFrame:
        """Take all steps, by MAP or with a variational ``family``, and return the history."""
        self._warm_up()
        self.adam.remember(_memory(self.steps), self.likelihood.batches)
        if family is not None:
            self.measure()
            self.guide.spread(family)
        for step in self._steps(self.steps):
            self.history.append(self._step(1 - step / self.steps, self.likelihood))
        with torch.no_grad():
            logits = self.guide.logits
            is_finite = all(table.sum().isfinite() for table in logits.raw)
            if not (is_finite and self.likelihood.is_sound(logits)):
                raise self._divergence()
        self.adam.forget()
        return history_table(self.history, variational=family is not None)

    def draw_elbo(self) -> float:
        """An independent, unbiased estimate of the ELBO as the guide stands."""
        self.likelihood.set_effort(self.options.columns, step_share=1.0)
        return -self._loss.loss(self.model, self.guide, self.data, likelihood=self.likelihood)

    @torch.no_grad()
    def measure(self) -> None:
        self.likelihood.measure(self.guide.logits)

    def refit_biases(self) -> None:
        """Variational biases make room for the vectors' noise, so with the means plugged in they
        would predict too few rare contexts."""
        self.likelihood.set_effort(self.options.columns, step_share=0.0)
        self._match_totals(max(self.steps // 10, 2))

    def _match_totals(self, passes: int) -> None:
        sides = [side for side in (0, 1) if self.model.has_bias[side]]
        centers = {side: self.model.offset_center(side, self.likelihood) for side in sides}
        self.likelihood.match_totals(self.guide.logits, centers, BIAS_SCALE, passes)

    def _warm_up(self) -> None:
        model, likelihood, search = self.model, self.likelihood, self.search
        likelihood.set_effort(max(self.options.columns / 4, 1), step_share=1.0)
        self.guide.constrain()
        likelihood.settle(self.guide.logits)
        is_plain = model.energy == Dot() and not model.prior.is_informed
        if not (model.cell_family.is_normalized and is_plain):  # then frequencies are a poor start
            self._match_totals(2)
        self.adam.remember(
            _memory(self.warm_up_steps / likelihood.warm_up_share), likelihood.batches
        )
        for step in self._steps(self.warm_up_steps):
            self._step(1.0, search.observed)
            search.adjust(self.guide, step, self.warm_up_steps)
        search.finish()

    def _step(self, share: float, likelihood: Sampled) -> dict[str, float]:
        self.adam.rate = self.options.learning_rate * self._step_factor * share
        likelihood.set_effort(self.options.columns, step_share=share)
        # torch's threads spin for a while after each operation, on cores that the kernel needs.
        threads = 1 + sum(likelihood.shape) * self.model.dim // _NUMBERS_PER_THREAD
        with torch_threads(threads) if likelihood.is_compiled else nullcontext():
            svi = SVI(self.model, self.guide, self.adam, self._loss)
            svi.step(self.data, likelihood=likelihood)
        if not math.isfinite(sum(self._loss.terms.values())):
            raise self._divergence()
        likelihood.renormalize(0.7 * min(2 * share, 1))
        self.guide.constrain()
        self.options.progress.tick()
        return self._loss.terms

    def _divergence(self) -> DivergenceError:
        return DivergenceError(
            f"The fit diverged. Try a learning_rate below {self.options.learning_rate:g}, "
            "more steps, more columns, or a prior with a smaller scale."
        )

    # Checkpoints

    def _steps(self, count: int) -> Iterator[int]:
        """The next steps, without those that a checkpoint has taken, and with new checkpoints."""
        saved = self._checkpoint
        for step in range(count):
            self._taken += 1
            if not saved or self._taken > saved.steps:
                yield step
                if saved and (saved.is_due or self._taken == self.warm_up_steps + self.steps):
                    saved.save(self._taken, self._state())
                continue
            self.options.progress.tick()
            if self._taken == saved.steps and saved.state:
                self._restore(saved.state)
                saved.state = None

    def _fingerprint(self) -> str:
        """Differs if the steps would. The start stands for the data, the seed and any ``init``."""
        model, options, totals = self.model, self.options, self.likelihood.information
        asked = options.method, str(options.guide)[:12], options.learning_rate, options.columns
        start = self.guide.logits.raw.left[:100].numpy().round(2)
        checksum = zlib.crc32(b"".join(array.tobytes() for array in (*totals, start)))
        steps = options.seed, self.steps, self.warm_up_steps
        prior = model.prior.name, model.prior.scale
        return repr((__version__, model.settings, prior, asked, steps, checksum))

    def _learned(self) -> list[Tensor]:
        return [*self.guide.parameters(), *self.model.energy.parameters()]

    def _stateful(self) -> list[TableGuide | Sampled]:
        return [self.guide, *self.likelihood.members, *self.search.members]

    def _state(self) -> dict[str, object]:
        """All that the next step depends on."""
        return {
            "learned": [(tensor, self.adam.state.get(tensor)) for tensor in self._learned()],
            "moving": [{name: vars(x)[name] for name in x.moving} for x in self._stateful()],
            "scale": self.model.prior.scale,
            "history": self.history,
            "numpy": self.likelihood.rng.bit_generator.state,
            "torch": torch.get_rng_state(),
        }

    @torch.no_grad()
    def _restore(self, state: dict[str, Any]) -> None:
        for tensor, (saved, adam) in zip(self._learned(), state["learned"], strict=True):
            tensor.copy_(saved)
            if adam is not None:
                self.adam.state[tensor] = tuple(adam)
        for holder, values in zip(self._stateful(), state["moving"], strict=True):
            vars(holder).update(values)
        if state["scale"] != self.model.prior.scale:
            self.guide.set_scale(state["scale"])
        self.history[:] = state["history"]
        self.likelihood.rng.bit_generator.state = state["numpy"]
        torch.set_rng_state(state["torch"])


def _starting_guide(
    model: Model, data: Dataset, likelihood: Sampled, init: Belief | None
) -> TableGuide:
    if init is None and can_mirror(model, likelihood):
        return MirroredGuide(model, data, likelihood)
    start = starting_tables(model, likelihood, init)
    return TableGuide(model, data, likelihood, start, partial(starting_site, likelihood, init))


def _memory(steps: float) -> float:
    """Over how many steps Adam averages gradients. Longer runs can afford more momentum."""
    return max(math.sqrt(steps / 5.5), 1.5)
