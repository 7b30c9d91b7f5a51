"""From a text's distinct tokens to its words."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

type Merge = Mapping[str, str] | Callable[[str], str]


def merged(types: list[str], tokens: np.ndarray, merge: Merge) -> tuple[list[str], np.ndarray]:
    """The same tokens, with each form replaced by its word."""
    if isinstance(merge, Mapping):
        words: list[Any] = [merge.get(form, form) for form in types]
    elif callable(merge):
        words = list(map(merge, types))
    else:
        raise TypeError("merge= must be a dict or a function from a word form to its word")
    if (odd := next((k for k, w in enumerate(words) if not isinstance(w, str)), None)) is not None:
        raise TypeError(f"merge= turned {types[odd]!r} into {words[odd]!r}, which is not a string")
    ids, distinct = pd.factorize(np.array(words, object))
    return distinct.tolist(), ids.astype(np.int32)[tokens]


def frequent_words(
    types: list[str],
    counts: np.ndarray,
    documents: Callable[[], np.ndarray],
    min_count: int,
    min_documents: int,
    stop_words: Iterable[str],
) -> list[str]:
    """The most frequent first, and ties in alphabetical order."""
    kept = counts >= min_count
    if not kept.any():
        raise ValueError(
            f"min_count={min_count} removes every word: the most frequent, "
            f"{types[counts.argmax()]!r}, occurs {counts.max()} times. Lower min_count."
        )
    if min_documents > 1:
        kept &= documents() >= min_documents
    stopped = set(stop_words)
    places = [place for place in np.flatnonzero(kept).tolist() if types[place] not in stopped]
    if not places:
        raise ValueError(f"min_documents={min_documents} and stop_words= leave no word")
    places.sort(key=types.__getitem__)
    return [types[places[k]] for k in np.argsort(-counts[places], kind="stable").tolist()]
