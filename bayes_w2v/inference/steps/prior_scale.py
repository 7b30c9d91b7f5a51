"""Choose the scale of a normal prior from the data, inside the run."""

import math
from dataclasses import replace

import numpy as np
import torch

from bayes_w2v.common.isolation import in_one_order
from bayes_w2v.inference.steps.guides import TableGuide
from bayes_w2v.models.likelihoods.sampled import HeldOut, Sampled, dot
from bayes_w2v.models.model import Model
from bayes_w2v.posterior.belief import Belief

_SEARCH_EVERY = 4  # steps, in which the vectors follow the last move; half that if there are few
_LOG_SCALE = 1.0  # for the logarithms of positive vectors: a factor of e
_MOST_BATCH_SEARCHES = 8  # on minibatches, where a search costs several steps
# The step treats each table as fixed while the other moves, and so settles below the best
# precision: by a factor of 1.1 to 1.7 against grids on 0.2 to 17 million tokens.
_SHORTFALL = 1.35
_LARGEST_MOVE = 2.0  # a factor on the precision; the step is only a local estimate
_PRECISIONS = 0.1, 1e4  # scales from 0.01 to 3, far beyond any that data has chosen


class ScaleSearch:
    """Moves an unstated scale during the warm-up. ``source`` says what decides it."""

    def __init__(self, model: Model, likelihood: Sampled, init: Belief | None) -> None:
        self.model, self.source, self.fewest_steps = model, "the model", 0
        self._likelihood, prior, energy = likelihood, model.prior, model.energy
        self._held_out: HeldOut | None = None
        if prior.scale is not None or prior.starting_scale is None:
            return
        is_alike = init is not None and f"{prior.name}(" in init.settings["prior"]
        scale = init.settings["prior_scale"] if init and is_alike else None
        usual = _LOG_SCALE if energy.exponential else prior.starting_scale
        self.model = replace(model, prior=prior.with_scale(scale or usual))
        # On a sphere the scale means nothing, and positive vectors do not overfit in the warm-up.
        has_say = energy.is_bilinear and not (energy.on_sphere or energy.exponential)
        if scale or not (has_say and likelihood.shows_overfitting):
            self.source = "init" if scale else "the default"
            return
        self._held_out = likelihood.hold_out()
        self.source = self._held_out.source if self._held_out else "the evidence"
        self.fewest_steps = _SEARCH_EVERY + 1

    @property
    def observed(self) -> Sampled:
        """What the warm-up may see."""
        return self._held_out.observed if self._held_out else self._likelihood

    @property
    def members(self) -> tuple[Sampled, ...]:
        """The likelihoods that it samples besides the whole."""
        return self._held_out.members if self._held_out else ()

    @torch.no_grad()
    def adjust(self, guide: TableGuide, step: int, steps: int) -> None:
        every, left = min(_SEARCH_EVERY, (steps - 1) // 2), steps - 1 - step
        if not self._likelihood.sums_cells:
            every = max(every, steps // _MOST_BATCH_SEARCHES)
        if not self.fewest_steps or step < every or left % every:
            return
        self._likelihood.measure(guide.logits)
        if self._held_out is None:
            guide.set_scale(_scale_by_evidence(guide))
        else:
            scale = _scale_by_prediction(guide, self._held_out)
            guide.set_scale(scale / (1 if left else _SHORTFALL**0.5))

    def finish(self) -> None:
        if self._held_out:
            self._held_out.restore()
        self._held_out = None


@in_one_order
def _scale_by_prediction(guide: TableGuide, held_out: HeldOut) -> float:
    """A step toward the prior scale that predicts ``held_out`` best.

    Raising the precision moves each vector along ``-d``, the vector divided by its posterior
    precision. At the best value, the held-out likelihood has no derivative along ``d``, while the
    training likelihood has ``precision * vector . d``. So the best precision is the gap between
    the two derivatives over ``vector . d``.
    """
    directions, length = [], 0.0
    for side in guide.learned_sides:
        rows, (_, axes, values) = held_out.rows(side), guide.curvature(side)
        deviations, prior = (
            guide.scaled_deviations(side)[rows],
            guide.prior_precision(side)[:, None],
        )
        precisions = torch.outer(guide.information(side)[rows], values) + prior[rows]
        directions.append(deviations @ axes / precisions @ axes.T)
        weights = prior * (1 if side else held_out.word_weights)
        length += rows.step * dot(deviations * weights[rows], directions[-1])
    gap = held_out.gap(guide.logits, directions * (1 + guide.tied), guide.model.has_bias[1])
    return _moved(guide, gap, length)


@in_one_order
def _scale_by_evidence(guide: TableGuide) -> float:
    """A step toward the scale of highest evidence, which is sound only for independent pairs.

    This is MacKay's update: the precision is the number of well-determined coordinates over the
    squared length of the vectors.
    """
    determined = length = 0.0
    for side in guide.sides:
        deviations = guide.scaled_deviations(side)
        precisions = guide.prior_precision(side)[:, None]
        curvature = guide.curvature(side, expected=False).values
        information = torch.outer(guide.information(side), curvature)
        determined += float((information / (information + precisions) * (deviations != 0)).sum())
        length += dot(deviations * precisions, deviations)
    return _moved(guide, determined, length)


def _moved(guide: TableGuide, numerator: float, denominator: float) -> float:
    """The scale for a precision that is multiplied by the ratio, within bounds."""
    ratio = numerator / denominator if denominator > 0 and math.isfinite(numerator) else 1.0
    ratio = np.clip(ratio, 1 / _LARGEST_MOVE, _LARGEST_MOVE)
    return float(np.clip(ratio * (guide.prior.scale or 1) ** -2, *_PRECISIONS) ** -0.5)
