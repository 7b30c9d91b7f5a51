"""Contexts that leave the user's random state, Pyro parameters and torch settings as they were."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyro
import torch


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Inside, torch also has its stock settings: float32, with gradients on."""
    dtype = torch.get_default_dtype()
    with torch.random.fork_rng(devices=[]), pyro.get_param_store().scope(), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


@contextmanager
def torch_threads(most: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(min(most, threads))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
