"""Large arrays that live in files, so that memory need not grow with them.

The system reads a mapped file's pages as they are used, and would drop them only when it runs
short. Work that goes through such an array in runs calls ``release_pages`` after each.
"""

import mmap
import tempfile
from typing import BinaryIO
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike

MOST_BYTES_IN_MEMORY = 1 << 26  # of one array; mapping it again slows a sweep by about 2%

_maps: WeakSet[mmap.mmap] = WeakSet()


class Spool:
    """An array that grows at its end, and moves to a temporary file when it is large.

    ``room`` is how large, as a multiple of ``MOST_BYTES_IN_MEMORY``.
    """

    def __init__(self, dtype: DTypeLike, room: float = 1.0) -> None:
        self.size, self._dtype, self._limit = 0, np.dtype(dtype), MOST_BYTES_IN_MEMORY * room
        self._held = bytearray()
        self._file: BinaryIO | None = None

    def append(self, values: np.ndarray) -> None:
        added = values.astype(self._dtype, copy=False, order="C").data
        self.size += len(values)
        if self.size * self._dtype.itemsize > self._limit:
            self._write(added)
        else:
            self._held += added

    def finish(self) -> np.ndarray:
        if self._file is None:
            return np.frombuffer(self._held, self._dtype)
        with self._file:
            return np.frombuffer(mapped(self._file, mmap.ACCESS_WRITE), self._dtype)

    def _write(self, added: memoryview) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (finish closes it)
            self._file.writelines([self._held, added])
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"This data is too large for memory, and {tempfile.gettempdir()} cannot take "
                f"it: {error.strerror}. Set TMPDIR to a folder with more room."
            ) from None
        self._held = bytearray()


def zeros(size: int, dtype: DTypeLike) -> np.ndarray:
    """They are really written, so that a full disk is an error now and not a crash later."""
    spool, run = Spool(dtype), np.zeros(1 << 20, dtype)
    while spool.size < size:
        spool.append(run[: size - spool.size])
    return spool.finish()


def mapped(file: BinaryIO, access: int) -> mmap.mmap:
    _maps.add(whole := mmap.mmap(file.fileno(), 0, access=access))
    return whole


def release_pages() -> None:
    """Nothing is lost: the pages of a shared map go back to the system's file cache."""
    if hasattr(mmap, "MADV_DONTNEED"):  # Windows has none, and trims by itself
        for whole in list(_maps):
            whole.madvise(mmap.MADV_DONTNEED)
