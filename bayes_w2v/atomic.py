"""Write a file so that a kill or a full disk leaves the earlier one whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write, which takes the target's place if nothing goes wrong."""
    path = Path(target).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {path.parent}")
    draft = path.with_name(f".{uuid.uuid4().hex}.part{path.suffix}")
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
