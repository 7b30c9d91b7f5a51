"""A tokenized corpus with its vocabulary and its rule for pairs."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_w2v.common import memory
from bayes_w2v.common.checks import check_choice, check_integer, check_share
from bayes_w2v.common.display import Table, summary_html
from bayes_w2v.data.axes import Axis, Bins
from bayes_w2v.data.counts import PairCounts, PairData
from bayes_w2v.data.dataset import Settings
from bayes_w2v.data.folds import FOLDS, Folds
from bayes_w2v.data.names import find_names
from bayes_w2v.data.options import Merge, Phrases, Reading
from bayes_w2v.data.text.copies import with_copies_together
from bayes_w2v.data.text.origin import Origin
from bayes_w2v.data.text.phrases import join_phrases, respell
from bayes_w2v.data.text.text import Text, Tokens
from bayes_w2v.data.text.uses import Uses
from bayes_w2v.data.text.window import Dependencies, Phrase, Rule, Weighting, WholeSet, Window
from bayes_w2v.data.units import held_out_rows
from bayes_w2v.reading.files.finding import find_files
from bayes_w2v.reading.labels import Labels, cluster_ids
from bayes_w2v.reading.parses import ParseReader
from bayes_w2v.reading.sources import Documents, Source
from bayes_w2v.reading.tokenizer import Tokenizer
from bayes_w2v.reading.tokens import Splitter, check_tokens
lazy from bayes_w2v.data.text.passages import find_passages

_FEWEST_TOKENS_TO_DIVIDE = 50  # a share of fewer holds too few pairs to tell anything


class Corpus(PairData):
    """Text, read once and kept as integers.

    Args:
        source: A file, a folder, a glob or a list of paths; a DataFrame or an Arrow table; or
            an iterable of strings, of token lists or of dicts. A table's other columns stay
            within reach, as ``covariates``.
        min_count: Rarer words are dropped before windows are laid.
        window: A size, a ``Window``, or ``WholeSet()``.
        subsample: word2vec's threshold for thinning frequent words; ``None`` turns it off.
        document: What a pair never crosses. By default a line of a single file (a paragraph if it
            is hard-wrapped), a file of a folder, a row of a table, or an item of an iterable.
        text: The column that holds the text, in a table or a CSV, JSON, Parquet or Excel file.
        cluster: A label per document, or a column name. Documents with one label, such as a
            speaker's, stay together in splits and in calibration. A Series is matched by its index.
        time, groups: A label per document, or a column name, for ``priors.RandomWalk`` and
            ``priors.Hierarchical``. Times are numbers, dates or an ordered ``Categorical``.
        bins: Slices of time: how many of equal length, their edges, or a period such as ``"Y"``.
            By default each distinct time is a slice.
        vocabulary: Fixes the words and their order, in place of ``min_count``.
        tokenizer: A ``Tokenizer``, or any function from a string to its tokens. Token lists are
            taken as they are.
        lowercase: Whether the default tokenizer puts words in lower case.
        merge: A dict or a function from a word form to its word, such as a stemmer.
        phrases: Joins adjacent words, as in ``new_york``. ``True`` finds the pairs whose NPMI is
            at least 0.5, a number sets that threshold, and a list names the phrases itself.
        stop_words: Dropped like rare words, after merging.
        min_documents: Words in fewer documents are dropped.
        independent_copies: Count identical documents as separate evidence. By default they are
            one independent unit.
        encoding: Of files that are not UTF-8 and have no byte-order mark.

    >>> Corpus(["The cat sat.", "The dog sat."], min_count=2).words
    ['sat', 'the']
    >>> Corpus(["New York is new."], min_count=1, phrases=["new york"]).words
    ['is', 'new', 'new_york']
    """

    def __init__(
        self,
        source: Source,
        *,
        min_count: int = 5,
        window: int | Window | WholeSet = 5,
        subsample: float | None = 1e-3,
        document: Literal["line", "paragraph", "file"] | None = None,
        text: str | None = None,
        cluster: Labels | None = None,
        time: Labels | None = None,
        groups: Labels | None = None,
        bins: Bins | None = None,
        vocabulary: Iterable[object] | None = None,
        tokenizer: Splitter | None = None,
        lowercase: bool = True,
        merge: Merge | None = None,
        phrases: Phrases = None,
        stop_words: Iterable[str] = (),
        min_documents: int = 1,
        independent_copies: bool = False,
        encoding: str | None = None,
    ) -> None:
        reading = Reading(
            min_count, window, subsample, vocabulary, tokenizer, lowercase, merge, phrases,
            stop_words, min_documents, independent_copies,
        )  # fmt: skip
        self.min_count, self._reading = reading.min_count, reading.settings
        self.tokenizer = reading.tokenizer
        if bins is not None and time is None:
            raise ValueError("bins= divides time=, which is missing")
        given = {"cluster": cluster, "time": time, "groups": groups}
        columns = {option: name for option, name in given.items() if isinstance(name, str)}
        documents = Documents(
            source, document=document, text=text, columns=columns, encoding=encoding
        )
        self.document = documents.unit
        unit = documents.unit if documents.unit in ("line", "paragraph") else document
        self._origin = Origin(source, reading.tokens, unit, text, encoding)

        types, tokens, lengths = reading.tokens(self._origin.noting(documents))
        check_tokens(types, lengths)
        self.labels = {
            option: documents.labels(option, labels, lengths)
            for option, labels in given.items()
            if labels is not None
        }
        self.label_names = {columns.get(option, option): option for option in self.labels}
        self.axes = {}
        if time is not None:
            self.axes["time"] = Axis.of_times(self.labels["time"], bins)
        if groups is not None:
            self.axes["groups"] = Axis.of_groups(self.labels["groups"])
        whole = Text.of(types, tokens, lengths, self.document)
        if cluster is not None:
            whole = replace(whole, units=cluster_ids(self.labels["cluster"]), unit="cluster")
        if not independent_copies:
            whole = with_copies_together(whole)
        self.text, joined = reading.with_phrases(whole)
        self.n_empty = int((lengths == 0).sum())

        type_counts = self.text.type_counts()
        self.words = reading.words(self.text.types, type_counts, self.text.type_documents)
        self.lookup = self.text.lookup(self.words)
        self._word_counts = self._by_word(type_counts)
        if not self.word_counts.any():
            raise ValueError("No word of vocabulary= occurs in the corpus")
        self._set_rule(reading.rule, reading.subsample, joined)

    @classmethod
    def from_conllu(
        cls,
        path: str | PathLike[str],
        *,
        min_count: int = 5,
        field: Literal["form", "lemma"] = "form",
        subsample: float | None = None,
        vocabulary: Iterable[object] | None = None,
        independent_copies: bool = False,
        encoding: str | None = None,
    ) -> Corpus:
        """Read parsed text, whose contexts are dependency relations (Levy and Goldberg 2014).

        In "cats purr", *purr* has the context ``cats/nsubj`` and *cats* has ``purr/nsubj-1``.

        Args:
            path: A CoNLL-U file, or a folder of them.
            min_count: Words and contexts that occur fewer times are dropped.
            field: Whether a word is the token's ``"form"`` or its ``"lemma"``.
            subsample, vocabulary, independent_copies, encoding: As for ``Corpus``.

        Returns:
            A corpus whose documents are sentences. The sentences of one file, or under one
            ``# newdoc`` line, form a cluster.

        >>> rows = ["1 Cats cat NOUN _ _ 2 nsubj _ _", "2 purr purr VERB _ _ 0 root _ _"]
        >>> _ = (folder / "a.conllu").write_text("\\n".join(rows).replace(" ", "\\t"))
        >>> Corpus.from_conllu(folder / "a.conllu", min_count=1).contexts
        ['cats/nsubj', 'purr/nsubj-1']
        """
        check_choice("field", field, ("form", "lemma"))
        source = Path(path).expanduser()
        files = [f for f in find_files(source) if f == source or ".conll" in f.name.lower()]
        reader = ParseReader(files, field, encoding)
        if not files:
            raise ValueError(f"{source} holds no file named like *.conllu")
        corpus = cls(
            reader,
            min_count=min_count,
            subsample=subsample,
            vocabulary=vocabulary,
            independent_copies=independent_copies,
        )
        text = replace(corpus.text, parse=reader.parse(), unit="sentence")
        if len(set(reader.documents)) > 1:
            text = replace(text, units=np.array(reader.documents)[text.originals], unit="cluster")
        corpus.text, corpus.document = text, "sentence"
        corpus._reading["tokenizer"] = f"CoNLL-U {field}"
        corpus._set_rule(Dependencies(), corpus.weighting.subsample, [])
        return corpus

    def _set_rule(self, rule: Rule, subsample: float | None, phrases: list[Phrase]) -> None:
        self._weighting = Weighting.of(rule, subsample, self.word_counts, phrases)
        self.contexts = rule.contexts(Tokens(self.text, self.lookup), self.words, self.min_count)

    def with_window(self, size: int) -> Corpus:
        """Change the size of the window, without reading the text again.

        Args:
            size: How many tokens on each side of a word are its contexts.

        Returns:
            A new corpus, which shares its tokens with this one.

        >>> corpus.with_window(2).settings["window"]
        2
        """
        other = copy.copy(self)
        other._set_rule(self.weighting.window.resized(size), self.weighting.subsample, self.phrases)
        return other

    @property
    def word_counts(self) -> np.ndarray:
        """How often each of ``words`` occurs in the text, as an array."""
        return self._word_counts

    @property
    def weighting(self) -> Weighting:
        return self._weighting

    @property
    def unit(self) -> str:
        """The kind of independent unit that intervals are across, such as ``"line"``."""
        return self.text.unit

    @property
    def n_units(self) -> int:
        """The number of independent units: clusters, or else distinct documents."""
        return self.text.n_units

    @property
    def phrases(self) -> list[Phrase]:
        """The words of each joined phrase. Phrases that were found come strongest first."""
        return list(self.weighting.phrases)

    @property
    def n_documents(self) -> int:
        """The number of documents that are not empty."""
        return len(self.text.starts)

    @property
    def n_tokens(self) -> int:
        """The number of tokens, including those outside the vocabulary."""
        return int(self.text.lengths.sum())

    @property
    def settings(self) -> Settings:
        """A dict of how the text was read and how its pairs are weighted."""
        return {
            "tokens": self.n_tokens,
            "documents": self.n_documents,
            "copies": self.text.n_copies,
            "document": self.document,
            "unit": self.text.unit,
            **self._reading,
            **self.weighting.settings,
        }

    def expected_cells(self) -> float:
        """About how many distinct pairs ``counts`` will hold, or somewhat fewer."""
        if not self.word_counts.any():
            return 0.0
        lengths = self.text.lengths.astype(np.float64)
        others = float(lengths @ (lengths - 1) / lengths.sum())
        reach = self.weighting.reach(self.word_counts, others)
        kinds = max(len(self.contexts) / len(self.words), 1)
        return kinds * memory.expected_cells(self.word_counts, reach / kinds)

    def counts(self, rows: np.ndarray | None = None) -> PairCounts:
        """Count how often each word meets each context.

        The corpus does not keep the counts, since they are many times the size of the text. To
        edit them, change a copy of the matrix and make a new ``PairCounts`` of it: a fit of these
        counts goes back to the text for its intervals.

        Args:
            rows: A Boolean array with an entry for each word. The other words' rows stay empty.

        Returns:
            ``PairCounts``, whose ``matrix`` has a row for each word and a column for each context.

        >>> Corpus(["a b"], min_count=1, subsample=None).counts().matrix.toarray().tolist()
        [[0.0, 1.0], [1.0, 0.0]]
        """
        tokens, weighting = Tokens(self.text, self.lookup), self.weighting
        if rows is not None and not rows.all():
            return PairCounts(weighting.count(tokens, self.names, rows), *self.names)
        needed = memory.counting_bytes(self.expected_cells(), self.n_tokens)
        memory.check_memory("Counting these pairs", needed, "Raise min_count, or narrow the window")
        counts = PairCounts(weighting.count(tokens, self.names), *self.names)
        counts.corpus = self
        return counts

    def row_blocks(self, rows: np.ndarray | None = None) -> Iterator[sparse.csr_array]:
        tokens, weighting = Tokens(self.text, self.lookup), self.weighting
        return weighting.window.row_blocks(tokens, weighting.keep, self.names, rows)

    def split(self, test: float = 0.1, seed: int = 0) -> tuple[Corpus, Corpus]:
        """Divide the corpus at random into training text and test text.

        A cluster, or else a document, goes whole to one side. A corpus with fewer than 20 of them
        is cut into contiguous passages, with a warning.

        Args:
            test: About what share of the tokens to hold out.
            seed: Of the random choice.

        Returns:
            The training corpus and the test corpus. Both have this corpus's vocabulary, and the
            subsampling weights of the training text.

        >>> [part.n_documents for part in corpus.split(test=0.2)]
        [240, 60]
        """
        check_share("test", test)
        texts = self.text.divisible(warn=True).split(test, np.random.default_rng(seed))
        train, held_out = map(self.with_text, texts)
        train._weighting = held_out._weighting = Weighting.of(
            self.weighting.window, self.weighting.subsample, train.word_counts, self.phrases
        )
        return train, held_out

    def divisible(self, *, warn: bool = True) -> Corpus:
        # Whoever names clusters wants intervals across them, and must hear if there are too few.
        return self.with_text(self.text.divisible(warn=warn and self.unit == "cluster"))

    def halves(self, rng: np.random.Generator) -> tuple[Corpus, Corpus]:
        first, second = self.text.split(0.5, rng)
        return self.with_text(first), self.with_text(second)

    def resample(self, rng: np.random.Generator) -> Corpus:
        return self.with_text(self.text.resample(rng))

    def held_out(self, share: float, rng: np.random.Generator) -> Corpus | None:
        if self.n_tokens < _FEWEST_TOKENS_TO_DIVIDE:
            return None
        text = self.text.divisible()
        return self.with_text(text.select(held_out_rows(text.units, text.lengths, share, rng)))

    def subsets(self, most: int) -> list[Corpus]:
        return list(map(self.with_text, self.text.subsets(most)))

    def count_folds(self) -> Folds:
        """The counts of a few random sets of whole units."""
        text = self.text.divisible()
        labels, units = np.unique(text.units, return_inverse=True)
        folds = np.random.default_rng(0).permutation(len(labels))[units] % FOLDS
        subsets = [self.with_text(text.select(folds == k)) for k in np.unique(folds)]
        counts = np.stack([subset.word_counts for subset in subsets])
        settings = self.settings | {"unit": text.unit}
        found = Folds([each.counts().matrix for each in subsets], counts, self.weighting, settings)
        return found if text is self.text else found.summing_to(self.counts().matrix)

    def slice_ids(self, axes: list[Axis]) -> np.ndarray:
        """Each document's slice along these axes, the last one fastest."""
        indices = []
        for axis in axes:
            if axis.name not in self.axes:
                raise ValueError(
                    f"This fit varies by {axis.name}, so the corpus needs {axis.name}="
                )
            labels = self.labels[axis.name]
            indices.append(axis.find(labels, labels.index.get_indexer(self.text.numbers)))
        return np.asarray(np.ravel_multi_index(indices, [len(axis.labels) for axis in axes]))

    def document_spread(self) -> tuple[np.ndarray, np.ndarray]:
        """For each word, the documents that hold it, and the largest share of it in one."""
        documents, peaks = map(self._by_word, self.text.type_spread())
        return documents, peaks / np.maximum(self.word_counts, 1)

    def frequencies(self) -> Table:
        """How often each word occurs, and how widely it is spread over the documents.

        A name that is used 900 times in one novel is frequent, but it is not well measured.

        Returns:
            A table by word, with its ``count``, the number of ``documents`` that hold it, and
            ``top_share``, the largest share of its uses in any one document.

        >>> Corpus(["a a a b", "a b"], min_count=1).frequencies().loc["a"].tolist()
        [4.0, 2.0, 0.75]
        """
        documents, top_share = self.document_spread()
        columns = {"count": self.word_counts, "documents": documents, "top_share": top_share}
        return Table(columns, pd.Index(self.words, name="word"))

    def passages(
        self, word: str, context: str | None = None, *, width: int = 8, limit: int = 10
    ) -> Table:
        """Show where a word occurs, or where it meets a context.

        Args:
            word: A word of the vocabulary.
            context: Another word. Only the places where it is in the window are then shown.
            width: How many tokens to show on each side.
            limit: The most rows to give. They are spread evenly over all the places.

        Returns:
            A table with the ``document``, by its position in the source from 0, and the tokens of
            the ``passage``. Its ``attrs["found"]`` is the number of places in all.

        >>> Corpus(["a b", "x a y c z"], min_count=1).passages("a", "c", width=0)
           document passage
        0         1   a y c
        """
        indices = {name: k for k, name in enumerate(self.words)}
        words = find_names("word", indices, [word] if context is None else [word, context])
        width, limit = check_integer("width", width, 0), check_integer("limit", limit)
        tokens = Tokens(self.text, self.lookup)
        return find_passages(tokens, self.weighting, list(words), width, limit)

    def covariates(self, names: str | Iterable[str]) -> Table:
        """Get other columns of the table that this corpus was made from.

        A file is read again for its columns, and those of a CSV file come back as text.

        Args:
            names: A column's name, or a list of them. Labels that were passed as lists are called
                ``"cluster"``, ``"time"`` and ``"groups"``.

        Returns:
            A table with a row for each document, indexed by its position in the source.

        >>> rows = [{"speech": "a b", "party": "Whig"}, {"speech": "b a", "party": "Tory"}]
        >>> Corpus(rows, text="speech", min_count=1).covariates("party")["party"].tolist()
        ['Whig', 'Tory']
        """
        names = [names] if isinstance(names, str) else list(names)
        found = self._origin.columns([name for name in names if name not in self.label_names])
        found |= {name: self.labels[option] for name, option in self.label_names.items()}
        index = pd.Index(np.unique(self.text.numbers), name="document")
        return Table({name: found[name].loc[index] for name in names}, index)

    def quotations(self, uses: Uses, width: int) -> list[str]:
        """The text as it was written around some uses in ``text``, or else its tokens."""
        return self._origin.quotations(uses, self.phrases, width)

    def with_text(self, text: Text) -> Corpus:
        """A selection of this corpus's own text, with the same vocabulary and weights."""
        other = copy.copy(self)
        other.text, other.n_empty, other._word_counts = text, 0, self._by_word(text.type_counts())
        return other

    def with_words(
        self, words: list[str], contexts: list[str], weighting: Weighting, tokenizer: Tokenizer
    ) -> Corpus:
        """The same text under another vocabulary, with its spellings, phrases and weights."""
        other = copy.copy(self)
        text, other.tokenizer = self.text, tokenizer
        if text.parse is None:
            text = respell(text, self.tokenizer, words, tokenizer)
        other.text = join_phrases(text, weighting.phrases, undoing=self.phrases)
        other.words, other._weighting, other.lookup = words, weighting, other.text.lookup(words)
        other.contexts = contexts if weighting.window.has_labels else words
        other._word_counts = other._by_word(other.text.type_counts())
        return other

    def _by_word(self, type_counts: np.ndarray) -> np.ndarray:
        counts, known = np.zeros(len(self.words), np.int64), self.lookup >= 0
        counts[self.lookup[known]] = type_counts[known]
        return counts

    def __repr__(self) -> str:
        facts = [
            f"{self.n_tokens:,} tokens",
            f"{len(self.words):,} words",
            f"{self.n_documents:,} {self.document}s of median length "
            f"{np.median(self.text.lengths):,.0f}",
        ]
        if self.text.unit != self.document:
            facts.append(f"in {self.text.n_units:,} {self.text.unit}s")
        facts += [
            f"{len(axis.labels)} {'times' if name == 'time' else name}"
            for name, axis in self.axes.items()
        ]
        if self.phrases:
            facts.append(f"{len(self.phrases):,} phrases")
        if copies := self.text.n_copies:
            facts.append(
                f"{copies:,} {'copy' if copies == 1 else 'copies'} of other {self.document}s"
            )
        if self.n_empty:
            facts.append(f"{self.n_empty:,} empty {self.document}s skipped")
        return f"Corpus({', '.join(facts)})"

    def _repr_html_(self) -> str:
        facts = {
            "Text": repr(self).removeprefix("Corpus(").removesuffix(")"),
            "Most frequent": ", ".join(self.words[k] for k in np.argsort(-self.word_counts)[:8]),
            "Contexts": f"{len(self.contexts):,}, from {self.weighting.window}",
            "Subsampling": self.weighting.subsample or "none",
        }
        return summary_html("Corpus", facts)


def corpus_of(data: object) -> Corpus | None:
    """The tokens behind ``data``, for what needs more than their counts."""
    source = data.corpus if isinstance(data, PairCounts) else data
    return source if isinstance(source, Corpus) else None
