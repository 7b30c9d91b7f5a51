"""Dependency trees from CoNLL-U files."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
lazy import conllu

from bayes_w2v.data.files import read_lines
from bayes_w2v.data.text import Parse
from bayes_w2v.data.tokens import fold


class ParseReader:
    """Yields each sentence's words, without punctuation, and meanwhile collects its arcs.

    As in Levy and Goldberg (2014), a preposition moves into the label of its noun's arc.
    """

    def __init__(self, paths: list[Path], field: str, encoding: str | None) -> None:
        self._paths, self._field, self._encoding = paths, field, encoding
        self._heads: list[int] = []
        self._relations: list[int] = []
        self._labels: dict[str, int] = {}
        self.documents: list[int] = []  # for each sentence, how many ``newdoc`` lines came before

    def __iter__(self) -> Iterator[list[str]]:
        document = 0
        for path in self._paths:
            for sentence in self._sentences(path):
                document += any(key.startswith("newdoc") for key in sentence.metadata)
                self.documents.append(document)
                yield self._words([token for token in sentence if isinstance(token["id"], int)])

    def parse(self) -> Parse:
        if max(self._heads, default=-1) < 0:
            raise ValueError(f"{self._paths[0]} holds no dependency arcs: its HEAD column is empty")
        return Parse(np.array(self._heads), np.array(self._relations, np.int32), list(self._labels))

    def _sentences(self, path: Path) -> Iterator[Any]:
        lines = enumerate(read_lines(path, self._encoding), 1)
        for filled, run in groupby(lines, key=lambda line: bool(line[1].strip())):
            if not filled:
                continue
            numbers, texts = zip(*run, strict=True)
            try:
                sentence = conllu.parse_token_and_metadata("".join(texts))
                if any("deprel" not in token for token in sentence):
                    raise conllu.exceptions.ParseException("a line has too few columns")
            except conllu.exceptions.ParseException as error:
                raise ValueError(
                    f"{path}, sentence at line {numbers[0]}: not CoNLL-U ({error})"
                ) from None
            yield sentence

    def _words(self, tokens: list[Any]) -> list[str]:
        tokens = [token for token in tokens if token["deprel"].lower() != "punct"]
        places = {token["id"]: len(self._heads) + k for k, token in enumerate(tokens)}
        nominal = {t["id"] for t in tokens if t["deprel"].split(":")[0] in ("obl", "nmod")}
        markers = [t for t in tokens if t["deprel"] == "case" and t["head"] in nominal]
        prepositions = {token["head"]: fold(token["form"]) for token in reversed(markers)}
        for token in tokens:
            label = token["deprel"]
            if token["id"] in prepositions:
                label = f"{label.split(':')[0]}:{prepositions[token['id']]}"
            self._heads.append(-1 if token in markers else places.get(token["head"], -1))
            self._relations.append(self._labels.setdefault(label, len(self._labels)))
        return [fold(token[self._field]) for token in tokens]
