"""Word-context pair counts: all that the likelihood needs to know of a corpus."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from os import PathLike
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bayes_w2v.common.checks import check_share
from bayes_w2v.data import count_files
from bayes_w2v.data.blocks import only_rows, stacked, summed
from bayes_w2v.data.dataset import Dataset, Settings
from bayes_w2v.data.folds import Folds
from bayes_w2v.data.names import distinct_names
from bayes_w2v.data.text.window import Weighting
from bayes_w2v.reading.columns import LongTable, table_matrix

type Matrix = ArrayLike | sparse.sparray | sparse.spmatrix


class PairData(Dataset):
    """Data that can be counted as word-context pairs: a ``Corpus`` or ``PairCounts``."""

    folds: Folds | None = None  # of counts that keep these in place of their text

    @abstractmethod
    def counts(self, rows: np.ndarray | None = None) -> PairCounts:
        """The pair counts. With a mask of ``rows``, the other words' rows are left empty."""

    def row_blocks(self, rows: np.ndarray | None = None) -> Iterator[sparse.csr_array]:
        """The matrix of ``counts`` in runs of rows, which need not all be held at once."""
        yield self.counts(rows).matrix

    @abstractmethod
    def split(self, test: float = 0.1, seed: int = 0) -> tuple[PairData, PairData]: ...

    @abstractmethod
    def count_folds(self) -> Folds | None:
        """The counts of a few random sets of whole units; ``None`` for a bare matrix."""

    @abstractmethod
    def held_out(self, share: float, rng: np.random.Generator) -> PairData | None:
        """Random units with about ``share`` of the tokens, or ``None`` if there are too few."""

    @abstractmethod
    def subsets(self, most: int) -> Sequence[PairData]:
        """Independent subsets to score: the folds, or up to ``most`` runs of units."""


class PairCounts(PairData):
    """How often each word (a row) met each context (a column).

    Counts made by ``Corpus.counts`` remember their documents in ``corpus``, and those made by
    ``count`` or loaded from a file keep ``folds`` of them. A fit on a bare matrix has to assume
    that the pairs are independent.

    Args:
        matrix: The counts, as an array or a sparse matrix. They may be fractional weights.
        words: The name of each row.
        contexts: The name of each column. By default they are the words.

    >>> PairCounts([[0, 2], [1, 0]], ["cat", "dog"])
    PairCounts(2 words, 2 contexts, 2 cells, 3 pairs)
    """

    def __init__(
        self, matrix: Matrix, words: Iterable[object], contexts: Iterable[object] | None = None
    ) -> None:
        self.words = distinct_names(words, "words")
        self.contexts = self.words if contexts is None else distinct_names(contexts, "contexts")
        self.matrix = sparse.csr_array(matrix, dtype=np.float64)
        self.corpus: PairData | None = None
        if self.matrix.shape != self.shape:
            raise ValueError(
                f"The matrix has shape {self.matrix.shape}, but there are {len(self.words)} words "
                f"and {len(self.contexts)} contexts"
            )
        # SciPy keeps 64-bit indices as it gets them, at twice the memory and another compilation.
        narrowest = sparse.get_index_dtype(maxval=max(self.matrix.nnz, *self.shape))
        self.matrix.indices, self.matrix.indptr = sparse.safely_cast_index_arrays(
            self.matrix, narrowest
        )
        data = self.matrix.data
        if not (data.min(initial=0) >= 0 and data.max(initial=0) < np.inf):
            raise ValueError("Counts must be finite and not negative")
        if not (isinstance(matrix, sparse.csr_array) and matrix.has_canonical_format):
            self.matrix = self.matrix.copy()  # the caller's arrays stay as they are
            self.matrix.sum_duplicates()

    @classmethod
    def from_table(
        cls,
        table: LongTable,
        word: Hashable = "word",
        context: Hashable = "context",
        weight: Hashable = None,
    ) -> PairCounts:
        """Make counts from a table with a row for each pair. Repeated pairs add up.

        Args:
            table: A DataFrame, or a dict of columns.
            word, context: The columns that hold the two sides of a pair.
            weight: The column of counts. Without one, each row counts 1.

        Returns:
            The ``PairCounts``.

        >>> table = {"word": ["cat", "cat"], "context": ["purr", "nap"], "n": [2, 0.5]}
        >>> PairCounts.from_table(table, weight="n").matrix.toarray().tolist()
        [[2.0, 0.5]]
        """
        matrix, words, contexts = table_matrix(table, word=word, context=context, weight=weight)
        if (matrix.data < 0).any():  # before a positive repeat can hide it
            raise ValueError("Counts must be finite and not negative")
        return cls(matrix, words, contexts)

    @classmethod
    def of_folds(cls, folds: Folds, words: list[str], contexts: list[str]) -> Self:
        counts = cls(sparse.csr_array((len(words), len(contexts))), words, contexts)
        counts.folds, counts.can_resample = folds, False
        del counts.matrix  # a fit needs only runs of its rows
        return counts

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The counts, as a SciPy sparse array."""
        return stacked(self.row_blocks())

    @property
    def _terms(self) -> list[sparse.csr_array]:
        """Matrices that sum to the counts."""
        return self.folds.matrices if self.folds and "matrix" not in vars(self) else [self.matrix]

    def row_blocks(self, rows: np.ndarray | None = None) -> Iterator[sparse.csr_array]:
        return summed(self._terms, rows)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> PairCounts:
        """Read counts from a file.

        Args:
            path: A file that ``save`` wrote.

        Returns:
            The ``PairCounts``.

        >>> corpus.counts().save(folder / "animals.counts")
        >>> PairCounts.load(folder / "animals.counts").shape
        (18, 18)
        """
        names, matrices, folds = count_files.read(path)
        return cls.of_folds(folds, *names) if folds else cls(matrices[0].copy(), *names)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file. Counts of a text keep folds of its documents, for intervals.

        Args:
            path: The file to write. One that exists is replaced.

        >>> corpus.counts().save(folder / "animals.counts")
        """
        folds = self.count_folds()
        count_files.write(path, self.names, folds.matrices if folds else [self.matrix], folds)

    def __add__(self, other: PairCounts) -> PairCounts:
        """The counts of both, which must have the same words and weights."""
        if not isinstance(other, PairCounts):
            return NotImplemented
        if (self.names, self.weighting) != (other.names, other.weighting):
            raise ValueError(
                "Only counts with the same words, phrases and weights can be added. Count the new "
                "text with count(paths, like=counts)."
            )
        first, second = self.count_folds(), other.count_folds()
        if first and second:
            return PairCounts.of_folds(first + second, self.words, self.contexts)
        return PairCounts(self.matrix + other.matrix, self.words, self.contexts)

    @property
    def word_totals(self) -> np.ndarray:
        return self.matrix @ np.ones(self.shape[1])

    @property
    def context_totals(self) -> np.ndarray:
        return np.ones(self.shape[0]) @ self.matrix

    @property
    def _source(self) -> PairData | Folds | None:
        return self.corpus or self.folds

    @property
    def word_counts(self) -> np.ndarray:
        """Occurrences of each word in the text, or its number of pairs if there is no text."""
        return self._source.word_counts if self._source else self.word_totals

    @property
    def weighting(self) -> Weighting | None:
        return self._source.weighting if self._source else None

    @property
    def settings(self) -> Settings:
        return self._source.settings if self._source else {}

    @property
    def unit(self) -> str:
        return self._source.unit if self._source else "pair"

    @property
    def n_units(self) -> int:
        return self._source.n_units if self._source else 0

    def expected_cells(self) -> float:
        return float(sum(term.nnz for term in self._terms))

    def document_spread(self) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
        return self.corpus.document_spread() if self.corpus else (None, None)

    def counts(self, rows: np.ndarray | None = None) -> PairCounts:
        if rows is None or rows.all():
            return self
        return PairCounts(only_rows(self.matrix, rows), *self.names)

    def count_folds(self) -> Folds | None:
        return self.corpus.count_folds() if self.corpus else self.folds

    def divisible(self, *, warn: bool = True) -> Dataset:
        return self.corpus.divisible(warn=warn) if self.corpus else self

    def resample(self, rng: np.random.Generator) -> PairCounts:
        """The Poisson bootstrap of the pairs."""
        return self.with_data(rng.poisson(self.matrix.data))

    def held_out(self, share: float, rng: np.random.Generator) -> PairData | None:
        if self.folds and self.n_units > 1:
            return self.of_folds(self.folds.split(share, rng)[1], *self.names)
        return self.corpus.held_out(share, rng) if self.corpus else None

    def subsets(self, most: int) -> Sequence[PairData]:
        if folds := self.folds:
            return [self.of_folds(folds.select([k]), *self.names) for k in folds.units]
        return self.corpus.subsets(most) if self.corpus else [self]

    def split(self, test: float = 0.1, seed: int = 0) -> tuple[PairCounts, PairCounts]:
        """Divide the counts at random: by document if those are known, and else pair by pair.

        A fractional count is taken as its whole pairs and one lighter pair.

        Args:
            test: About what share to hold out.
            seed: Of the random choice.

        Returns:
            The training counts and the test counts.

        >>> train, test = PairCounts([[9, 7]], ["a"], ["b", "c"]).split()
        >>> (train.matrix + test.matrix).toarray().tolist()
        [[9.0, 7.0]]
        """
        if self.corpus is not None:
            train, held_out = self.corpus.split(test, seed)
            return train.counts(), held_out.counts()
        rng, test = np.random.default_rng(seed), check_share("test", test)
        if self.folds is not None:
            first, second = self.folds.split(test, rng)
            return self.of_folds(first, *self.names), self.of_folds(second, *self.names)
        fraction, whole = np.modf(self.matrix.data)
        taken = rng.binomial(whole.astype(np.int64), test)
        taken = taken + fraction * (rng.random(len(whole)) < test)
        return self.with_data(np.maximum(self.matrix.data - taken, 0)), self.with_data(taken)

    def with_data(self, data: np.ndarray) -> PairCounts:
        """The same cells with other counts."""
        matrix = self.matrix.copy()
        matrix.data[:] = data
        matrix.eliminate_zeros()
        return PairCounts(matrix, self.words, self.contexts)

    def __repr__(self) -> str:
        cells, pairs = np.sum([(block.nnz, block.data.sum()) for block in self.row_blocks()], 0)
        return (
            f"PairCounts({len(self.words):,} words, {len(self.contexts):,} contexts, "
            f"{cells:,.0f} cells, {pairs:,.0f} pairs)"
        )
