"""Read vectors in the formats of word2vec and GloVe."""

import codecs
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_w2v.common.display import Table
from bayes_w2v.reading.files.lines import opened, read_lines, wrong_encoding

type Rows = Iterator[tuple[str, np.ndarray]]

_NUMBER = re.compile(r"[-+]?\.?\d[\d.eE+-]*")  # as C's printf writes one
_KEEP_BYTES, _BAD_BYTE = "surrogateescape", re.compile("[\udc80-\udcff]")  # Python's PEP 383
_NUMBERS_TO_SHOW_A_WIDTH = 16  # with fewer, a whole file could pass for a cut one by chance
_SHORTEST_CUT_WORD = 45  # word2vec.c's tools cut at 50 bytes or at 100


def read_vectors(
    path: str | PathLike[str], *, binary: bool | None = None, encoding: str | None = None
) -> Table:
    """Read word vectors from a word2vec or GloVe file.

    Args:
        path: The file, which may be compressed.
        binary: Whether it is in word2vec's binary format. By default, if its name has ``.bin``.
        encoding: Of the words, if they are not UTF-8.

    Returns:
        A table with a row for each word and a column for each dimension. If a word is repeated,
        its first row counts.

    >>> _ = (folder / "glove.txt").write_text("cat 1 0\\ndog 0.5 2\\n")
    >>> read_vectors(folder / "glove.txt").loc["dog"].tolist()
    [0.5, 2.0]
    """
    path = Path(path).expanduser()
    read_rows = _binary_rows if is_binary(path, binary) else _text_rows
    if not (rows := list(read_rows(path, encoding or "utf-8"))):
        raise ValueError(f"{path} holds no vectors")
    words, vectors = zip(*rows, strict=True)
    table = Table(np.stack(vectors), pd.Index(words, name="word"))
    if len(broken := np.flatnonzero(~np.isfinite(table.to_numpy()).all(axis=1))):
        raise ValueError(f"{path}, row {broken[0] + 1}: a number is not finite")
    return table[~table.index.duplicated()]


def is_binary(path: Path, binary: bool | None) -> bool:
    return ".bin" in map(str.lower, path.suffixes) if binary is None else binary


def _header(line: str) -> tuple[int, int] | None:
    fields = line.split()
    if len(fields) == 2 and all(map(str.isdecimal, fields)):
        return int(fields[0]), int(fields[1])
    return None


def _text_rows(path: Path, encoding: str) -> Rows:
    lines = (line for line in read_lines(path, encoding, _KEEP_BYTES) if line.strip(" \n"))
    if not (first := next(lines, "")):
        return
    header = _header(first)
    dim = header[1] if header else first.rstrip("\n ").count(" ")
    count, recent = 0, deque[str](maxlen=_NUMBERS_TO_SHOW_A_WIDTH + 1)
    for count, line in enumerate(lines if header else chain([first], lines), 1):
        word, *numbers = line.rstrip("\n ").split(" ")
        while not header and len(numbers) > dim > 0 and not _NUMBER.fullmatch(numbers[0]):
            word += f" {numbers.pop(0)}"  # some GloVe files have words such as ". . ."
        word = _whole(word, encoding, f"{path}, row {count:,}")
        recent += numbers[-_NUMBERS_TO_SHOW_A_WIDTH - 1 :]
        if line[-1] not in "\n " and _is_cut(recent):
            raise ValueError(f"{path} is cut off in the last number of row {count:,}")
        try:
            if len(numbers) != dim or not dim:
                raise ValueError(f"found {len(numbers)}")
            yield word, np.array(numbers, np.float32)
        except ValueError as error:
            raise ValueError(
                f"{path}, row {count:,}: expected a word and {dim or 'some'} numbers, between "
                f"single spaces ({error!s:.80}). For a binary file, pass binary=True."
            ) from None
    if header and count != header[0]:
        raise ValueError(f"{path} ends at row {count:,}, but its header promises {header[0]:,}")


def _is_cut(numbers: deque[str]) -> bool:
    """Whether the last number is short, in a file that writes all others to one width."""
    widths = [len(number.partition(".")[2]) for number in numbers]
    return len(widths) == numbers.maxlen and widths[-1] < min(widths[:-1]) == max(widths[:-1])


def _whole(word: str, encoding: str, where: str) -> str:
    """Without the piece of a character that word2vec.c leaves where it cuts a long word."""
    if not _BAD_BYTE.search(word):
        return word
    with suppress(UnicodeError):
        whole = codecs.utf_8_decode(word.encode(errors=_KEEP_BYTES))[0]
        if len(whole) >= _SHORTEST_CUT_WORD or not whole.isascii():  # not "café" in Windows-1252
            return whole
    raise wrong_encoding(where, encoding)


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
        word = content[at:space].lstrip(b"\n").decode(encoding, _KEEP_BYTES)
        vector = np.frombuffer(content, "<f4", dim, space + 1)
        yield _whole(word, encoding, f"{path}, row {row:,}"), vector
        at = space + 1 + 4 * dim
    if content[at:].strip():
        raise ValueError(f"{path} goes on after row {count:,}, where its header says it ends")
