"""The raw parameters of a fit, and the words that they belong to."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bayes_w2v.data.names import find_names
from bayes_w2v.kernels.exact import Tables, softmax_


@dataclass(frozen=True, eq=False)
class Side:
    """The words, or the contexts.

    ``vectors`` is (names, dim) and ``bias`` is zero where the model has none. ``counts`` are
    occurrences in the text, and ``totals`` the weights of their pairs. ``documents`` hold the word,
    and ``top_share`` is its largest share in one; a bare matrix and format 1 have neither.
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

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    def find(self, names: Any) -> np.ndarray:
        """The place of a name, as a scalar array, or of each of several."""
        return find_names(self.kind, self.places, names)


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

    def logits(self, words: np.ndarray) -> Tensor:
        """Minus the energies of these words with every context."""
        rows = self.tables.rows(words)
        return self.logits_at(rows.left).add_(rows.row_offset[:, None])

    def logits_at(self, vectors: Tensor) -> Tensor:
        """The same for any raw word vectors, without a word's bias."""
        tables = self.tables
        return torch.addmm(tables.column_offset, vectors, tables.right.T)

    def logit_blocks(self, words: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        """A few words at a time, without their biases. A block is valid until the next one."""
        for rows, logits in self.tables.rows(words).blocks():
            yield words[rows], logits

    def log_total_mass(self) -> float:
        """The log of the sum of exp(logit) over all cells, as the most frequent words imply it."""
        words = np.argsort(-self.words.totals)[:64]
        share = self.words.totals[words].sum() / self.words.totals.sum()
        return float(torch.logsumexp(softmax_(self.logits(words)), 0) - np.log(share))

    def has_offset(self, side: int) -> bool:
        """Whether each row has a free number added to its logits: a bias, or its normalizer."""
        return self.sides[side].has_bias or (side == 0 and not self.joint)
