"""Half the work for symmetric counts: the context vectors mirror the word vectors.

A window that looks both ways meets ``(c, w)`` as often as ``(w, c)``. If the prior treats both
tables alike, so does the whole objective, apart from the biases' weak prior. It then has an
optimum where ``v_w`` is ``u_w`` with some coordinates negated, and there the two gradients are
mirror images too. So one sweep, by rows, gives both.
"""

import torch
from pyro.infer.autoguide import init_to_median

from bayes_w2v.data.dataset import Dataset
from bayes_w2v.inference.steps.guides import TableGuide
from bayes_w2v.kernels.logits import Tables
from bayes_w2v.models.energies import Dot
from bayes_w2v.models.likelihoods.sampled import Sampled
from bayes_w2v.models.model import Model
from bayes_w2v.models.priors import Normal

# Which coordinates are negated is fixed at the start. A smaller problem has the time to find out.
FEWEST_WORDS = 2048


def can_mirror(model: Model, likelihood: Sampled) -> bool:
    is_alike = model.energy == Dot() and type(model.prior) is Normal and model.bias
    return is_alike and likelihood.is_symmetric and likelihood.shape[0] >= FEWEST_WORDS


class MirroredGuide(TableGuide):
    """Only the word vectors take steps. The contexts' vectors and biases follow them."""

    def __init__(self, model: Model, data: Dataset, likelihood: Sampled) -> None:
        words, self._signs = likelihood.mirror(model.dim)
        biases = [model.offset_center(side, likelihood).float() for side in (0, 1)]
        start = Tables(words, words * self._signs, *biases)
        super().__init__(model, data, likelihood, start, init_to_median)

    @property
    def learned_sides(self) -> range:
        return range(1)

    @torch.no_grad()
    def constrain(self) -> None:
        torch.mul(self.means.left, self._signs, out=self.means.right)
        self.means.column_offset.copy_(self._likelihood.mirrored_biases(self.means))
