"""Finding files, and reading their lines."""

import glob
import math
import os
from collections.abc import Callable, Iterator
from compression import bz2, gzip, lzma, zlib, zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

lazy import charset_normalizer

from bayes_w2v.notices import warn


def _open_zstd(path: Path, mode: str, **options: Any) -> IO[Any]:
    """Large dumps, such as Reddit's, have a wider window than zstd reads unless it is told to."""
    window = zstd.DecompressionParameter.window_log_max
    widest: dict[int, int] | None = {window: window.bounds()[1]} if "r" in mode else None
    return zstd.open(path, mode, options=widest, **options)  # type: ignore[call-overload]


TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson", ".parquet"}
_OPENERS: dict[str, Callable[..., IO[Any]]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MOST_CHAOS = 0.2
# These may hold text that the user wants, which a plain read would garble.
_CONTAINER_SUFFIXES = {
    ".pdf",
    ".doc",
    ".docx",
    ".odt",
    ".rtf",
    ".epub",
    ".zip",
    ".tar",
    ".tgz",
    ".json",
    ".xls",
    ".xlsx",
}
_STRAY_SUFFIXES = {
    ".db",
    ".ini",
    ".lnk",
    ".bak",
    ".tmp",
    ".png",
    ".jpg",
    ".jpeg",
    ".gif",
    ".mp3",
    ".wav",
    ".py",
    ".pyc",
    ".ipynb",
    ".npy",
    ".bin",
    ".w2v",
}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


def suffix_of(path: Path) -> str:
    """Under any compression."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def find_files(source: str | os.PathLike[str], *, tables: bool = False) -> list[Path]:
    """A file itself; or the text files, or ``tables``, of a folder or a glob, sorted by path."""
    path = Path(source).expanduser()
    if os.path.isdir(path):
        found = [file for file in path.rglob("*") if not _is_stray(file.relative_to(path))]
    elif os.path.exists(path):
        if suffix_of(path) in _CONTAINER_SUFFIXES:
            raise ValueError(
                f"{path} is not plain text, CSV, TSV, JSON Lines or Parquet. Convert it, or read "
                "it with pandas and pass the DataFrame."
            )
        return [path]
    elif not (found := [Path(name) for name in glob.glob(str(path), recursive=True)]):
        raise FileNotFoundError(
            f"No such file or folder: {str(path)[:200]!r}. To pass text itself, put it in a list."
        )
    files = sorted(file for file in found if file.is_file() and not _is_stray(Path(file.name)))
    readable = [file for file in files if suffix_of(file) not in _CONTAINER_SUFFIXES]
    wanted = [
        file for file in readable if (suffix_of(file) in TABLE_SUFFIXES) == tables
    ] or readable
    if not wanted:
        raise ValueError(
            f"{path} holds no text file" + (f", only {files[0].name}" if files else "")
        )
    if skipped := sorted(set(files) - set(wanted)):
        warn(
            f"Skipped {len(skipped):,} files that are not {'tables' if tables else 'plain text'}, "
            f"such as {skipped[0]}."
        )
    return wanted


def _is_stray(path: Path) -> bool:
    hidden = any(part.startswith((".", "~$", "__MACOSX", "__pycache__")) for part in path.parts)
    return hidden or path.name.endswith(("~", "\r")) or suffix_of(path) in _STRAY_SUFFIXES


@contextmanager
def opened(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """A file that may be compressed."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, mode, **options) as file:
            yield file
    except (EOFError, lzma.LZMAError, zlib.error, gzip.BadGzipFile, zstd.ZstdError) as error:
        raise ValueError(f"{path} is damaged or cut off: {error}") from None


def encoding_of(path: Path) -> str:
    with opened(path, "rb") as raw:
        found = charset_normalizer.from_bytes(
            raw.read(), cp_isolation=_ENCODINGS, threshold=math.inf
        )
    # Other text is hardly ever valid UTF-8, so that reading wins however odd it looks.
    if any("utf_8" in match.could_be_from_charset for match in found):
        return "utf-8-sig"
    return next((match.encoding for match in found if match.chaos < _MOST_CHAOS), "utf-8-sig")


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    encoding, number = encoding or encoding_of(path), 0
    try:
        with opened(path, "rt", encoding=encoding) as file:
            for number, line in enumerate(file, 1):  # noqa: B007
                yield line
    except UnicodeError as error:
        number += 1 + getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n")
        raise ValueError(
            f"{path}, line {number}: not {encoding.removesuffix('-sig')} text. Name its encoding, "
            "as in encoding='cp1251'."
        ) from None
