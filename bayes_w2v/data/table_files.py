"""Named columns of CSV, TSV, JSON Lines and Parquet files, a row at a time."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

lazy import pyarrow.parquet

from bayes_w2v.data.files import encoding_of, read_lines, suffix_of

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_MOST_TITLE_LINES = 50
_LONGEST_CELL = 2**31 - 1
_ROWS_PER_BATCH = 1024


def table_rows(path: Path, names: list[Any], encoding: str | None) -> Iterator[list[Any]]:
    """The cells under ``names``, which match in any letter case. An empty cell is ``None``."""
    if suffix_of(path) == ".parquet":
        return _parquet_rows(path, names)
    read = _json_rows if suffix_of(path) in (".jsonl", ".ndjson") else _delimited_rows
    return read(path, names, encoding or encoding_of(path))


def column_place(columns: Iterable[Any], name: Any, where: str) -> int:
    """The column of just that name or, failing that, of that name in another letter case."""
    columns = list(columns)
    found = [k for k, column in enumerate(columns) if column == name]
    found = found or [k for k, column in enumerate(columns) if _plain(column) == _plain(name)]
    if name is None or not found:
        wanted = "Name the column of text with text=" if name is None else f"No column is {name!r}"
        raise ValueError(f"{where}: {wanted}. The columns are {columns!s:.500}.")
    if len(found) > 1:
        raise ValueError(f"{where}: {len(found)} columns are named {name!r}")
    return found[0]


def _plain(name: Any) -> str:
    return str(name).strip().casefold()


def _parquet_rows(path: Path, names: list[Any]) -> Iterator[list[Any]]:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            columns = file.schema_arrow.names
            wanted = [columns[column_place(columns, name, str(path))] for name in names]
            for batch in file.iter_batches(_ROWS_PER_BATCH, columns=list(set(wanted))):
                yield from map(
                    list, zip(*(batch[name].to_pylist() for name in wanted), strict=True)
                )
    except pyarrow.ArrowException as error:
        raise ValueError(f"{path} is damaged, or not Parquet: {error}") from None


def _json_rows(path: Path, names: list[Any], encoding: str) -> Iterator[list[Any]]:
    keys = None
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, strict=False)
        except json.JSONDecodeError as error:
            raise ValueError(f"{path}, line {number}: not JSON ({error.msg})") from None
        if not isinstance(record, dict):
            raise ValueError(f'{path}, line {number}: expected an object, as in {{"text": ...}}')
        if keys is None or not all(key in record for key in keys):
            keys = [list(record)[column_place(record, n, f"{path}, line {number}")] for n in names]
        yield [record[key] for key in keys]


def _delimited_rows(path: Path, names: list[Any], encoding: str) -> Iterator[list[Any]]:
    limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        start, separator, header = _find_header(path, names[0], encoding)
        places = [column_place(header, name, f"{path}, line {start}") for name in names]
        # Many programs write TSV without quoting, so there a stray quote is only a quote.
        quoted = separator != "\t" or _is_quoted_well(path, encoding, start)
        for number, cells in _records(path, encoding, start, separator, quoted):
            if not any(map(str.strip, cells)):
                continue
            if len(cells) <= max(places) or any(map(str.strip, cells[len(header) :])):
                raise ValueError(
                    f"{path}, line {number}: {len(cells)} cells, but the header has {len(header)}. "
                    f"A cell that holds {separator!r} or a line break must be in double quotes."
                )
            yield [cells[place].strip() or None for place in places]
    finally:
        csv.field_size_limit(limit)


def _find_header(path: Path, name: Any, encoding: str) -> tuple[int, str, list[str]]:
    """The first line with a cell called ``name``: its number, its separator and its cells."""
    readings = []
    for number, line in enumerate(islice(read_lines(path, encoding), _MOST_TITLE_LINES), 1):
        splits = {
            s: next(csv.reader([line], delimiter=s, skipinitialspace=True), []) for s in _SEPARATORS
        }
        for separator, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            if name is not None and _plain(name) in map(_plain, cells):
                return number, separator if len(cells) > 1 else _NO_SEPARATOR, cells
            readings.append((number, separator, cells))
    # No line has it, so the first full one stands in for the message that lists the columns.
    filled = (reading for reading in readings if len(reading[2]) > 1 and all(reading[2][1:]))
    return next(chain(filled, readings), (1, ",", []))


def _is_quoted_well(path: Path, encoding: str, start: int) -> bool:
    try:
        return all(True for _ in _records(path, encoding, start, "\t", True))
    except ValueError:
        return False


def _records(
    path: Path, encoding: str, start: int, separator: str, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        islice(read_lines(path, encoding), start, None),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    number = start + 1
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {number}: a double quote is not closed, or not doubled ({error})"
        ) from None
