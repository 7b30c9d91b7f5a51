"""From documents to integer tokens, without a Python object per token.

Arrow splits the text at white space and numbers the distinct pieces. Only those go through the
tokenizer's pattern, once each, however often they occur.
"""

import unicodedata
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from bayes_w2v.compiled import thread_map

type Tokenizer = Callable[[str], Iterable[Any]]

# Marks and joiners keep Hindi, Arabic and Persian words whole; one apostrophe or underscore
# between letters keeps "don't" and "new_york" whole.
_RUN = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*"
_WORD = rf"{_RUN}(?:(?:['_]|[\u200c\u200d]+){_RUN})*"
_WORD_OR_BREAK = regex.compile(_WORD + r"|\n")
_UNSEGMENTED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー]{6,}|[\p{Thai}\p{Lao}\p{Khmer}]{20,}"
)
_CHARACTERS_PER_BATCH = 2_000_000
_TOKENS_PER_BATCH = 300_000


def tokenize(text: str) -> list[str]:
    """The default tokenizer: lower-cased runs of letters and digits, in any script.

    >>> tokenize("Don’t stop--_ever_, New_York!")
    ["don't", 'stop', 'ever', 'new_york']
    """
    return [word for word in _WORD_OR_BREAK.findall(fold(text)) if word != "\n"]


def fold(text: str, lowercase: bool = True) -> str:
    """In lower case, with composed accents, plain apostrophes and no soft hyphens."""
    text = text.lower() if lowercase else text
    return unicodedata.normalize("NFC", text.replace("\u2019", "'").replace("\u00ad", ""))


@dataclass
class _Batch:
    """Documents as ids into ``words``: document ``i`` is ``ids[offsets[i]:offsets[i + 1]]``."""

    ids: np.ndarray
    offsets: np.ndarray
    words: pa.Array
    is_text: bool

    def expand(self, starts: np.ndarray, sizes: np.ndarray, new_ids: np.ndarray) -> None:
        """Replace each id ``k`` with the run of ``sizes[k]`` ids from ``new_ids[starts[k]]``."""
        runs = sizes[self.ids]
        ends = np.zeros(len(runs) + 1, np.int64)
        np.cumsum(runs, out=ends[1:])
        self.ids = new_ids[np.repeat(starts[self.ids] - ends[:-1], runs) + np.arange(ends[-1])]
        self.offsets = ends[self.offsets]


def encode(
    documents: Iterable[Any], tokenizer: Tokenizer | None, lowercase: bool
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct words, all tokens as ids into them, and the length of each document."""
    first_parts = array("q")
    batches = list(thread_map(_encode_batch, _batches(_parts(documents, tokenizer, first_parts))))
    numbering: dict[str, int] = {}
    for is_text in (True, False):
        alike = [batch for batch in batches if batch.is_text == is_text]
        if alike:
            _renumber(alike, numbering, lowercase)
    lengths = np.concatenate([np.zeros(0, np.int64), *(np.diff(b.offsets) for b in batches)])
    tokens = np.concatenate([np.zeros(0, np.int32), *(batch.ids for batch in batches)])
    batches.clear()
    pa.default_memory_pool().release_unused()
    return list(numbering), tokens, np.add.reduceat(lengths, np.array(first_parts))


def _parts(
    documents: Iterable[Any], tokenizer: Tokenizer | None, first_parts: array[int]
) -> Iterator[Any]:
    """Token lists and texts, long ones cut at spaces. Notes where each document starts."""
    count = 0
    for document in documents:
        first_parts.append(count)
        count += 1
        if not isinstance(document, str):
            yield list(map(str, document))
        elif tokenizer is not None:
            yield _apply(tokenizer, document)
        else:
            start = 0
            while (cut := document.find(" ", start + _CHARACTERS_PER_BATCH)) >= 0:
                yield document[start:cut]
                start, count = cut, count + 1
            yield document[start:]


def _batches(documents: Iterable[Any]) -> Iterator[list[Any]]:
    """Runs of documents that are all text or all token lists."""
    batch: list[Any] = []
    room = 0
    for document in documents:
        is_text = isinstance(document, str)
        if room <= 0 or is_text != isinstance(batch[0], str):
            if batch:
                yield batch
            batch, room = [], _CHARACTERS_PER_BATCH if is_text else _TOKENS_PER_BATCH
        batch.append(document)
        room -= len(document) + 1
    if batch:
        yield batch


def _apply(tokenizer: Tokenizer, text: str) -> list[str]:
    tokens = tokenizer(text)
    if isinstance(tokens, str):
        raise TypeError("tokenizer= must return a list of tokens, but it returned one string")
    return list(map(str, tokens))


def _encode_batch(documents: list[Any]) -> _Batch:
    is_text = isinstance(documents[0], str)
    if is_text:
        pieces = pc.ascii_split_whitespace(pa.array(documents, pa.large_string()))
    else:
        pieces = pa.array(documents, pa.list_(pa.large_string()))
    encoded = pieces.flatten().dictionary_encode()
    return _Batch(
        encoded.indices.to_numpy(), pieces.offsets.to_numpy(), encoded.dictionary, is_text
    )


def _renumber(batches: list[_Batch], numbering: dict[str, int], lowercase: bool) -> None:
    """Turn the batches' own pieces into words, numbered by ``numbering``, which grows."""
    merged = pa.concat_arrays([batch.words for batch in batches]).dictionary_encode()
    pieces = merged.dictionary.to_pylist()
    if batches[0].is_text:
        words = _WORD_OR_BREAK.findall(fold("\n".join([*pieces, ""]), lowercase))
        _check_segmented("\n".join(words))
        ids = np.array(
            [-1 if word == "\n" else numbering.setdefault(word, len(numbering)) for word in words]
        )
        stops = np.flatnonzero(ids < 0)
        sizes = np.diff(stops, prepend=-1) - 1
        starts = stops - sizes
    else:
        ids = np.array([numbering.setdefault(word, len(numbering)) for word in pieces])
        starts, sizes = np.arange(len(pieces)), np.ones(len(pieces), np.int64)
    ids = ids.astype(np.int32)
    edges = np.cumsum([len(batch.words) for batch in batches])[:-1]

    def renumber(job: tuple[_Batch, np.ndarray]) -> None:
        batch, piece = job
        batch.expand(starts[piece], sizes[piece], ids)

    list(
        thread_map(renumber, zip(batches, np.split(merged.indices.to_numpy(), edges), strict=True))
    )


def _check_segmented(words: str) -> None:
    """Runs too long to be words must not make up much of the distinct words' letters."""
    runs = [] if words.isascii() else _UNSEGMENTED.findall(words)
    if sum(map(len, runs)) > 0.3 * len(words):
        raise ValueError(
            f"This text has no spaces between its words, as in {runs[0][:20]!r}. Pass a function "
            "that finds them, such as tokenizer=jieba.lcut for Chinese."
        )


def check_tokens(types: list[str], lengths: np.ndarray) -> None:
    if not lengths.any():
        raise ValueError("The corpus is empty: the source holds no words")
    if lengths.max() == 1:
        raise ValueError(
            f"Every document is a single token, such as {types[0][:60]!r}, so there are no pairs. "
            "Pass each document as one string, ['a b c'], or as its tokens, [['a', 'b', 'c']]. "
            "Text without spaces needs a tokenizer=."
        )
