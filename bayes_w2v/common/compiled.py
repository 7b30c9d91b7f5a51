"""Compile inner loops with numba and run them on threads.

Kernels are serial and release the GIL. numba's own ``parallel=True`` would load a second OpenMP
runtime beside torch's, which crashes on some platforms and in forked children.
"""

import functools
import hashlib
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from types import FunctionType

import numba
import numpy as np
from numba import extending
from numba.core import caching
from numba.core.dispatcher import Dispatcher
lazy import proclimits

from bayes_w2v.common.files.spill import release_pages
from bayes_w2v.common.notices import say

_SHARES_PER_CORE, _FEWEST_SHARES = 8, 48
_REORDER = {"reassoc", "contract", "nsz", "arcp"}  # LLVM's fast math, but NaN and inf still count


def kernel(*, reorder: bool = False, inner: bool = False) -> Callable[..., Dispatcher]:
    """Compile on first use and cache on disk. ``reorder`` lets sums be vectorized.

    An ``inner`` kernel is inlined in another. It cannot allocate, and in return it counts no
    references to its arrays, which threads would contend for.
    """

    def decorate(function: Callable[..., object]) -> Dispatcher:
        compiled = numba.njit(  # type: ignore[call-overload]
            nogil=True,
            error_model="numpy",
            fastmath=_REORDER if reorder else False,
            forceinline=inner,
            _nrt=not inner,
            no_cpython_wrapper=inner,
            no_cfunc_wrapper=True,
        )(function)
        try:
            compiled._cache = _KernelCache(function)
        except RuntimeError:  # no writable folder: compile in each process
            compiled._cache = _NoCache()
        return compiled

    return decorate


def formula[Function: Callable[..., object]](function: Function) -> Function:
    """Arithmetic that stays plain Python for tensors, and is inlined where a kernel calls it."""
    extending.register_jitable(fastmath=_REORDER, error_model="numpy", forceinline=True)(function)
    return function


def _kernel_sources_digest() -> str:
    """Of every file in the package that defines a kernel or imports numba."""
    sources = map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("[!.]*.py")))
    holds_kernel_code = re.compile(rb"kernel\(|import numba|from numba").search
    return hashlib.sha256(b"".join(filter(holds_kernel_code, sources))).hexdigest()[:16]


# Taken now, since an upgrade may replace the files under a running process.
_SOURCES_DIGEST = _kernel_sources_digest()


def _constants(function: FunctionType) -> Iterator[object]:
    """The globals that numba freezes into a kernel and its callees. Any file may define them."""
    for value in map(function.__globals__.get, function.__code__.co_names):
        if isinstance(value, Dispatcher) and value.py_func is not function:
            yield from _constants(value.py_func)
        elif isinstance(value, int | float | str | tuple | np.generic | np.ndarray):
            yield value.tobytes() if isinstance(value, np.ndarray) else repr(value)


class _KernelFiles(caching.CompileResultCacheImpl):
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{_SOURCES_DIGEST}"


class _KernelCache(caching.FunctionCache):
    """numba's own cache watches only a kernel's file, and so would keep an outdated callee."""

    _impl_class = _KernelFiles

    def _index_key(self, sig: object, codegen: object) -> tuple[object, ...]:
        return *super()._index_key(sig, codegen), *_constants(self._py_func)

    def load_overload(self, sig: object, target_context: object) -> object:
        if (found := super().load_overload(sig, target_context)) is None:
            _announce_compiling()
        return found


class _NoCache(caching.NullCache):
    def load_overload(self, sig: object, target_context: object) -> None:
        _announce_compiling()


@functools.cache  # so it is said once
def _announce_compiling() -> None:
    say("bayes_w2v: compiling kernels (a few seconds, first use only)")


@functools.cache
def core_count() -> int:
    """Cores this process may use, within any CPU quota; ``NUMBA_NUM_THREADS`` lowers it."""
    cores = int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return min(cores, math.ceil(proclimits.get_cpu_limit() or cores))


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(core_count(), thread_name_prefix="bayes_w2v")


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """The results in order, with few items in flight, so memory and Ctrl-C waits stay small."""
    return _pool(os.getpid()).map(function, items, buffersize=2 * core_count())


def run_ranges(
    function: Callable[..., object],
    length: int,
    *args: object,
    inline: bool,
    costs: np.ndarray | None = None,
) -> None:
    """Call ``function(start, stop, *args)`` on shares of ``range(length)``, one for each core.

    Given each item's ``costs``, there are many shares of like cost. A thread takes the next one
    when it is free, which suits a busy core. ``inline`` keeps work that is too small to repay the
    hand-over on the calling thread.
    """
    threads = 1 if inline else max(min(core_count(), length), 1)
    edges = np.linspace(0, length, threads + 1).astype(int)
    if costs is not None and not inline:
        count = max(threads * _SHARES_PER_CORE, _FEWEST_SHARES)
        marks = np.linspace(0, costs.sum(), count, endpoint=False)[1:]
        edges = np.unique([0, *np.searchsorted(np.cumsum(costs), marks), length])
    shares = iter([*pairwise(edges.tolist())])

    def work() -> None:
        for share in shares:  # a list's iterator hands each item to one thread
            function(*share, *args)
            release_pages()

    futures = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
    work()
    for future in futures:
        if not future.cancel():
            future.result()
