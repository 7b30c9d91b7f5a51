"""Find the words that stand together, such as *new york*, and join them into one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_w2v.common.compiled import kernel
from bayes_w2v.data.blocks import stacked
from bayes_w2v.data.text.counting import count_pairs
from bayes_w2v.data.text.text import Text, Tokens
from bayes_w2v.data.text.window import Phrase
from bayes_w2v.reading.tokenizer import Tokenizer

# With fewer occurrences, two rare words that met by chance would get a high score.
_FEWEST_OCCURRENCES = 5
_ABSORBED = np.iinfo(np.uint32).max  # stands for a phrase's later tokens, until they are removed


def word_of(phrase: Phrase) -> str:
    return "_".join(phrase)


def find_phrases(text: Text, threshold: float, stop_words: Collection[str]) -> list[Phrase]:
    """The pairs of adjacent tokens whose NPMI reaches ``threshold``, the highest first.

    Normalized pointwise mutual information (Bouma 2009) is log(P(ab) / P(a) P(b)) / -log P(ab).
    It is 0 for words that meet by chance, and 1 for words that occur only together.
    """
    counts = text.type_counts()
    allowed = np.array([word not in stop_words for word in text.types])
    candidates = np.flatnonzero(allowed & (counts >= _FEWEST_OCCURRENCES))
    # All other tokens share the last row, so that they still stand between their neighbors.
    lookup = np.full(len(counts), len(candidates), np.int32)
    lookup[candidates] = np.arange(len(candidates))
    keep = np.ones(len(candidates) + 1)
    blocks = count_pairs(Tokens(text, lookup), keep, 1, weighted=False, steps=[1])
    pairs = stacked(blocks)[:-1, :-1].tocoo()

    frequent = pairs.data >= _FEWEST_OCCURRENCES
    firsts, seconds = (candidates[ids[frequent]] for ids in pairs.coords)
    shares, joint = counts / counts.sum(), pairs.data[frequent] / counts.sum()
    npmi = np.log(joint / (shares[firsts] * shares[seconds])) / -np.log(joint)
    found = sorted(
        (-npmi[k], (text.types[firsts[k]], text.types[seconds[k]]))
        for k in np.flatnonzero(npmi >= threshold)
    )
    return [phrase for _, phrase in found]


def join_phrases(text: Text, phrases: list[Phrase], *, undoing: Sequence[Phrase] = ()) -> Text:
    """The text with each phrase as one token, after any earlier joins are undone.

    Where phrases overlap the longer one wins, and then the one that is listed first.
    """
    if phrases == list(undoing):
        return text
    return _joined(text, {phrase: word_of(phrase) for phrase in phrases}, undoing)


def respell(text: Text, read_by: Tokenizer, words: list[str], made_by: Tokenizer) -> Text:
    """The text with ``words`` whole again, where its own tokenizer split or respelled them."""
    if read_by == made_by:
        return text
    known, present = set(words), set(text.types)
    absent = [word for word in words if word not in present]
    readings = zip(absent, _each(absent, made_by), _each(absent, read_by), strict=True)
    spellings = {
        read: word
        for word, own, read in reversed(list(readings))
        if own == (word,) and read and (len(read) > 1 or read[0] not in known)
        if present.issuperset(read)
    }
    return _joined(text, spellings, []) if spellings else text


def _each(words: list[str], tokenizer: Tokenizer) -> list[Phrase]:
    lines = " ".join(tokenizer.words(word.replace("\n", " ") for word in words)).split("\n")
    return [tuple(line.split()) for line in lines[: len(words)]]


def _joined(text: Text, phrases: Mapping[Phrase, str], undoing: Sequence[Phrase]) -> Text:
    types = list(dict.fromkeys(chain(text.types, *undoing, *phrases, phrases.values())))
    ids, separator = {word: k for k, word in enumerate(types)}, len(types)
    stream = text.stream(np.arange(len(text.types), dtype=np.int32), separator)
    if undoing:
        split = {ids[word_of(phrase)]: [ids[word] for word in phrase] for phrase in undoing}
        spellings = [split.get(k, [k]) for k in range(separator + 1)]
        lists = pa.array(spellings, pa.large_list(pa.uint32())).take(stream)
        stream = lists.flatten().to_numpy().copy()

    taken = np.zeros(len(stream), bool)
    for length, run in groupby(sorted(phrases, key=len, reverse=True), len):
        alike = list(run)
        starts, which = _occurrences(stream, np.array([[ids[w] for w in p] for p in alike]))
        words = np.array([ids[phrases[phrase]] for phrase in alike], np.uint32)
        order = np.argsort(which, kind="stable")
        _join_free(stream, taken, starts[order], words[which[order]], length)

    stream = stream[stream != _ABSORBED]
    is_separator = stream == separator
    edges = np.flatnonzero(is_separator) - np.arange(len(text.starts) + 1)
    tokens = stream[~is_separator].view(np.int32)
    return replace(text, types=types, tokens=tokens, starts=edges[:-1], stops=edges[1:], parse=None)


def _occurrences(stream: np.ndarray, phrases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where any of the distinct rows of ``phrases`` starts in ``stream``, and which row it is.

    Matches grow a token at a time. The separator that ends the stream ends every match.
    """
    starts = np.flatnonzero(np.isin(stream, phrases[:, 0]))
    prefixes, matched = np.zeros(len(phrases), np.int64), np.zeros(len(starts), np.int64)
    for offset in range(phrases.shape[1]):
        prefixes, keys = pd.factorize(prefixes << 32 | phrases[:, offset])
        matched = pd.Index(keys).get_indexer(matched << 32 | stream[starts + offset])
        starts, matched = starts[matched >= 0], matched[matched >= 0]
    return starts, matched


@kernel()
def _join_free(
    stream: np.ndarray, taken: np.ndarray, starts: np.ndarray, words: np.ndarray, length: int
) -> None:
    """Join each occurrence in turn, unless an earlier one took any of its tokens."""
    for k, start in enumerate(starts):
        if not taken[start : start + length].any():
            taken[start : start + length] = True
            stream[start : start + length] = _ABSORBED
            stream[start] = words[k]
