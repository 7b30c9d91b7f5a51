"""Files, folders, tables and iterables in; a stream of documents out."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_w2v.checks import check_choice
from bayes_w2v.data.files import TABLE_SUFFIXES, find_files, read_lines, suffix_of
from bayes_w2v.data.table_files import column_place, table_rows
from bayes_w2v.notices import warn

_LINES_TO_JUDGE = 2000
_CHARACTERS_TO_JUDGE = 1_000_000


class Documents:
    """Yields each document once, as a string or as its tokens.

    Attributes:
        unit: What one document is called.
        labels: For each option in ``columns``, that column's value for each document so far.
    """

    def __init__(
        self,
        source: Any,
        *,
        document: str | None,
        text: Any,
        columns: dict[str, str],
        encoding: str | None,
    ) -> None:
        check_choice("document", document, (None, "line", "paragraph", "file"))
        self.labels: dict[str, Any] = {option: [] for option in columns}
        self._document, self._encoding, self._dtypes = document, encoding, {}
        self.unit = document if document in ("line", "paragraph") else "document"
        names = [text, *columns.values()]
        files = _files(source, tables=text is not None)
        if isinstance(source, pd.DataFrame):
            options = ["text", *columns]
            found = [table_column(source, *asked) for asked in zip(names, options, strict=True)]
            self._dtypes = {
                option: column.dtype for option, column in zip(options, found, strict=True)
            }
            self._items = self._rows(zip(*found, strict=True))
        elif files and (text is not None or suffix_of(files[0]) in TABLE_SUFFIXES):
            self._items = self._rows(
                chain.from_iterable(table_rows(f, names, encoding) for f in files)
            )
        elif text is not None or columns:
            option = "text" if text is not None else next(iter(columns))
            raise ValueError(f"{option}= names a column, so the source must be a table")
        elif files:
            self._items = self._texts(
                files, several=not os.path.isfile(os.path.expanduser(str(source)))
            )
        elif isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
            raise TypeError(
                "source must be a path, a DataFrame, or an iterable of strings or of token lists, "
                f"not {type(source).__name__}"
            )
        else:
            self._items = self._rows([item] for item in source)

    def __iter__(self) -> Iterator[Any]:
        yield from self._items
        for option, values in self.labels.items():
            self.labels[option] = pd.Series(values, dtype=self._dtypes.get(option, object))

    def _rows(self, rows: Iterable[Any]) -> Iterator[Any]:
        for item, *labels in rows:
            parts = [_check_item(item)]
            if self.unit != "document":
                if not isinstance(parts[0], str):
                    raise ValueError(
                        f"document={self.unit!r} divides text, but this source holds token lists"
                    )
                parts = list(_divide(parts[0].splitlines(keepends=True), self.unit))
            for values, label in zip(self.labels.values(), labels, strict=True):
                values += [label] * len(parts)
            yield from parts

    def _texts(self, files: list[Path], *, several: bool) -> Iterator[str]:
        lines: Iterable[Iterable[str]] = (read_lines(file, self._encoding) for file in files)
        self.unit = self._document or ("file" if several else "line")
        if self._document is None and not several:
            rest = read_lines(files[0], self._encoding)
            first = list(_opening(rest))
            lines = [chain(first, rest)]
            if is_hard_wrapped(first):
                self.unit = "paragraph"
                if all(map(str.strip, first[:-1])):
                    warn(
                        f"{files[0]} is hard-wrapped and has no empty lines, so its lines are "
                        "joined. If each line is a document, pass document='line'."
                    )
        return (part for one in lines for part in _divide(one, self.unit))


def table_column(table: pd.DataFrame, name: Any, option: str) -> pd.Series:
    return table.iloc[:, column_place(table.columns, name, f"{option}=")]


def is_hard_wrapped(lines: list[str]) -> bool:
    """Whether lines end because the next word would not fit, and not because a sentence does."""
    pairs = [(a.rstrip(), b.split()) for a, b in pairwise(lines) if a.strip() and b.strip()]
    if len(pairs) < 4:
        return False
    width = np.quantile([len(line) for line, _ in pairs], 0.9)
    full = np.mean([len(line) + 1 + len(words[0]) > 0.95 * width for line, words in pairs])
    stops = np.mean([line.endswith((".", "!", "?")) for line, _ in pairs])
    same_length = len({len(line.split()) for line, _ in pairs}) == 1
    return bool(30 <= width <= 200 and full >= 0.75 and stops < 0.5 and not same_length)


def _files(source: Any, *, tables: bool) -> list[Path]:
    if isinstance(source, str | os.PathLike):
        return find_files(source, tables=tables)
    if isinstance(source, list | tuple) and source and isinstance(source[0], os.PathLike):
        return [file for path in source for file in find_files(path, tables=tables)]
    return []


def _opening(lines: Iterator[str]) -> Iterator[str]:
    characters = 0
    for number, line in enumerate(lines, 1):
        yield line
        characters += len(line)
        if number >= _LINES_TO_JUDGE or characters >= _CHARACTERS_TO_JUDGE:
            return


def _divide(lines: Iterable[str], unit: str) -> Iterable[str]:
    if unit == "line":
        return lines
    if unit == "file":
        return ["".join(lines)]
    runs = groupby(lines, key=lambda line: bool(line.strip()))
    return ("".join(run) for has_text, run in runs if has_text)


def _check_item(item: Any) -> Any:
    if isinstance(item, str):
        return item
    if isinstance(item, Mapping):
        raise TypeError(
            f"A document is a dict with the fields {list(item)}. "
            "Pass Corpus(pandas.DataFrame(records), text='...')."
        )
    if isinstance(item, Iterable) and not isinstance(item, bytes):
        return item
    if pd.isna(item):
        return ""
    hint = ". Pass paths as a list." if isinstance(item, os.PathLike) else ""
    raise TypeError(
        f"A document must be a string or a list of tokens, not {type(item).__name__}{hint}"
    )
