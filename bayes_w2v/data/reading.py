"""The options that ``Corpus`` and ``count`` share: from documents to tokens, words and pairs."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bayes_w2v.checks import check_integer, check_positive
from bayes_w2v.data.names import distinct_names
from bayes_w2v.data.tokens import Tokenizer, encode, fold
from bayes_w2v.data.vocabulary import Merge, frequent_words, merged
from bayes_w2v.data.window import WholeSet, Window


class Reading:
    """Checks the options before any text is read. ``Corpus`` documents them."""

    def __init__(
        self,
        min_count: int,
        window: int | Window | WholeSet,
        subsample: float | None,
        vocabulary: Iterable[Any] | None,
        tokenizer: Tokenizer | None,
        lowercase: bool,
        merge: Merge | None,
        stop_words: Iterable[str],
        min_documents: int,
    ) -> None:
        if isinstance(stop_words, str):
            raise TypeError("stop_words must be a list of words, not one string")
        self.min_count = check_integer("min_count", min_count, minimum=0)
        self.rule = window if isinstance(window, Window | WholeSet) else Window(window)
        self.subsample = check_positive("subsample", subsample) if subsample else None
        self._vocabulary = None if vocabulary is None else distinct_names(vocabulary, "vocabulary")
        self._tokenizer, self._lowercase, self._merge = tokenizer, bool(lowercase), merge
        self._stop_words = list(map(str, stop_words))
        self._min_documents = check_integer("min_documents", min_documents)

    @property
    def settings(self) -> dict[str, Any]:
        tokenizer = self._tokenizer
        return {
            "tokenizer": getattr(tokenizer, "__qualname__", "custom") if tokenizer else "default",
            "lowercase": self._lowercase,
            "merged": self._merge is not None,
            "stop_words": len(self._stop_words),
            "min_documents": self._min_documents,
            "min_count": self.min_count,
        }

    def tokens(self, documents: Iterable[Any]) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The distinct types, all tokens as ids into them, and the length of each document."""
        types, tokens, lengths = encode(documents, self._tokenizer, self._lowercase)
        if self._merge is not None:
            types, tokens = merged(types, tokens, self._merge)
        return types, tokens, lengths

    def words(
        self, types: list[str], counts: np.ndarray, documents: Callable[[], np.ndarray]
    ) -> list[str]:
        """The vocabulary, from each type's count and, if they are needed, its documents."""
        if self._vocabulary is not None:
            return self._vocabulary
        stopped = [*self._stop_words, *(fold(word, self._lowercase) for word in self._stop_words)]
        return frequent_words(
            types, counts, documents, self.min_count, self._min_documents, stopped
        )
