"""Compile inner loops with numba and run them on threads.

Kernels are serial and release the GIL. numba's own ``parallel=True`` would load a second OpenMP
runtime beside torch's, which crashes on some platforms and in forked children.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numba.core import event


def kernel(
    *, reorder: bool = False, inner: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile on first use and cache on disk. ``reorder`` lets sums be vectorized.

    An ``inner`` kernel is inlined in another. It cannot allocate, and in return it counts no
    references to its arrays, which threads would contend for.

    The cache misses edits to a callee in another file: delete ``__pycache__`` after one.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        fastmath = {"reassoc", "contract", "nsz", "arcp"} if reorder else False
        compiled: Any = numba.njit(  # type: ignore[call-overload]
            nogil=True,
            error_model="numpy",
            fastmath=fastmath,
            forceinline=inner,
            _nrt=not inner,
            no_cpython_wrapper=inner,
            no_cfunc_wrapper=True,
        )(function)
        with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
            compiled.enable_caching()
        return compiled

    return decorate


class _CompileNotice(event.Listener):
    """Tell the user, once, why the first call is slow."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("bayes_w2v"):
            self.said = True
            print("bayes_w2v: compiling kernels (a few seconds, first use only)", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def core_count() -> int:
    """Cores this process may use; ``NUMBA_NUM_THREADS`` lowers it."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(core_count(), thread_name_prefix="bayes_w2v")


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield results in order, with few items in flight, so memory and Ctrl-C waits stay small."""
    pending = []
    for item in items:
        pending.append(_pool(os.getpid()).submit(function, item))
        if len(pending) > 2 * core_count():
            yield pending.pop(0).result()
    for future in pending:
        yield future.result()


def run_ranges(function: Callable[..., Any], length: int, *args: Any, inline: bool) -> None:
    """Call ``function(start, stop, *args)`` on one share of ``range(length)`` per core.

    ``inline`` keeps work that is too small to repay the hand-over on the calling thread.
    """
    shares = 1 if inline else min(core_count(), length)
    first, *others = pairwise(np.linspace(0, length, max(shares, 1) + 1).astype(int).tolist())
    futures = [_pool(os.getpid()).submit(function, *share, *args) for share in others]
    function(*first, *args)
    for future in futures:
        future.result()
