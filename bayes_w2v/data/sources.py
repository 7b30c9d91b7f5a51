"""Files, folders, tables and iterables in; a stream of documents out."""

import bz2
import gzip
import itertools
import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import pandas as pd

from bayes_w2v.checks import check_choice

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx", ".xls"}
_NOT_TEXT_SUFFIXES = {".pdf", ".doc", ".docx", ".zip", ".png", ".jpg", ".jpeg", ".db", ".ini"}


def read_documents(
    source: Any, *, document: str | None, text: str | None, encoding: str | None
) -> tuple[str, Iterable[Any]]:
    """What one document is called, and the documents, each a string or an iterable of tokens."""
    check_choice("document", document, (None, "line", "paragraph", "file"))
    if isinstance(source, pd.DataFrame):
        source = table_column(source, text, "text")
    elif text is not None:
        raise ValueError("text= names a column, so the source must be a pandas DataFrame")
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        files = text_files(path)
        unit = document or ("file" if path.is_dir() else "line")
        return unit, (part for file in files for part in _divide(read_lines(file, encoding), unit))
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise TypeError(
            "source must be a path, a DataFrame, or an iterable of strings or of token lists, "
            f"not {type(source).__name__}"
        )
    items = map(_check_item, source)
    if document in ("line", "paragraph"):
        return document, (part for item in items for part in _divide_item(item, document))
    return "document", items


def table_column(table: Any, name: str | None, option: str) -> pd.Series:
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"{option}={name!r} names a column, so the source must be a DataFrame")
    if name not in table.columns:
        raise ValueError(f"{option}= must name one of the table's columns: {list(table.columns)}")
    return table[name]


@contextmanager
def opened(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """A file that may be compressed."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, mode, **options) as file:
            yield file
    except (EOFError, lzma.LZMAError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is damaged or cut off: {error}") from None


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The lines of a text file, which may be compressed."""
    if encoding is None:
        with opened(path, "rb") as raw:
            encoding = _encoding(raw.read())
    try:
        with opened(path, "rt", encoding=encoding) as file:
            yield from file
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text ({error}). Name its encoding, as in encoding='cp1251'."
        ) from None


def _encoding(content: bytes) -> str:
    match = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()
    return "utf-8-sig" if match is None or match.encoding == "utf_8" else match.encoding


def text_files(path: Path) -> list[Path]:
    if not os.path.exists(path):
        raise FileNotFoundError(
            f"No such file or folder: {str(path)[:200]!r}. To pass text itself, put it in a list."
        )
    files = [path]
    if path.is_dir():
        files = sorted(
            file
            for file in path.rglob("*")
            if file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        )
    for file in files:
        suffix = (file.with_suffix("") if file.suffix.lower() in _OPENERS else file).suffix.lower()
        if suffix in _TABLE_SUFFIXES:
            raise ValueError(
                f"{file} is a table. Read it with pandas and name the column that holds the text: "
                "Corpus(table, text='...')."
            )
        if suffix in _NOT_TEXT_SUFFIXES:
            raise ValueError(f"{file} is not a plain text file. Convert it or move it away.")
    return files


def _divide(lines: Iterable[str], unit: str) -> Iterable[str]:
    if unit == "line":
        return lines
    if unit == "file":
        return ["".join(lines)]
    runs = itertools.groupby(lines, key=lambda line: bool(line.strip()))
    return ("".join(run) for has_text, run in runs if has_text)


def _divide_item(item: Any, unit: str) -> Iterable[str]:
    if not isinstance(item, str):
        raise ValueError(f"document={unit!r} divides text, but this source holds token lists")
    return _divide(item.splitlines(keepends=True), unit)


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
    raise TypeError(f"A document must be a string or a list of tokens, not {type(item).__name__}")
