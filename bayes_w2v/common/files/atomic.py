"""Write a file so that a kill or a full disk leaves the earlier one whole."""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path


def replacing(target: str | os.PathLike[str]) -> AbstractContextManager[Path]:
    """A draft to write. If nothing goes wrong, it replaces a file or is sent down a stream."""
    path = Path(target).expanduser()
    return _sent(path) if is_stream(path) else _renamed(path.resolve(), path.suffix)


def is_stream(path: Path) -> bool:
    """A pipe, a device, or a file that this process has open, such as ``/dev/stdout``."""
    if path.is_file():
        return _descriptor(path) is not None
    return path.exists() and not path.is_dir()


@contextmanager
def _renamed(path: Path, suffix: str) -> Iterator[Path]:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {path.parent}")
    draft = path.with_name(f".{uuid.uuid4().hex}.part{suffix}")
    try:
        draft.touch()
        mode = (path if path.is_file() else draft).stat().st_mode  # a writer may make it private
        yield draft
        draft.chmod(mode | 0o200)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _sent(path: Path) -> Iterator[Path]:
    """A stream gets a draft too, because safetensors replaces whatever path it is given."""
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, path.name)
        yield draft
        with suppress(AttributeError, ValueError):  # what was printed earlier comes first
            sys.stdout.flush()
        # Opening a descriptor's name anew would empty a file that the shell appends to.
        descriptor = _descriptor(path)
        target = path if descriptor is None else os.dup(descriptor)
        with open(target, "wb") as stream, draft.open("rb") as file:
            shutil.copyfileobj(file, stream)


def _descriptor(path: Path) -> int | None:
    """The number of the open file that an existing path names, through any links."""
    if path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return _descriptor(path.parent / path.readlink()) if path.is_symlink() else None
