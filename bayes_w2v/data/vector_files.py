"""Vectors in the formats of word2vec and GloVe."""

import re
from collections.abc import Iterator
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_w2v.atomic import replacing
from bayes_w2v.data.files import opened, read_lines
from bayes_w2v.display import Table

type Rows = Iterator[tuple[str, np.ndarray]]

_NUMBER = re.compile(r"[-+]?\.?\d[\d.eE+-]*")


def read_vectors(
    path: str | PathLike[str], *, binary: bool | None = None, encoding: str | None = None
) -> Table:
    """A word2vec or GloVe file as a table with a row per word. It may be compressed.

    ``binary`` defaults to whether the name holds ``.bin``. Of a repeated word the first row counts.

    >>> _ = (folder / "glove.txt").write_text("cat 1 0\\ndog 0.5 2\\n")
    >>> read_vectors(folder / "glove.txt").loc["dog"].tolist()
    [0.5, 2.0]
    """
    path = Path(path).expanduser()
    rows = list(
        _binary_rows(path, encoding or "utf-8")
        if _is_binary(path, binary)
        else _text_rows(path, encoding)
    )
    if not rows:
        raise ValueError(f"{path} holds no vectors")
    words, vectors = zip(*rows, strict=True)
    table = Table(np.stack(vectors), pd.Index(words, name="word"))
    if len(broken := np.flatnonzero(~np.isfinite(table.to_numpy()).all(axis=1))):
        raise ValueError(f"{path}, row {broken[0] + 1}: a number is not finite")
    return table[~table.index.duplicated()]


def write_vectors(
    path: str | PathLike[str], words: list[str], vectors: np.ndarray, binary: bool | None
) -> None:
    for word in words:
        if not word or re.search("[ \n\r]", word):
            raise ValueError(
                f"The word2vec format ends a word at a space or a line break, so it cannot hold "
                f"{word!r}. Join such words with underscores, or use save."
            )
    binary, numbers = _is_binary(Path(path), binary), " %.9g" * vectors.shape[1]
    with replacing(path) as draft, opened(draft, "wb") as file:
        file.write(f"{len(words)} {vectors.shape[1]}\n".encode())
        for word, vector in zip(words, vectors.astype("<f4"), strict=True):
            row = b" " + vector.tobytes() if binary else (numbers % tuple(vector.tolist())).encode()
            file.write(word.encode() + row + b"\n")


def _is_binary(path: Path, binary: bool | None) -> bool:
    return ".bin" in map(str.lower, path.suffixes) if binary is None else binary


def _header(line: str) -> tuple[int, int] | None:
    fields = line.split()
    if len(fields) == 2 and all(map(str.isdecimal, fields)):
        return int(fields[0]), int(fields[1])
    return None


def _text_rows(path: Path, encoding: str | None) -> Rows:
    lines = (line for line in read_lines(path, encoding) if line.strip(" \n"))
    if not (first := next(lines, "")):
        return
    header = _header(first)
    dim = header[1] if header else first.rstrip("\n ").count(" ")
    count, earlier = 0, [""]
    for count, line in enumerate(lines if header else chain([first], lines), 1):
        word, *numbers = line.rstrip("\n ").split(" ")
        while not header and len(numbers) > dim > 0 and not _NUMBER.fullmatch(numbers[0]):
            word += f" {numbers.pop(0)}"  # some GloVe files have words such as ". . ."
        if (
            numbers
            and line[-1] not in "\n "
            and _decimals(numbers[-1]) < min(map(_decimals, earlier))
        ):
            raise ValueError(f"{path} is cut off in the last number of row {count:,}")
        earlier = numbers
        try:
            if len(numbers) != dim or not dim:
                raise ValueError(f"found {len(numbers)}")
            yield word, np.array(numbers, np.float32)
        except ValueError as error:
            raise ValueError(
                f"{path}, row {count}: expected a word and {dim or 'some'} numbers, between single "
                f"spaces ({error!s:.80}). For a binary file, pass binary=True."
            ) from None
    if header and count != header[0]:
        raise ValueError(f"{path} ends at row {count:,}, but its header promises {header[0]:,}")


def _decimals(number: str) -> int:
    return len(number.partition(".")[2])


def _binary_rows(path: Path, encoding: str) -> Rows:
    with opened(path, "rb") as file:
        header, content = _header(file.readline(100).decode("latin-1")), file.read()
    if header is None:
        raise ValueError(f"{path} does not start with its numbers of words and dimensions")
    (count, dim), at = header, 0
    for row in range(1, count + 1):
        space = content.find(b" ", at)
        if space < 0 or space + 1 + 4 * dim > len(content):
            raise ValueError(f"{path} is cut off in row {row:,} of the {count:,} in its header")
        try:
            word = content[at:space].lstrip(b"\n").decode(encoding)
        except UnicodeError:
            raise ValueError(f"{path}, row {row:,}: the word is not {encoding} text") from None
        yield word, np.frombuffer(content, "<f4", dim, space + 1)
        at = space + 1 + 4 * dim
    if content[at:].strip():
        raise ValueError(f"{path} goes on after row {count:,}, where its header says it ends")
