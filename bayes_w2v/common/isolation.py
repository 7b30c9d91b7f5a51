"""Keep the caller's torch and Pyro state from our results, and our work from that state."""

import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

import numpy as np
lazy import pyro
lazy import torch
lazy from pyro.poutine import runtime

lazy from bayes_w2v.common.compiled import core_count

_FIRST_PROCESS = os.getpid()  # any other is a forked child
# By process, because a forked child inherits a lock without the thread that would release it.
_TURNS: dict[int, threading.RLock] = {}


def isolated[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Run a public function under stock settings, in one thread at a time."""

    # Not contextlib's decorator, whose frame would take the user's place in warnings.
    @functools.wraps(function)
    def run(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        with _stock_settings():
            return function(*args, **options)

    return run


def isolated_methods[Class](cls: type[Class]) -> type[Class]:
    """Make each public method and cached property of a class ``isolated``."""
    for name, member in list(vars(cls).items()):
        if isinstance(member, functools.cached_property):
            member.func = isolated(member.func)
        elif inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, isolated(member))
    return cls


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Stock settings, with a random state, Pyro parameters and Pyro handlers of its own."""
    with (
        _stock_settings(),
        torch.random.fork_rng(devices=[]),
        pyro.get_param_store().scope(),
        _emptied(runtime._PYRO_STACK),
        _emptied(runtime._DIM_ALLOCATOR._stack),  # the open plates
    ):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def torch_threads(most: int) -> Iterator[None]:
    with ExitStack() as undo:
        if (threads := torch.get_num_threads()) > most:
            undo.callback(torch.set_num_threads, threads)
            torch.set_num_threads(most)
        yield


# For functions that sum over a table's rows, which torch would divide by its number of threads.
# The rounding would then depend on that number, and steps magnify it.
in_one_order = torch_threads(1)


@contextmanager
def _stock_settings() -> Iterator[None]:
    """Threads take turns, because they share Pyro's handlers and torch's random state, default
    dtype and thread count. So work that is handed to the thread pool must not be ``isolated``."""
    with (
        _TURNS.setdefault(os.getpid(), threading.RLock()),
        np.errstate(all="warn", under="ignore"),
        # Until torch is imported, nobody can have changed its settings.
        _stock_torch() if "torch" in sys.modules else nullcontext(),
    ):
        yield


@contextmanager
def _stock_torch() -> Iterator[None]:
    """Full float32 on the CPU, with gradients on."""
    with (
        # OpenMP in a forked child waits forever for its parent's threads.
        torch_threads(core_count() if os.getpid() == _FIRST_PROCESS else 1),
        torch.inference_mode(False),
        torch.enable_grad(),
        ExitStack() as undo,
    ):
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":  # this context slows every operation
            undo.enter_context(torch.device("cpu"))
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "xpu")):
            undo.enter_context(torch.autocast(device, enabled=False))
        # Where a user may have traded float32's precision for speed.
        for matmul in torch.backends.mkldnn.matmul, torch.backends.cuda.matmul:  # type: ignore[attr-defined]
            if (precision := matmul.fp32_precision) in ("tf32", "bf16"):
                undo.callback(setattr, matmul, "fp32_precision", precision)
                matmul.fp32_precision = "ieee"
        yield


@contextmanager
def _emptied[Item](stack: list[Item]) -> Iterator[None]:
    held = stack.copy()
    stack.clear()
    try:
        yield
    finally:
        stack[:] = held
