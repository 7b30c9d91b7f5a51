"""Count a corpus that is too large to hold: shard by shard, here or on a Dask cluster.

One pass finds the vocabulary and a second counts the pairs. Each holds one batch of text at a time.
"""

import codecs
import io
import operator
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
lazy from dask import delayed

from bayes_w2v.common import memory
from bayes_w2v.common.notices import warn
from bayes_w2v.data.counts import PairCounts
from bayes_w2v.data.folds import FOLDS, Folds, added
from bayes_w2v.data.options import Reading
from bayes_w2v.data.text.copies import fingerprints
from bayes_w2v.data.text.phrases import join_phrases
from bayes_w2v.data.text.text import Text, Tokens
from bayes_w2v.data.text.window import Weighting
from bayes_w2v.data.units import FEWEST_UNITS
from bayes_w2v.reading.files.finding import find_files
from bayes_w2v.reading.files.formats import TEXT, File
from bayes_w2v.reading.files.lines import COMPRESSIONS, decoded, marked_encoding
from bayes_w2v.reading.labels import check_present, identity
from bayes_w2v.reading.sources import Documents
from bayes_w2v.reading.tokenizer import Tokenizer
from bayes_w2v.reading.tokens import sized_runs

type Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

SHARD_BYTES = 100_000_000  # a worker holds a few times this, and smaller shards need more sums
_FOLD_CELLS_PER_CELL = 2  # a pair is in several folds


@dataclass(frozen=True)
class _Shard:
    """Whole files or, with ``span``, the lines of one that start within those bytes."""

    number: int
    files: list[Path]
    span: tuple[int, int] | None = None


@dataclass(frozen=True)
class _Reader:
    document: str | None
    text: str | None
    cluster: str | None
    encoding: str | None
    reading: Reading

    def texts(self, shard: _Shard) -> Iterator[Text]:
        """Batches of the shard's documents. Their ``units`` are their folds."""
        columns = {} if self.cluster is None else {"cluster": self.cluster}
        source = shard.files if shard.span is None else _lines(shard.files[0], *shard.span)
        document = None if shard.span else self.document
        documents = Documents(
            source, document=document, text=self.text, columns=columns, encoding=self.encoding
        )
        done = 0
        for batch in sized_runs(documents, SHARD_BYTES):
            types, tokens, lengths = self.reading.tokens(batch)
            text = Text.of(types, tokens, lengths, "fold", done)
            numbers, done = text.numbers, done + len(lengths)
            # Each run of eight documents is dealt out anew, in case documents take turns.
            folds = (numbers + shard.number + (numbers // FOLDS * 2654435761 >> 16)) % FOLDS
            if self.cluster is not None:
                folds = _folds_of([documents.columns["cluster"][k] for k in numbers], numbers)
            yield join_phrases(replace(text, units=folds), self.reading.phrases)


def _folds_of(clusters: list[object], numbers: np.ndarray) -> np.ndarray:
    check_present("cluster", labels := pd.Series(clusters, numbers, object))
    codes, distinct = pd.factorize(labels)
    return np.array([zlib.crc32(identity(name).encode()) % FOLDS for name in distinct], int)[codes]


@dataclass(frozen=True)
class _Tally:
    """``types`` has each one's count and documents.

    ``folds`` has the fold of each document that could be a copy, under its fingerprint.
    """

    types: pd.DataFrame
    documents: int
    folds: list[pd.Series]

    def __add__(self, other: _Tally) -> _Tally:
        types = pd.concat([self.types, other.types]).groupby(level=0, sort=False).sum()
        return _Tally(types, self.documents + other.documents, self.folds + other.folds)

    def originals(self) -> tuple[pd.Series, int]:
        """The folds of the documents that have copies, and the number of copies."""
        folds = pd.concat(self.folds) if self.folds else pd.Series(dtype=np.int8)
        is_copy = folds.index.duplicated()
        return folds[folds.index.duplicated(keep=False) & ~is_copy], int(is_copy.sum())


def count(
    paths: Paths,
    *,
    client: Any = None,
    like: PairCounts | None = None,
    document: str | None = None,
    text: str | None = None,
    cluster: str | None = None,
    encoding: str | None = None,
    **options: Any,
) -> PairCounts:
    """The counts of ``Corpus(paths, ...)``, without ever holding its text.

    They keep eight folds of documents, so that a fit can choose its prior and calibrate.

    Args:
        paths: A file, a folder, a glob, or a list of those. Every worker must see them.
        client: A ``dask.distributed.Client``. Without one, shards are counted here in turn.
        like: Earlier counts, whose tokenizer, words, phrases and weights to use, so that the two
            can be added.
        document, text, encoding: As for ``Corpus``.
        cluster: The name of the column that labels the independent units.
        **options: The others of ``Corpus``, except ``time``, ``groups`` and ``bins``. ``phrases``
            must be a list, such as the one that a ``Corpus`` found in a part of the text.

    Returns:
        ``PairCounts``, which ``fit`` takes in place of a corpus.

    >>> _ = (folder / "a.txt").write_text("the cat sat\\n" * 30)
    >>> count(folder / "a.txt", window=1, subsample=None, independent_copies=True)
    PairCounts(3 words, 3 contexts, 4 cells, 120 pairs)
    """
    weighting = None
    if like is not None:
        if (weighting := like.weighting) is None:
            raise ValueError("like= needs counts that were made from text")
        tokenizer = options.get("tokenizer") or Tokenizer.from_settings(like.settings)
        options |= {"tokenizer": tokenizer, "phrases": weighting.phrases}
    if unknown := options.keys() - signature(Reading).parameters:
        raise TypeError(f"count() got an unexpected keyword argument {min(unknown)!r}")
    reading = Reading(**options)
    if reading.phrase_threshold is not None:
        raise ValueError(
            "count joins phrases but does not find them. Find them in a part of the text, and "
            "pass phrases=Corpus(part, phrases=True).phrases."
        )
    if (reading.rule if weighting is None else weighting.window).has_labels:
        raise ValueError(
            "count takes plain windows and whole sets. For other contexts, use Corpus."
        )
    if not isinstance(cluster, str | None):
        raise TypeError("Here cluster= must be the name of a column")
    shards, reader = _shards(paths, _Reader(document, text, cluster, encoding, reading))
    tally = _summed(client, partial(_tally, reader), shards)
    if tally.types.empty:
        raise ValueError("The corpus is empty: the source holds no words")
    originals, copies = tally.originals()
    if tally.documents - copies < FEWEST_UNITS:
        warn(
            f"There are only {tally.documents - copies} different documents, too few for a fit to "
            "calibrate well. Pass document='line' or 'paragraph', or use Corpus, which cuts "
            "passages."
        )

    counts, spread = tally.types["count"], tally.types["documents"].to_numpy
    words = like.words if like else reading.words(counts.index.tolist(), counts.to_numpy(), spread)
    word_counts = counts.reindex(words, fill_value=0).to_numpy()
    if not word_counts.any():
        raise ValueError("No word of the vocabulary occurs in the corpus")
    weighting = weighting or Weighting.of(
        reading.rule, reading.subsample, word_counts, reading.phrases
    )
    tokens = int(counts.sum())
    reach = weighting.reach(word_counts, tokens / tally.documents - 1)
    cells = memory.expected_cells(word_counts, reach)
    needed = memory.counting_bytes(_FOLD_CELLS_PER_CELL * cells, 0)
    check = memory.check_disk if client is None else memory.check_memory  # Dask sends them whole
    check("Holding these counts", needed, "Raise min_count, or narrow the window")

    folds = _summed(client, partial(_count_shard, reader, words, weighting, originals), shards)
    document = reader.document or "document"
    settings = {
        "tokens": tokens,
        "documents": tally.documents,
        "copies": copies,
        "document": document,
        "unit": "cluster" if cluster else document,
        **reading.settings,
        **weighting.settings,
    }
    return PairCounts.of_folds(replace(folds, settings=settings), words, words)


def _shards(paths: Paths, reader: _Reader) -> tuple[list[_Shard], _Reader]:
    """Small files are bundled and large files of lines are cut, whoever counts them."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    files = [
        f.absolute() for path in listed for f in find_files(path, tables=reader.text is not None)
    ]
    if pipes := [file for file in files if file.exists() and not file.is_file()]:
        raise ValueError(f"count reads twice, and {pipes[0]} is a pipe. Use a file, or Corpus.")
    if not files:
        raise ValueError("paths names no file")
    if reader.text is None and reader.document is None:
        probe = Documents(listed[0] if len(listed) == 1 else files, encoding=reader.encoding)
        reader = replace(reader, document=probe.unit)
    by_line = reader.document == "line" and reader.text is None
    shards: list[_Shard] = []
    room = 0
    for file in files:
        size = file.stat().st_size
        if by_line and size > SHARD_BYTES and _is_cuttable(file, reader.encoding):
            spans = [(at, at + SHARD_BYTES) for at in range(0, size, SHARD_BYTES)]
            shards += [_Shard(len(shards) + k, [file], span) for k, span in enumerate(spans)]
            room = 0
            continue
        if room <= 0:
            shards.append(_Shard(len(shards), []))
            room = SHARD_BYTES
        shards[-1].files.append(file)
        room -= size
    return shards, reader


def _lines(path: Path, start: int, stop: int) -> Iterator[str]:
    with path.open("rb") as file:
        if start:
            file.seek(start - 1)
            file.readline()
        start = file.tell()
        span = file.read(stop - 1 - start) + file.readline() if start < stop else b""
    return decoded(io.BytesIO(span), f"{path}, from byte {start:,}", None)


def _is_cuttable(path: Path, encoding: str | None) -> bool:
    """Whether a line of this plain text can be read from any line end on."""
    with path.open("rb") as file:
        name = codecs.lookup(marked_encoding(file.read(4)) or encoding or "utf-8").name
    is_plain = path.suffix.lower() not in COMPRESSIONS and File.open(path, encoding).format is TEXT
    return is_plain and name.startswith("utf-8")


def _tally(reader: _Reader, shard: _Shard) -> _Tally:
    tally = _Tally(pd.DataFrame({"count": [], "documents": []}, dtype=np.int64), 0, [])
    for text in reader.texts(shard):
        columns = {"count": text.type_counts(), "documents": text.type_documents()}
        types, folds = pd.DataFrame(columns, pd.Index(text.types, dtype=object)), []
        if not reader.reading.independent_copies:
            prints, is_distinctive = fingerprints(text)
            folds = [pd.Series(text.units, prints, np.int8)[is_distinctive]]
        tally += _Tally(types, len(text.starts), folds)
    return tally


def _count_shard(
    reader: _Reader, words: list[str], weighting: Weighting, originals: pd.Series, shard: _Shard
) -> Folds:
    matrices = [sparse.csr_array((len(words), len(words))) for _ in range(FOLDS)]
    counts = np.zeros((FOLDS, len(words)), np.int64)
    for text in reader.texts(shard):
        if len(originals):
            found = originals.index.get_indexer(fingerprints(text)[0])
            text = replace(text, units=np.where(found < 0, text.units, originals.to_numpy()[found]))
        lookup = text.lookup(words)
        for number in np.unique(text.units):
            fold = text.select(text.units == number)
            pairs = weighting.count(Tokens(fold, lookup), (words, words))
            matrices[number] = added(matrices[number], pairs)
            counts[number, lookup[lookup >= 0]] += fold.type_counts()[lookup >= 0]
    return Folds(matrices, counts, weighting, {"tokens": 0, "documents": 0})


def _summed[T](client: Any, function: Callable[[_Shard], T], shards: list[_Shard]) -> T:
    """On a cluster, sums are taken in pairs. Dask recomputes what a lost worker held."""
    if client is None:
        return reduce(operator.iadd, map(function, shards))
    shared = delayed(function, traverse=False)
    sums = [shared(delayed(shard, traverse=False)) for shard in shards]
    while len(sums) > 1:
        sums = [reduce(operator.add, sums[k : k + 2]) for k in range(0, len(sums), 2)]
    return client.compute(sums[0], retries=2).result()
