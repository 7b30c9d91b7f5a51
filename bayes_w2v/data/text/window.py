"""Which tokens are a word's contexts, and how much each pair weighs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import numpy as np
lazy from scipy import sparse

from bayes_w2v.common.checks import check_choice, check_integer
lazy from bayes_w2v.data.blocks import only_rows, stacked
lazy from bayes_w2v.data.text.counting import count_pairs
lazy from bayes_w2v.data.text.text import Text, Tokens
lazy from bayes_w2v.data.text.uses import Uses
lazy from bayes_w2v.reading.parses import Parse

type Names = tuple[list[str], list[str]]  # the words and the contexts
type Phrase = tuple[str, ...]
type Settings = dict[str, int | float | str | None]
# For each label: the words, the words that are their contexts, and the weight of those pairs.
type Links = Iterator[tuple[str, np.ndarray, np.ndarray, float]]
# The same for single uses: their indices, and the positions of their contexts.
type UseLinks = Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray | float]]

_MOST_SET_PAIRS = 2_000_000_000  # about where SciPy's product outgrows 32-bit indices


class Rule(ABC):
    """A kind of context. One with labels gives its ``links``, and any other its own ``count``."""

    has_order = True  # whether a document is a sequence of tokens, and not a set

    @property
    def has_labels(self) -> bool:
        """Whether contexts are words with a label, and so have a vocabulary of their own."""
        return False

    @property
    @abstractmethod
    def settings(self) -> Settings: ...

    @abstractmethod
    def reach(self, others: float, stretch: float) -> float:
        """About how many contexts a token has, among ``others`` thinned by ``stretch``."""

    @abstractmethod
    def use_links(self, uses: Uses, keep: np.ndarray) -> UseLinks:
        """``keep`` is each type's inclusion probability, and zero outside the vocabulary."""

    def resized(self, size: int) -> Rule:
        raise ValueError(f"This corpus has no window: its contexts are {self}")

    def as_window(self, longest: int) -> Window:
        """One that holds all of a word's contexts, in documents of up to this length."""
        return Window(longest)

    def links(self, tokens: Tokens) -> Links:
        raise NotImplementedError

    def contexts(self, tokens: Tokens, words: list[str], least: int) -> list[str]:
        """The words, or each ``word/label`` that occurs ``least`` times, most frequent first."""
        if not self.has_labels:
            return words
        found = []
        for label, _, others, _ in self.links(tokens):
            counts = np.bincount(others)
            frequent = np.flatnonzero(counts >= max(least, 1))
            found += [(-counts[k], f"{words[k]}/{label}") for k in frequent]
        if not found:
            raise ValueError(f"No context occurs {least} times. Lower min_count.")
        return list(dict.fromkeys(name for _, name in sorted(found)))

    def count(
        self, tokens: Tokens, keep: np.ndarray, names: Names, only: np.ndarray | None = None
    ) -> sparse.csr_array:
        """Weighted pair counts, (words, contexts). ``only`` is a mask of the rows to fill."""
        words, contexts = names
        indices = {name: k for k, name in enumerate(contexts)}
        shape, blocks = (len(words), len(contexts)), []
        for label, rows, others, weight in self.links(tokens):
            used, ids = np.arange(len(words)), others
            if len(others) < len(words):  # a rare label need not be tried on every word
                used, ids = np.unique(others, return_inverse=True)
            found = [indices.get(f"{words[k]}/{label}", -1) for k in used.tolist()]
            columns = np.array(found, np.int32)[ids]
            known = columns >= 0
            weights = weight * keep[rows[known]] * keep[others[known]]
            blocks.append(sparse.csr_array((weights, (rows[known], columns[known])), shape).tocoo())
        data, rows, columns = (
            np.concatenate([np.zeros(0, np.int32), *(getattr(block, name) for block in blocks)])
            for name in ("data", "row", "col")
        )
        return only_rows(sparse.csr_array((data, (rows, columns)), shape, np.float64), only)

    def row_blocks(
        self, tokens: Tokens, keep: np.ndarray, names: Names, only: np.ndarray | None = None
    ) -> Iterator[sparse.csr_array]:
        """``count`` in runs of rows."""
        yield self.count(tokens, keep, names, only)


def _settings(name: str, size: int | None, weighted: bool, side: str | None) -> Settings:
    return {"contexts": name, "window": size, "window_weighted": weighted, "window_side": side}


@dataclass(frozen=True)
class Window(Rule):
    """Takes the tokens near a word as its contexts. Pass it to ``Corpus`` as ``window=``.

    Args:
        size: How many positions the window reaches on a side.
        weighted: Whether nearer contexts count more. One at distance ``k`` then weighs
            ``(size - k + 1) / size``, the expectation of word2vec's randomly shrunk window.
        side: ``"right"`` takes only the tokens after the word, and ``"left"`` only those before.
        positional: Whether each offset has contexts of its own, such as ``"the/-1"``.

    >>> Window(2, weighted=False, side="right")
    Window(size=2, weighted=False, side='right', positional=False)
    """

    size: int = 5
    _: KW_ONLY
    weighted: bool = True
    side: Literal["both", "left", "right"] = "both"
    positional: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", check_integer("window", self.size))
        check_choice("side", self.side, ("both", "left", "right"))

    @property
    def steps(self) -> list[int]:
        """The directions in which a word looks for its contexts."""
        return {"both": [-1, 1], "left": [-1], "right": [1]}[self.side]

    @property
    def has_labels(self) -> bool:
        return self.positional

    @property
    def settings(self) -> Settings:
        name = "Positions" if self.positional else "Window"
        return _settings(name, self.size, self.weighted, self.side)

    def reach(self, others: float, stretch: float) -> float:
        return min(others, len(self.steps) * self.size * stretch)

    def resized(self, size: int) -> Window:
        return replace(self, size=size)

    def as_window(self, longest: int) -> Window:
        return self

    def links(self, tokens: Tokens) -> Links:
        _, owners, ids = tokens.known()
        for distance in range(1, self.size + 1):
            together = owners[distance:] == owners[:-distance]
            ends = {1: ids[distance:][together], -1: ids[:-distance][together]}
            weight = (self.size - distance + 1) / self.size if self.weighted else 1.0
            for step in self.steps:
                yield f"{step * distance:+d}", ends[-step], ends[step], weight

    def widths(self, keep: np.ndarray) -> np.ndarray:
        """How much of the window a token takes up, on average under subsampling."""
        return np.sign(keep) if self.positional else keep

    def use_links(self, uses: Uses, keep: np.ndarray) -> UseLinks:
        for step in self.steps:
            which, at, room = uses.in_window(self.size, step, self.widths(keep))
            weights = room / self.size if self.weighted else np.minimum(room, 1)
            if not self.positional:
                yield "", which, at, weights
                continue
            for distance in range(1, self.size + 1):
                there = room == self.size + 1 - distance
                yield f"{step * distance:+d}", which[there], at[there], weights[there]

    def count(
        self, tokens: Tokens, keep: np.ndarray, names: Names, only: np.ndarray | None = None
    ) -> sparse.csr_array:
        if self.positional:
            return super().count(tokens, keep, names, only)
        return stacked(self.row_blocks(tokens, keep, names, only))

    def row_blocks(
        self, tokens: Tokens, keep: np.ndarray, names: Names, only: np.ndarray | None = None
    ) -> Iterator[sparse.csr_array]:
        if self.positional:
            return super().row_blocks(tokens, keep, names, only)
        return count_pairs(tokens, keep, self.size, self.weighted, self.steps, only)


@dataclass(frozen=True)
class WholeSet(Rule):
    """Takes every other word of the document as a context, as for shopping baskets.

    Pass it to ``Corpus`` as ``window=``. A word that is repeated in a document counts once.

    Args:
        weighted: Whether a word's pairs in one set weigh 1 together, so that large sets count less.

    >>> bw.Corpus([["a", "b", "c"]], min_count=1, window=WholeSet(), subsample=None).counts()
    PairCounts(3 words, 3 contexts, 6 cells, 6 pairs)
    """

    _: KW_ONLY
    weighted: bool = False
    has_order = False

    @property
    def settings(self) -> Settings:
        return _settings("WholeSet", None, self.weighted, None)

    def reach(self, others: float, stretch: float) -> float:
        return others

    def use_links(self, uses: Uses, keep: np.ndarray) -> UseLinks:
        which, at = uses.in_document()
        types = uses.text.tokens[at]
        is_context = (keep[types] > 0) & (types != uses.text.tokens[uses.positions[which]])
        firsts = np.unique(which * len(keep) + types, return_index=True)[1]
        which, at = (column[firsts[is_context[firsts]]] for column in (which, at))
        yield "", which, at, 1 / np.bincount(which)[which] if self.weighted else 1.0

    def count(
        self, tokens: Tokens, keep: np.ndarray, names: Names, only: np.ndarray | None = None
    ) -> sparse.csr_array:
        _, owners, ids = tokens.known()
        shape = len(tokens.text.starts), len(keep)
        sets = sparse.csr_array((np.ones(len(ids)), (owners, ids)), shape)
        sizes = np.diff(sets.indptr).astype(np.float64)
        if min(sizes @ sizes, len(keep) ** 2) > _MOST_SET_PAIRS:
            raise ValueError(
                f"Whole sets of up to {sizes.max():,.0f} words make about {sizes @ sizes:.1e} "
                f"pairs, and the limit is {_MOST_SET_PAIRS:.0e}. Use a window, or raise min_count."
            )
        sets.data = keep[sets.indices]
        shares = 1 / np.maximum(sizes - 1, 1) if self.weighted else np.ones(len(sizes))
        pairs = (sets.T @ sparse.diags_array(shares) @ sets).tocsr()
        pairs = pairs - sparse.diags_array(pairs.diagonal())
        pairs.eliminate_zeros()
        return only_rows(pairs.tocsr(), only)


@dataclass(frozen=True)
class Dependencies(Rule):
    """A word's dependents and its head, each with its relation. See ``Corpus.from_conllu``."""

    has_labels = True
    settings = _settings("Dependencies", None, False, None)

    def reach(self, others: float, stretch: float) -> float:
        return 2.0  # each arc gives a context to both of its ends

    def links(self, tokens: Tokens) -> Links:
        text, lookup = tokens
        parse, (positions, _, ids) = _parse_of(text), tokens.known()
        heads, relations = parse.heads[positions], parse.relations[positions]
        head_ids = np.where(heads >= 0, lookup[text.tokens[heads]], -1)
        order = np.flatnonzero(head_ids >= 0)
        order = order[np.argsort(relations[order], kind="stable")]
        kinds, firsts = np.unique(relations[order], return_index=True)
        for kind, arcs in zip(kinds, np.split(order, firsts[1:]), strict=False):
            label = parse.labels[kind]
            yield label, head_ids[arcs], ids[arcs], 1.0
            yield f"{label}-1", ids[arcs], head_ids[arcs], 1.0

    def use_links(self, uses: Uses, keep: np.ndarray) -> UseLinks:
        parse, (which, at) = _parse_of(uses.text), uses.in_document()
        own = uses.positions[which]
        for dependent, head, mark in (at, own, ""), (own, at, "-1"):
            kinds = np.where(parse.heads[dependent] == head, parse.relations[dependent], -1)
            for kind in np.unique(kinds[kinds >= 0]):
                yield parse.labels[kind] + mark, which[kinds == kind], at[kinds == kind], 1.0


def _parse_of(text: Text) -> Parse:
    if text.parse is None:
        raise ValueError("Dependency contexts need parsed text: use Corpus.from_conllu")
    return text.parse


@dataclass(frozen=True, eq=False)
class Weighting:
    """All that turns tokens into weighted pairs, in training and in held-out text alike.

    ``keep`` is each word's inclusion probability in subsampling. ``phrases`` are joined first.
    """

    window: Rule
    subsample: float | None
    keep: np.ndarray
    phrases: list[Phrase]

    def __post_init__(self) -> None:
        object.__setattr__(self, "phrases", list(map(tuple, self.phrases)))  # JSON has only lists

    @classmethod
    def of(
        cls, window: Rule, subsample: float | None, word_counts: np.ndarray, phrases: list[Phrase]
    ) -> Weighting:
        if not subsample:
            return cls(window, None, np.ones(len(word_counts)), phrases)
        ratio = subsample * word_counts.sum() / np.maximum(word_counts, 1)
        return cls(window, subsample, np.minimum(np.sqrt(ratio) + ratio, 1.0), phrases)

    def reach(self, word_counts: np.ndarray, others: float) -> float:
        """About how many contexts a token has, if its document holds so many ``others``."""
        return self.window.reach(others, word_counts.sum() / (word_counts @ self.keep))

    def count(
        self, tokens: Tokens, names: Names, only: np.ndarray | None = None
    ) -> sparse.csr_array:
        return self.window.count(tokens, self.keep, names, only)

    def keep_by_type(self, lookup: np.ndarray) -> np.ndarray:
        return np.append(self.keep, 0.0)[lookup]

    def count_uses(self, uses: Uses, lookup: np.ndarray, names: Names) -> sparse.csr_array:
        """(uses, contexts), as in ``count`` but for the subsampling of the word itself.

        That word may be outside the vocabulary.
        """
        (words, contexts), keep = names, self.keep_by_type(lookup)
        indices = {name: k for k, name in enumerate(contexts)}
        found = sparse.csr_array((len(uses), len(contexts)))
        for label, which, at, weights in self.window.use_links(uses, keep):
            types = uses.text.tokens[at]
            columns = lookup[types]
            if label:
                used, ids = np.unique(columns, return_inverse=True)
                labeled = [indices.get(f"{words[k]}/{label}", -1) for k in used.tolist()]
                columns = np.array(labeled, np.int32)[ids]
            known = (keep[types] > 0) & (columns >= 0)
            cells = which[known], columns[known]
            found += sparse.csr_array(((weights * keep[types])[known], cells), found.shape)
        return found

    @property
    def settings(self) -> Settings:
        return {**self.window.settings, "subsample": self.subsample, "phrases": len(self.phrases)}

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Weighting)
            and self.window == other.window
            and self.phrases == other.phrases
            and np.array_equal(self.keep, other.keep)
        )
