"""Tokenized documents, and ways to divide them that keep independent units whole."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_w2v.common import notices
from bayes_w2v.common.compiled import kernel
from bayes_w2v.common.files.spill import release_pages
from bayes_w2v.data.blocks import runs
from bayes_w2v.data.units import FEWEST_UNITS, resampled_rows, split_rows
from bayes_w2v.reading.parses import Parse

type Spans = tuple[np.ndarray, np.ndarray, np.ndarray]  # a text's tokens, starts and stops

_TOKENS_PER_RUN = 1 << 22
_PASSAGES = 100  # enough to split by the percent, and few enough that few pairs cross a cut


@dataclass(frozen=True, eq=False)
class Text:
    """Document ``i`` is ``tokens[starts[i]:stops[i]]``, as ids into ``types``.

    ``units[i]`` is its cluster, or the document itself, and ``unit`` says which. ``numbers[i]`` is
    its position in the source, and ``originals[i]`` that of the first document that it is a copy
    of, or its own. Selections share ``tokens``, so they cost no copy.
    """

    types: list[str]
    tokens: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    units: np.ndarray
    unit: str
    numbers: np.ndarray
    originals: np.ndarray
    parse: Parse | None = None

    @classmethod
    def of(
        cls, types: list[str], tokens: np.ndarray, lengths: np.ndarray, unit: str, first: int = 0
    ) -> Text:
        """The documents that are not empty, each its own unit, numbered from ``first``."""
        stops, numbers = np.cumsum(lengths), first + np.arange(len(lengths))
        whole = cls(types, tokens, stops - lengths, stops, numbers, unit, numbers, numbers)
        return whole.select(lengths > 0)

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    @property
    def n_units(self) -> int:
        return int(np.count_nonzero(np.bincount(self.units)))

    @property
    def n_copies(self) -> int:
        return len(self.originals) - int(np.count_nonzero(np.bincount(self.originals)))

    @property
    def spans(self) -> Spans:
        return self.tokens, self.starts, self.stops

    def stream(self, lookup: np.ndarray, separator: int) -> np.ndarray:
        """The tokens that ``lookup`` knows, as its ids, with a separator around each document."""
        stream = np.empty(int(self.lengths.sum()) + len(self.starts) + 1, np.uint32)
        stream[0], size = separator, 1
        for start, stop in runs(np.cumsum(self.lengths) // _TOKENS_PER_RUN):
            spans = self.tokens, self.starts[start:stop], self.stops[start:stop]
            size += _join(spans, lookup, separator, stream[size:])
            release_pages()
        return stream[:size]

    def type_counts(self) -> np.ndarray:
        return _count_types(self.spans, len(self.types))

    def type_spread(self) -> np.ndarray:
        """(2, types): the documents that hold each type, and its highest count in one of them."""
        return _spread_types(self.spans, self.numbers, len(self.types))

    def type_documents(self) -> np.ndarray:
        return self.type_spread()[0]

    def lookup(self, words: list[str]) -> np.ndarray:
        """For each type, its index in ``words``, or -1."""
        indices = {word: k for k, word in enumerate(words)}
        return np.array([indices.get(word, -1) for word in self.types], np.int32)

    def select(self, documents: np.ndarray) -> Text:
        return replace(
            self,
            starts=self.starts[documents],
            stops=self.stops[documents],
            units=self.units[documents],
            numbers=self.numbers[documents],
            originals=self.originals[documents],
        )

    def divisible(self, *, warn: bool = False) -> Text:
        """This text, cut into contiguous passages if it has too few units to divide fairly.

        A text counts as too few units also when most of it is in one of them.
        """
        unit_lengths = np.bincount(self.units, self.lengths)
        if self.n_units >= FEWEST_UNITS and unit_lengths.max() <= unit_lengths.sum() / 2:
            return self
        if warn:
            notices.warn(
                f"This corpus has too few {self.unit}s of like size to divide ({self.n_units}), "
                "so it is divided into contiguous passages."
            )
        # The originals are laid end to end, and a copy lies on its original, so both are cut alike.
        _, firsts, which = np.unique(self.originals, return_index=True, return_inverse=True)
        ends = np.cumsum(self.lengths[firsts])
        size = max(-(-int(ends[-1]) // _PASSAGES), 2)
        offsets = ends[which] - self.lengths
        pieces = (ends[which] - 1) // size - offsets // size + 1
        owners = np.repeat(np.arange(len(pieces)), pieces)
        passages = (offsets // size - np.cumsum(pieces) + pieces)[owners] + np.arange(len(owners))
        cut = self.select(owners)
        edges = cut.starts - offsets[owners] + passages * size
        starts, stops = np.maximum(edges, cut.starts), np.minimum(edges + size, cut.stops)
        # Each piece is the copy of a piece, so that this text can be cut again.
        originals = starts - cut.starts + offsets[owners]
        return replace(
            cut, starts=starts, stops=stops, units=passages, unit="passage", originals=originals
        )

    def subsets(self, most: int) -> list[Text]:
        """Each unit by itself, or runs of them if there are over ``most``; passages if one."""
        text = self if self.n_units > 1 else self.divisible()
        labels, units = np.unique(text.units, return_inverse=True)
        runs = units * min(most, len(labels)) // len(labels)
        return [text.select(runs == run) for run in range(runs.max() + 1)]

    def split(self, share: float, rng: np.random.Generator) -> tuple[Text, Text]:
        """The rest, and random whole units that hold about ``share`` of the tokens."""
        chosen = split_rows(self.units, self.lengths, share, rng)
        return self.select(~chosen), self.select(chosen)

    def resample(self, rng: np.random.Generator) -> Text:
        """As many units as there are, drawn with replacement."""
        return self.select(resampled_rows(self.units, rng))


class Tokens(NamedTuple):
    """A text under a vocabulary. ``lookup`` has the word of each of its types, or -1."""

    text: Text
    lookup: np.ndarray

    def known(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The position, the document and the word of each token that is in the vocabulary."""
        text, lengths = self.text, self.text.lengths
        owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        positions = (text.stops - np.cumsum(lengths))[owners] + np.arange(len(owners))
        ids = self.lookup[text.tokens[positions]]
        return positions[ids >= 0], owners[ids >= 0], ids[ids >= 0]


@kernel()
def _count_types(spans: Spans, n_types: int) -> np.ndarray:
    (tokens, starts, stops), counts = spans, np.zeros(n_types, np.int64)
    for document in range(len(starts)):
        for at in range(starts[document], stops[document]):
            counts[tokens[at]] += 1
    return counts


@kernel()
def _spread_types(spans: Spans, numbers: np.ndarray, n_types: int) -> np.ndarray:
    tokens, starts, stops = spans
    tally = np.zeros((n_types, 4), np.int32)  # also the last document, from 1, and the count in it
    for document in range(len(starts)):
        number = numbers[document] + 1
        for at in range(starts[document], stops[document]):
            own = tally[np.uint32(tokens[at])]
            fresh = own[2] != number
            running = own[3] * (not fresh) + 1
            own[0], own[1], own[2], own[3] = own[0] + fresh, max(own[1], running), number, running
    return tally.T[:2].astype(np.int64)


@kernel()
def _join(spans: Spans, lookup: np.ndarray, separator: int, stream: np.ndarray) -> int:
    (tokens, starts, stops), at = spans, 0
    for document in range(len(starts)):
        for source in range(starts[document], stops[document]):
            stream[at] = word = lookup[tokens[source]]
            at += word >= 0
        stream[at] = separator
        at += 1
    return at
