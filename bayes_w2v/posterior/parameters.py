"""The raw parameters of a fit, and the words that they belong to."""

# ruff: noqa: RUF009 (it takes the descriptor OnFirstUse for a shared default)

from __future__ import annotations  # or a dataclass would load the lazy imports

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy import torch

from bayes_w2v.common.first_use import OnFirstUse
from bayes_w2v.common.read_only import ReadOnlyList
from bayes_w2v.data.names import find_names
lazy from bayes_w2v.kernels.curvature import Spreads
lazy from bayes_w2v.kernels.logits import Energy, Logits, Tables, softmax_
lazy from bayes_w2v.models.energies import Dot
lazy from bayes_w2v.models.families import SOFTMAX, UNKNOWN, Family

type Names = str | Iterable[str]


@dataclass(frozen=True, eq=False)
class Side:
    """The words, or the contexts.

    ``vectors`` is (names, dim) and ``bias`` holds fixed offsets where the model has no biases.
    ``counts`` are occurrences in the text, and ``totals`` the weights of their pairs. ``documents``
    hold the word, and ``top_share`` is its largest share in one; a bare matrix and format 1 have
    neither. ``spreads`` are those of the ``Family``.
    """

    kind: str
    names: list[str]
    vectors: np.ndarray
    bias: np.ndarray
    has_bias: bool
    counts: np.ndarray
    totals: np.ndarray
    documents: np.ndarray | None = None
    top_share: np.ndarray | None = None
    spreads: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", ReadOnlyList(self.names))

    @cached_property
    def indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def log_shares(self) -> np.ndarray:
        """Of all pairs. Less this, log P(c | w) is the log of the pair's lift."""
        return np.log(np.maximum(self.totals, 1e-9) / self.totals.sum())

    def find(self, names: Names) -> np.ndarray:
        """The index of a name, as a scalar array, or of each of several."""
        return find_names(self.kind, self.indices, names)

    def lacks(self, rows: np.ndarray) -> np.ndarray:
        """Whether each is in no pair of the data, so that its vector rests on the prior alone."""
        return self.totals[rows] == 0

    def select(self, names: Names | None) -> np.ndarray:
        """The indices of some names, or of all if ``None``."""
        return np.arange(len(self.names)) if names is None else self.find(names).ravel()


@dataclass(frozen=True, eq=False)
class Parameters:
    """Both sides. ``joint`` is false where each word has its own normalizer, as in skip-gram."""

    words: Side
    contexts: Side
    joint: bool
    family: OnFirstUse[Parameters, Family] = OnFirstUse(lambda _: SOFTMAX)
    energy: OnFirstUse[Parameters, Energy] = OnFirstUse(lambda _: Dot().frozen())

    @property
    def is_softmax_of_dots(self) -> bool:
        """Whether the family and the energy are the defaults. Asking does not load them."""
        family, energy = vars(self)["family"], vars(self)["energy"]
        return (family is None or family == SOFTMAX) and (energy is None or energy == Dot())

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.words, self.contexts

    @property
    def tables(self) -> Tables:
        arrays = self.words.vectors, self.contexts.vectors, self.words.bias, self.contexts.bias
        return Tables(*map(torch.from_numpy, arrays))

    @property
    def logits(self) -> Logits:
        if self.family == UNKNOWN:
            raise ValueError(
                "This model has a likelihood of its own, so only questions about word vectors "
                "have answers here. For others, use Predictive(fit.model, guide=fit.guide)."
            )
        return Logits(self.energy, self.tables)

    @cached_property
    def known_log_masses(self) -> np.ndarray:
        """Each word's log normalizer, or NaN until a score needs it. They take most of its time."""
        return np.full(len(self.words.names), np.nan)

    @property
    def spreads(self) -> Spreads:
        if self.words.spreads is None or self.contexts.spreads is None:
            return None
        return self.words.spreads, self.contexts.spreads

    def draw_counts(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Counts with these means, and with the family's noise."""
        spread = None if self.words.spreads is None else self.words.spreads[0]
        return self.family.draw(expected, spread, rng)

    def log_total_mass(self) -> float:
        """The log of the sum of exp(logit) over all cells, as the most frequent words imply it."""
        words = np.argsort(-self.words.totals)[:64]  # more would average more noise out, slowly
        share = self.words.totals[words].sum() / self.words.totals.sum()
        return float(torch.logsumexp(softmax_(self.logits.rows(words)), 0) - np.log(share))

    def has_offset(self, side: int) -> bool:
        """Whether each row has a free number added to its logits: a bias, or its normalizer."""
        return self.sides[side].has_bias or (side == 0 and not self.joint)
