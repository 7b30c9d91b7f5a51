"""The raw parameters of a fit, and the words that they belong to."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from bayes_w2v.kernels.exact import Tables


@dataclass(frozen=True, eq=False)
class Side:
    """The words, or the contexts.

    ``vectors`` is (names, dim) and ``bias`` is zero where the model has none. ``counts`` are
    occurrences in the text, and ``totals`` the weights of their pairs.
    """

    kind: str
    names: list[str]
    vectors: np.ndarray
    bias: np.ndarray
    has_bias: bool
    counts: np.ndarray
    totals: np.ndarray

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    def find(self, names: Any) -> np.ndarray:
        """The place of a name, as a scalar array, or of each of several."""
        if isinstance(names, str) or not isinstance(names, Iterable):
            return np.array(self._find(str(names)))
        return np.array([self._find(str(name)) for name in names], np.int64)

    def _find(self, name: str) -> int:
        if name in self.places:
            return self.places[name]
        near = difflib.get_close_matches(name.lower(), self.names, n=3, cutoff=0.75)
        hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
        raise KeyError(f"The {self.kind} {name!r} is not in the vocabulary.{hint}")


@dataclass(frozen=True, eq=False)
class Parameters:
    """Both sides. ``joint`` says that one normalizer serves all words, as in ``Boltzmann``."""

    words: Side
    contexts: Side
    joint: bool

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.words, self.contexts

    @property
    def tables(self) -> Tables:
        arrays = self.words.vectors, self.contexts.vectors, self.words.bias, self.contexts.bias
        return Tables(*map(torch.from_numpy, arrays))

    def has_offset(self, side: int) -> bool:
        """Whether each row has a free number added to its logits: a bias, or its normalizer."""
        return self.sides[side].has_bias or (side == 0 and not self.joint)
