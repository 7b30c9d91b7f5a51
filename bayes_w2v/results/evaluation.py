"""Word-pair and analogy benchmarks, for any table of unit vectors."""

import csv
import math
import unicodedata
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from bayes_w2v.data.files import read_lines
from bayes_w2v.data.tokens import fold

_QUESTIONS_PER_BLOCK = 256


def word_pairs(words: list[str], units: np.ndarray, pairs: Any) -> pd.Series:
    """Spearman's correlation over the pairs whose words are both known."""
    rows = _rows(pairs, _rated_pair, "two words and a rating")
    places = _places(words, [row[:2] for row in rows])
    known = (places >= 0).all(axis=1)
    if known.sum() < 2:
        raise ValueError(f"Only {known.sum()} of the {len(rows)} pairs are in the vocabulary")
    cosines = (units[places[known, 0]] * units[places[known, 1]]).sum(axis=1)
    both = pd.DataFrame({"cosine": cosines, "rating": np.array([row[2] for row in rows])[known]})
    return _result(both.corr("spearman").to_numpy()[0, 1], known)


def analogies(words: list[str], units: np.ndarray, questions: Any) -> pd.Series:
    """3CosAdd accuracy over the questions whose four words are known."""
    places = _places(words, _rows(questions, _question, "four words"))
    known = (places >= 0).all(axis=1)
    if not known.any():
        raise ValueError(f"None of the {len(places)} questions has four known words")
    table, correct = torch.from_numpy(units), 0
    for block in torch.from_numpy(places[known]).split(_QUESTIONS_PER_BLOCK):
        a, b, c, answer = block.T
        cosines = ((table[b] - table[a] + table[c]) @ table.T).scatter_(1, block[:, :3], -math.inf)
        correct += int((cosines.numpy().argmax(axis=1) == answer.numpy()).sum())
    return _result(correct / known.sum(), known)


def _result(score: float, known: Any) -> pd.Series:
    return pd.Series({"score": score, "used": known.sum(), "skipped": (~known).sum()})


def _places(words: list[str], rows: list[Any]) -> np.ndarray:
    """Each word's place as it is written, or else as the default tokenizer would write it."""
    places = {word: place for place, word in enumerate(words)}
    return np.array([[places.get(w, places.get(fold(w), -1)) for w in row] for row in rows])


def _rated_pair(fields: list[str]) -> tuple[str, str, float] | None:
    try:
        first, second, text = fields
        rating = float(unicodedata.normalize("NFKC", text).replace(",", "."))
    except ValueError:
        return None
    return (first, second, rating) if math.isfinite(rating) else None


def _question(fields: list[str]) -> list[str] | None:
    return fields if len(fields) == 4 else None


def _rows(source: Any, parse: Callable[[list[str]], Any], expected: str) -> list[Any]:
    """Parsed rows of a file, a DataFrame or an iterable. A file may have lines above its first."""
    if isinstance(source, str | PathLike):
        name, header, lines = f"{source}, line", True, list(read_lines(Path(source)))
        readings = [_fields(lines, separator) for separator in "\t;, "]
        records = max(readings, key=lambda rows: sum(parse(row) is not None for _, row in rows))
    else:
        name, header = "Row", False
        items = source.itertuples(index=False) if isinstance(source, pd.DataFrame) else source
        records = [(number, list(map(str, row))) for number, row in enumerate(items, 1)]
    rows = []
    for number, fields in records:
        if (row := parse(fields)) is not None:
            rows.append(row)
        elif rows or not header:
            raise ValueError(f"{name} {number}: expected {expected}, but found {fields}")
    if not rows:
        raise ValueError(f"No row of {source!s:.80} holds just {expected}")
    return rows


def _fields(lines: Iterable[str], separator: str) -> list[tuple[int, list[str]]]:
    """The filled cells of each line, without comments and section names."""
    lines = (line.replace("\xa0", " ") for line in lines)
    cells = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines)
    rows = ([cell.strip() for cell in row if cell.strip()] for row in cells)
    return [(number, row) for number, row in enumerate(rows, 1) if row and row[0][0] not in "#:"]
