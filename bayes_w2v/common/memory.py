"""Estimates of memory, to refuse a job at once that could only end in a crash."""

import os
import shutil
import tempfile

import numpy as np
lazy import proclimits
lazy import psutil

from bayes_w2v.common.files.spill import MOST_BYTES_IN_MEMORY

_BYTES_PER_COUNTED_CELL = 12  # a float64 count and an int32 column
_BYTES_PER_FITTED_CELL = 12  # a float32 count and a uint16 column, and again if not symmetric
_MOST_CELL_BYTES = 6 * MOST_BYTES_IN_MEMORY  # of a matrix, whose larger arrays go to files
_BYTES_PER_TOKEN = 8  # its word and its position, while pairs are counted
_TABLE_COPIES = 7  # values, gradients, Adam's moments and work space
_SQUARE_COPIES = 40  # of a (dim, dim) matrix, in a block of curvatures and their factors
_BANDS_PER_DOUBLING = 4  # words of one band count as equally frequent, which is within 19%


def expected_cells(word_counts: np.ndarray, contexts_per_token: float) -> float:
    """How many distinct pairs there would be if words met at random. Real text has fewer."""
    seen = word_counts[word_counts > 0]
    bands = (np.log2(seen) * _BANDS_PER_DOUBLING).astype(int)
    sizes = np.bincount(bands - bands.min())
    counts = np.bincount(bands - bands.min(), seen) / np.maximum(sizes, 1)
    rates = np.outer(counts, counts) * contexts_per_token / word_counts.sum()
    return float(sizes @ -np.expm1(-rates) @ sizes)


def counting_bytes(cells: float, tokens: int) -> float:
    return cells * _BYTES_PER_COUNTED_CELL + tokens * _BYTES_PER_TOKEN


def swept_bytes(cells: float) -> float:
    return cells * _BYTES_PER_FITTED_CELL


def fitting_bytes(cells: float, shape: tuple[int, int], dim: int, slices: int = 1) -> float:
    tables = 4.0 * dim * (_TABLE_COPIES * sum(shape) + _SQUARE_COPIES * dim)
    return tables + min(swept_bytes(cells), slices * _MOST_CELL_BYTES)


def available_bytes() -> float:
    if stated := os.environ.get("BAYES_W2V_MEMORY_GB"):
        return float(stated) * 1e9
    free = float(psutil.virtual_memory().available)
    if budget := proclimits.get_memory_budget():
        # Not budget.available: that counts the cache of text just read, which the kernel can drop.
        free = min(free, budget.limit - psutil.Process().memory_info().rss)
    return free


def check_disk(job: str, needed: float, remedies: str) -> None:
    """For arrays that go to temporary files if they are large."""
    if needed > MOST_BYTES_IN_MEMORY:
        folder = tempfile.gettempdir()
        if needed > (free := shutil.disk_usage(folder).free):
            raise OSError(
                f"{job} needs about {needed / 1e9:,.2f} GB in {folder}, which has "
                f"{free / 1e9:,.2f} GB free. {remedies}, or set TMPDIR to another folder."
            )


def check_memory(job: str, needed: float, remedies: str) -> None:
    if needed > 1e7 and needed > (free := available_bytes()):
        raise MemoryError(
            f"{job} needs about {needed / 1e9:,.2f} GB, and {free / 1e9:,.2f} GB is free. "
            f"{remedies}. To try anyway, set BAYES_W2V_MEMORY_GB."
        )
