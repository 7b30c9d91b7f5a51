"""Dependency trees from CoNLL-U files."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from bayes_w2v.reading.files.lines import read_lines
from bayes_w2v.reading.tokenizer import Tokenizer

type _Token = tuple[str, str, str, str, str]  # its id, form, word, head and relation

_COLUMNS = "id form lemma upos xpos feats head deprel deps misc"  # CoNLL-U's ten
_UNSPECIFIED = "_"  # CoNLL-U's empty field
_NO_WORD = re.compile(r"\d+[-.]\d+|_")  # the ids of a multiword token and of an empty node
_SPACES = re.compile(" {2,}")  # between columns, where an editor has replaced the tabs


@dataclass(frozen=True, eq=False)
class Parse:
    """For each token, the position of its head or -1, and its relation as an id into ``labels``."""

    heads: np.ndarray
    relations: np.ndarray
    labels: list[str]


class ParseReader:
    """Yields each sentence's words, without punctuation, and meanwhile collects its arcs.

    As in Levy and Goldberg (2014), a preposition moves into the label of its noun's arc.
    """

    def __init__(self, paths: list[Path], field: str, encoding: str | None) -> None:
        self._paths, self._field, self._encoding = paths, field, encoding
        self._heads: list[int] = []
        self._relations: list[int] = []
        self._labels: dict[str, int] = {}
        self._has_field, self._fold = False, cache(Tokenizer().fold)
        self.documents: list[int] = []  # for each sentence; a file or a ``newdoc`` line starts one

    def __iter__(self) -> Iterator[list[str]]:
        document = 0
        for path in self._paths:
            document, self._has_field = document + 1, False
            for starts_document, tokens in self._sentences(path):
                document += starts_document
                self.documents.append(document)
                yield self._words(tokens)
            if self.documents[-1:] == [document] and not self._has_field:
                raise ValueError(f"{path} has no {self._field}s: that column holds only _")

    def parse(self) -> Parse:
        if max(self._heads, default=-1) < 0:
            raise ValueError(f"{self._paths[0]} holds no dependency arcs: its HEAD column is empty")
        return Parse(np.array(self._heads), np.array(self._relations, np.int32), list(self._labels))

    def _sentences(self, path: Path) -> Iterator[tuple[bool, list[_Token]]]:
        """Each with whether it follows a ``newdoc`` line."""
        columns, number = _COLUMNS.split(), 1
        for filled, run in groupby(map(str.strip, read_lines(path, self._encoding)), bool):
            lines = list(run)
            if filled:
                comments = [line.lstrip("# \t").lower() for line in lines if line[0] == "#"]
                if comments and comments[0].startswith("global.columns"):
                    columns = comments[0].partition("=")[2].split()
                try:
                    tokens = self._tokens((line for line in lines if line[0] != "#"), columns)
                except ValueError as error:
                    raise ValueError(
                        f"{path}, sentence at line {number}: not CoNLL-U ({error})"
                    ) from None
                if tokens:
                    yield any(comment.startswith("newdoc") for comment in comments), tokens
            number += len(lines)

    def _tokens(self, lines: Iterable[str], columns: list[str]) -> list[_Token]:
        rows = [line.split("\t") if "\t" in line else _SPACES.split(line) for line in lines]
        needed = "id", "form", self._field, "head", "deprel"
        present = columns[: min(map(len, rows), default=None)]
        if missing := [name for name in needed if name not in present]:
            raise ValueError(f"too few columns between tabs: no {missing[0]}")
        every = map(itemgetter(*map(columns.index, needed)), rows)
        tokens = [
            token for token in every if token[0].isdecimal() or not _NO_WORD.fullmatch(token[0])
        ]
        ids = [token[0] for token in tokens]
        if odd := [each for each in ids if not each.isdecimal()]:
            raise ValueError(f"{odd[0]!r} is no id")
        if lost := {token[3] for token in tokens} - {"0", _UNSPECIFIED, *ids}:
            raise ValueError(f"the head {min(lost)!r} is no id, or lies past an empty line")
        return tokens

    def _words(self, tokens: list[_Token]) -> list[str]:
        kinds = {own: relation.lower().partition(":")[0] for own, _, _, _, relation in tokens}
        tokens = [token for token in tokens if kinds[token[0]] != "punct"]
        indices = {token[0]: k for k, token in enumerate(tokens, len(self._heads))}
        markers = {
            own: (head, self._fold(form))
            for own, form, _, head, _ in reversed(tokens)
            if kinds[own] == "case" and kinds.get(head) in ("obl", "nmod")
        }
        prepositions, words = dict(markers.values()), []
        for own, form, word, head, relation in tokens:
            label = f"{kinds[own]}:{prepositions[own]}" if own in prepositions else relation.lower()
            self._heads.append(-1 if own in markers else indices.get(head, -1))
            self._relations.append(self._labels.setdefault(label, len(self._labels)))
            self._has_field |= word != _UNSPECIFIED
            words.append(self._fold(form if word == _UNSPECIFIED else word))
        return words
