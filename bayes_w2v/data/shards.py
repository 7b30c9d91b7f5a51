"""Count a corpus that is too large to hold: shard by shard, here or on a Dask cluster.

One pass finds the vocabulary and a second counts the pairs. Each holds one batch of text at a time.
"""

import codecs
import operator
import os
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_w2v import memory
from bayes_w2v.checks import check_integer, check_positive
from bayes_w2v.data.contexts import count_contexts
from bayes_w2v.data.counts import PairCounts
from bayes_w2v.data.files import find_files, is_compressed
from bayes_w2v.data.folds import FOLDS, Folds
from bayes_w2v.data.names import distinct_names
from bayes_w2v.data.sources import Documents
from bayes_w2v.data.text import Text
from bayes_w2v.data.tokens import Tokenizer, encode, fold
from bayes_w2v.data.units import FEWEST_UNITS
from bayes_w2v.data.vocabulary import Merge, frequent_words, merged
from bayes_w2v.data.window import Weighting, WholeSet, Window, has_labels, rule_settings

SHARD_BYTES = 100_000_000
_FOLD_CELLS_PER_CELL = 3  # a pair is in several folds, and the whole is held beside them


@dataclass(frozen=True)
class _Shard:
    """Whole files or, with ``span``, the lines of one that start within those bytes."""

    number: int
    files: list[Path]
    span: tuple[int, int] | None = None


@dataclass(frozen=True)
class _Reading:
    document: str | None
    text: str | None
    cluster: str | None
    encoding: str
    tokenizer: Tokenizer | None
    lowercase: bool
    merge: Merge | None

    def texts(self, shard: _Shard) -> Iterator[Text]:
        """Batches of the shard's documents. Their ``units`` are their folds."""
        columns = {} if self.cluster is None else {"cluster": self.cluster}
        source: Any = shard.files if shard.span is None else _lines(shard.files[0], *shard.span)
        document = None if shard.span else self.document
        documents = Documents(
            source, document=document, text=self.text, columns=columns, encoding=self.encoding
        )
        labels, stream, done = documents.labels.get("cluster"), iter(documents), 0
        for first in stream:
            types, tokens, lengths = encode(_batch(first, stream), self.tokenizer, self.lowercase)
            if self.merge is not None:
                types, tokens = merged(types, tokens, self.merge)
            numbers, stops = done + np.arange(len(lengths)), np.cumsum(lengths)
            done += len(lengths)
            # Each run of eight documents is dealt out anew, in case documents take turns.
            folds = (numbers + shard.number + (numbers // FOLDS * 2654435761 >> 16)) % FOLDS
            if labels is not None:
                names = labels[done - len(lengths) : done]
                if any(name is None for name, size in zip(names, lengths, strict=True) if size):
                    raise ValueError(f"cluster= has a missing label in {shard.files[0]}")
                folds = np.array([zlib.crc32(str(name).encode()) % FOLDS for name in names])
            yield Text(types, tokens, stops - lengths, stops, folds, "fold", numbers).select(
                lengths > 0
            )


@dataclass(frozen=True)
class _Tally:
    """``types`` has each one's count and documents."""

    types: pd.DataFrame
    documents: int

    def __add__(self, other: "_Tally") -> "_Tally":
        types = pd.concat([self.types, other.types]).groupby(level=0, sort=False).sum()
        return _Tally(types, self.documents + other.documents)


def count(
    paths: Any,
    *,
    client: Any = None,
    like: PairCounts | None = None,
    min_count: int = 5,
    window: int | Window | WholeSet = 5,
    subsample: float | None = 1e-3,
    document: str | None = None,
    text: str | None = None,
    cluster: str | None = None,
    vocabulary: Iterable[Any] | None = None,
    tokenizer: Tokenizer | None = None,
    lowercase: bool = True,
    merge: Merge | None = None,
    stop_words: Iterable[str] = (),
    min_documents: int = 1,
    encoding: str = "utf-8-sig",
) -> PairCounts:
    """The counts of ``Corpus(paths, ...)``, without ever holding its text.

    They keep eight folds of documents, so that a fit can choose its prior and calibrate.

    Args:
        paths: A file, a folder, a glob, or a list of those. Every worker must see them.
        client: A ``dask.distributed.Client``. Without one, shards are counted here in turn.
        like: Earlier counts, whose words and weights to use, so that the two can be added.

    >>> _ = (folder / "a.txt").write_text("the cat sat\\n" * 30)
    >>> count(folder / "a.txt", window=1, subsample=None)
    PairCounts(3 words, 3 contexts, 4 cells, 120 pairs)
    """
    rule = window if isinstance(window, Window | WholeSet) else Window(window)
    subsample = check_positive("subsample", subsample) if subsample else None
    if has_labels(rule if like is None or like.weighting is None else like.weighting.window):
        raise ValueError(
            "count takes plain windows and whole sets. For other contexts, use Corpus."
        )
    if isinstance(stop_words, str) or not isinstance(cluster, str | None):
        raise TypeError("Here stop_words must be a list, and cluster= the name of a column")
    reading = _Reading(document, text, cluster, encoding, tokenizer, lowercase, merge)
    shards, reading = _shards(paths, reading)
    tally: _Tally = _summed(client, partial(_tally, reading), shards)
    if tally.types.empty:
        raise ValueError("The corpus is empty: the source holds no words")
    if tally.documents < FEWEST_UNITS:
        warnings.warn(
            f"There are only {tally.documents} documents, too few for a fit to calibrate well. "
            "Pass document='line' or 'paragraph', or use Corpus, which cuts passages.",
            stacklevel=2,
        )

    if like is not None:
        if like.weighting is None:
            raise ValueError("like= needs counts that were made from text")
        words, weighting = like.words, like.weighting
    else:
        stopped = [form for word in map(str, stop_words) for form in (word, fold(word, lowercase))]
        words = (
            distinct_names(vocabulary, "vocabulary")
            if vocabulary is not None
            else frequent_words(
                tally.types.index.tolist(),
                tally.types["count"].to_numpy(),
                lambda: tally.types["documents"].to_numpy(),
                check_integer("min_count", min_count, minimum=0),
                check_integer("min_documents", min_documents),
                stopped,
            )
        )
    word_counts = tally.types["count"].reindex(words, fill_value=0).to_numpy()
    if not word_counts.any():
        raise ValueError("No word of the vocabulary occurs in the corpus")
    if like is None:
        weighting = Weighting.of(rule, subsample, word_counts)
    tokens = int(tally.types["count"].sum())
    cells = memory.expected_cells(
        word_counts, weighting.reach(word_counts, tokens / tally.documents - 1)
    )
    needed = memory.counting_bytes(_FOLD_CELLS_PER_CELL * cells, 0)
    memory.check_memory("Holding these counts", needed, "Raise min_count, or narrow the window")

    folds = _summed(client, partial(_count_shard, reading, words, weighting), shards)
    unit = "cluster" if cluster else reading.document or "document"
    settings = {
        "tokens": tokens,
        "documents": tally.documents,
        "document": reading.document or "document",
        "unit": unit,
    }
    settings |= {"lowercase": bool(lowercase), "min_count": int(min_count)} | rule_settings(
        weighting
    )
    return PairCounts.of_folds(replace(folds, settings=settings), words, words)


def _shards(paths: Any, reading: _Reading) -> tuple[list[_Shard], _Reading]:
    """Small files are bundled and large files of lines are cut, whoever counts them."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    files = [
        f.resolve() for path in listed for f in find_files(path, tables=reading.text is not None)
    ]
    if not files:
        raise ValueError("paths names no file")
    if reading.text is None and reading.document is None:
        probe = Documents(
            listed[0] if len(listed) == 1 else files,
            document=None,
            text=None,
            columns={},
            encoding=reading.encoding,
        )
        reading = replace(reading, document=probe.unit)
    is_utf8 = codecs.lookup(reading.encoding).name.startswith("utf-8")
    cuttable = reading.document == "line" and reading.text is None and is_utf8
    shards: list[_Shard] = []
    room = 0
    for file in files:
        size = file.stat().st_size
        if cuttable and size > SHARD_BYTES and not is_compressed(file):
            spans = [(at, at + SHARD_BYTES) for at in range(0, size, SHARD_BYTES)]
            shards += [_Shard(len(shards) + k, [file], span) for k, span in enumerate(spans)]
            room = 0
            continue
        if room <= 0:
            shards.append(_Shard(len(shards), []))
            room = SHARD_BYTES
        shards[-1].files.append(file)
        room -= size
    return shards, reading


def _lines(path: Path, start: int, stop: int) -> Iterator[str]:
    with path.open("rb") as file:
        if start:
            file.seek(start - 1)
            file.readline()
        while (at := file.tell()) < stop and (line := file.readline()):
            try:
                yield from line.decode().rstrip("\r\n").split("\r")
            except UnicodeError:
                raise ValueError(
                    f"{path}, byte {at:,}: not UTF-8 text. Name its encoding=."
                ) from None


def _batch(first: Any, rest: Iterator[Any]) -> Iterator[Any]:
    size = 0
    for document in chain([first], rest):
        yield document
        if (size := size + len(document)) >= SHARD_BYTES:
            return


def _tally(reading: _Reading, shard: _Shard) -> _Tally:
    tally = _Tally(pd.DataFrame({"count": [], "documents": []}, dtype=np.int64), 0)
    for text in reading.texts(shard):
        columns = {"count": text.type_counts(), "documents": text.type_spread()[0]}
        tally += _Tally(pd.DataFrame(columns, pd.Index(text.types, dtype=object)), len(text.starts))
    return tally


def _count_shard(reading: _Reading, words: list[str], weighting: Weighting, shard: _Shard) -> Folds:
    matrices = [sparse.csr_matrix((len(words), len(words))) for _ in range(FOLDS)]
    counts = np.zeros((FOLDS, len(words)), np.int64)
    for text in reading.texts(shard):
        lookup = text.lookup(words)
        for number in np.unique(text.units):
            part = text.select(text.units == number)
            found = count_contexts(part, lookup, weighting, words, words)
            matrices[number] = matrices[number] + found if matrices[number].nnz else found
            counts[number, lookup[lookup >= 0]] += part.type_counts()[lookup >= 0]
    return Folds(matrices, counts, weighting, {"tokens": 0, "documents": 0})


def _summed(client: Any, function: Callable[[_Shard], Any], shards: list[_Shard]) -> Any:
    """On a cluster, sums are taken in pairs. Dask recomputes what a lost worker held."""
    if client is None:
        return reduce(operator.iadd, map(function, shards))
    from dask import delayed

    shared = delayed(function, traverse=False)
    parts = [shared(delayed(shard, traverse=False)) for shard in shards]
    while len(parts) > 1:
        parts = [reduce(operator.add, parts[k : k + 2]) for k in range(0, len(parts), 2)]
    return client.compute(parts[0], retries=2).result()
