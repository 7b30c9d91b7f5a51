"""From documents to integer tokens, without a Python object per token.

Arrow splits the text at white space and numbers the distinct pieces. Only those go through the
tokenizer's pattern, once each, however often they occur.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from operator import length_hint
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import regex

from bayes_w2v.common.compiled import kernel, thread_map
from bayes_w2v.common.files.spill import Spool, release_pages
from bayes_w2v.reading.tokenizer import Tokenizer, well_formed

type Document = str | Iterable[object]
type Splitter = Callable[[str], Iterable[object]]
type _Chunk = str | list[str]  # a document, or a stretch of a long one

# Runs too long to be one word, in the scripts that are written without spaces.
_UNSEGMENTED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー]{6,}|[\p{Thai}\p{Lao}\p{Khmer}]{20,}"
)
_CHARACTERS_PER_BATCH = 2_000_000  # larger batches share more pieces, and take more memory
_TOKENS_PER_BATCH = 300_000  # about as much text
_ROOM = 4  # so that up to 67 million tokens stay in memory


class _Batch(NamedTuple):
    """Chunks as ``ids`` into their distinct ``pieces``, with the number of ids in each chunk."""

    ids: np.ndarray
    lengths: np.ndarray
    pieces: pa.Array
    is_text: bool


@kernel()
def _expanded(
    ids: np.ndarray, lengths: np.ndarray, spans: np.ndarray, new_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """With each id ``k`` replaced by ``new_ids[spans[k, 0]:spans[k, 1]]``, and the new lengths."""
    total = 0
    for k in ids:
        total += spans[k, 1] - spans[k, 0]
    expanded, new_lengths, first, at = np.empty(total, np.int32), np.zeros_like(lengths), 0, 0
    for document in range(len(lengths)):
        before = at
        for k in ids[first : first + lengths[document]]:
            for source in range(spans[k, 0], spans[k, 1]):
                expanded[at] = new_ids[source]
                at += 1
        new_lengths[document], first = at - before, first + lengths[document]
    return expanded, new_lengths


def encode(
    documents: Iterable[Document], tokenizer: Tokenizer, splitter: Splitter | None = None
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct words, all tokens as ids into them, and the length of each document.

    ``splitter`` is the user's own function, in place of ``tokenizer``.
    """
    first_chunks = array("q")
    chunks = _chunks(documents, tokenizer, splitter, first_chunks)
    ids, lengths, pieces = Spool(np.int32, _ROOM), [], list[tuple[pa.Array, bool]]()
    for batch in thread_map(_encode_batch, _batches(chunks)):
        ids.append(batch.ids)
        lengths.append(batch.lengths)
        pieces.append((batch.pieces, batch.is_text))
    types, spans, new_ids = _spellings(pieces, tokenizer)
    batches = zip(
        _cut(ids.finish(), map(np.sum, lengths)),
        lengths,
        _cut(spans, (len(own) for own, _ in pieces)),
        strict=True,
    )
    pieces.clear()
    pa.default_memory_pool().release_unused()
    tokens, counts = Spool(np.int32, _ROOM), [np.zeros(0, np.int64)]
    for expanded, own_counts in thread_map(lambda batch: _expanded(*batch, new_ids), batches):
        tokens.append(expanded)
        counts.append(own_counts)
        release_pages()
    return types, tokens.finish(), np.add.reduceat(np.concatenate(counts), np.array(first_chunks))


def _cut(values: np.ndarray, sizes: Iterable[int]) -> list[np.ndarray]:
    return np.split(values, np.cumsum(list(sizes), dtype=int))[:-1]


def _chunks(
    documents: Iterable[Document], tokenizer: Tokenizer, splitter: Splitter | None, firsts: array
) -> Iterator[_Chunk]:
    """Token lists and texts, long ones cut at spaces. Notes where each document starts."""
    count = 0
    for document in documents:
        firsts.append(count)
        count += 1
        if not isinstance(document, str):
            yield _as_tokens(document)
        elif splitter is not None:
            yield _as_tokens(splitter(document))
        else:
            start, text = 0, tokenizer.cleaned(document)
            is_long = len(text) > _CHARACTERS_PER_BATCH
            while is_long and (cut := text.find(" ", start + _CHARACTERS_PER_BATCH)) >= 0:
                yield text[start:cut]
                start, count = cut, count + 1
            yield text[start:]


def _batches(documents: Iterable[_Chunk]) -> Iterator[list[_Chunk]]:
    """Runs of documents that are all text or all token lists."""
    for is_text, run in groupby(documents, lambda document: isinstance(document, str)):
        most = _CHARACTERS_PER_BATCH if is_text else _TOKENS_PER_BATCH
        yield from map(list, sized_runs(run, most))


def sized_runs[T](items: Iterable[T], most: int) -> Iterator[Iterator[T]]:
    """Runs whose items' lengths just reach ``most``. Each must be used up before the next."""

    def run(first: T) -> Iterator[T]:
        size = 0
        for item in chain([first], rest):
            yield item
            if (size := size + length_hint(item, 1)) >= most:
                return

    return map(run, rest := iter(items))


def _as_tokens(document: Iterable[object]) -> list[str]:
    """Numbers and a tagger's tokens become their text, and missing values are left out."""
    if isinstance(document, str):
        raise TypeError("tokenizer= must return a list of tokens, but it returned one string")
    tokens = document.tolist() if isinstance(document, np.ndarray) else list(document)
    if set(map(type, tokens)) <= {str, int}:
        return list(map(str, tokens))
    for token in tokens:
        if isinstance(token, bytes):
            raise TypeError(f"The token {token!r:.60} is bytes. Decode it to a string.")
        if isinstance(token, Iterable) and not isinstance(token, str):
            raise TypeError(
                f"A document is nested: it holds {token!r:.60} where a token should be. Pass one "
                "list of tokens for each document or, with cluster=, for each sentence."
            )
    return [str(token) for token in tokens if not pd.isna(token)]


def _encode_batch(documents: list[_Chunk]) -> _Batch:
    try:
        return _encode_well_formed(documents)
    except UnicodeEncodeError:
        return _encode_well_formed(
            [well_formed(d) if isinstance(d, str) else list(map(well_formed, d)) for d in documents]
        )


def _encode_well_formed(documents: list[_Chunk]) -> _Batch:
    is_text = isinstance(documents[0], str)
    if is_text:
        pieces = pc.ascii_split_whitespace(pa.array(documents, pa.large_string()))
    else:
        pieces = pa.array(documents, pa.list_(pa.large_string()))
    encoded = pieces.flatten().dictionary_encode()
    lengths = np.diff(pieces.offsets).astype(np.int64)
    return _Batch(encoded.indices.to_numpy(), lengths, encoded.dictionary, is_text)


def _spellings(
    batches: list[tuple[pa.Array, bool]], tokenizer: Tokenizer
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct words and, for each piece of each batch, a span of ids into them.

    A piece of text has as many words as the tokenizer finds, and a listed token is one word.
    """
    sizes = np.array([len(own) for own, _ in batches], int)
    kinds = np.repeat([is_text for _, is_text in batches], sizes)
    spans, ids, numbering = np.zeros((len(kinds), 2), np.int32), list[int](), dict[str, int]()
    for is_text in np.unique(kinds)[::-1]:
        alike = [own for own, kind in batches if kind == is_text]
        merged = pa.chunked_array(alike).dictionary_encode().combine_chunks()
        pieces, first = merged.dictionary.to_pylist(), len(ids)
        if is_text:
            words = tokenizer.words(pieces)
            _check_segmented("\n".join(words))
            ids += [-1 if w == "\n" else numbering.setdefault(w, len(numbering)) for w in words]
            stops = first + np.flatnonzero(np.array(ids[first:]) < 0)
            starts = np.append(first, stops[:-1] + 1)
        else:
            ids += [numbering.setdefault(word, len(numbering)) for word in pieces]
            starts = np.arange(first, len(ids))
            stops = starts + 1
        own_spans = np.column_stack([starts, stops]).astype(np.int32)
        spans[kinds == is_text] = own_spans.take(merged.indices, axis=0)
    return list(numbering), spans, np.array(ids, np.int32)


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


def check_not_sentences(types: list[str], tokens: np.ndarray) -> None:
    """An item such as "whole milk" or a film's title is a token. Sentences are not."""
    if not (spaced := [k for k, token in enumerate(types) if " " in token]):
        return
    counts = np.bincount(tokens, minlength=len(types))
    sentences = [k for k in spaced if _is_sentence(types[k])]
    in_sentences = sum(counts[k] * len(types[k].split()) for k in sentences)
    if in_sentences > counts.sum() - counts[sentences].sum():
        raise ValueError(
            f"The documents are lists of sentences, such as {types[sentences[0]]!r:.80}, and each "
            "would be one token. Pass each document as one string, or as a list of its words. If "
            "these are tokens, join their words with underscores."
        )


def _is_sentence(token: str) -> bool:
    words = token.split()
    is_title = 2 * sum(word.istitle() for word in words) > len(words)
    return len(words) >= (2 if token.endswith((".", "!", "?")) else 3) and not is_title
