"""Where the sums over cells run: on this machine's cores or on a device, and on how many ranks."""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np
import torch

from bayes_w2v.kernels.curvature import Spreads
from bayes_w2v.kernels.logits import Tables
from bayes_w2v.kernels.ranks import ALONE, Ranks, joined
from bayes_w2v.kernels.sweeps.dense import DenseCells
from bayes_w2v.kernels.sweeps.matrix import CountMatrix
from bayes_w2v.kernels.sweeps.sampled import SampledCells


class Kernel(Protocol):
    def __call__(
        self, tables: Tables, columns: float, phases: np.ndarray,
        center: np.ndarray | None = None, threshold: float = 0.0, sides: int = 2,
    ) -> tuple[float, Tables]:  # fmt: skip
        """The log-likelihood of all cells of all ranks, and its gradients in ``tables``.

        It may be an unbiased estimate, from about ``columns`` unseen cells a row, in which a seen
        cell of an average row has the inclusion probability ``count / threshold``. The two
        ``phases``, uniform on [0, 1) and independent, choose the unseen and the seen cells.
        ``center`` is subtracted from each row of the right table, and treated as a constant. If
        ``sides`` is 1, the gradients in the right table and its offsets need not be filled in.
        """


@dataclass(frozen=True)
class Backend:
    """Compiled kernels on the cores of each of ``ranks``, which knows its rows and how to total.

    A new back end is a subclass with a ``kernel``, of which ``fit`` takes an instance as
    ``device=``. Held-out scores are computed on its ``device``, if it has one.
    """

    device: torch.device | None = None
    ranks: Ranks = ALONE
    is_compiled: ClassVar[bool] = True  # whether its kernel needs the cores that torch would use

    @property
    def is_shared(self) -> bool:
        """Whether other processes take part, which must all take the same steps."""
        return self.ranks.size > 1

    @property
    def settings(self) -> dict[str, str | int]:
        """What a fit records of it."""
        return {"device": str(self.device or "cpu"), "ranks": self.ranks.size}

    def kernel(self, counts: CountMatrix, spreads: Spreads) -> Kernel:
        """For Poisson counts or, given a spread for each row and column, negative binomial ones."""
        return SampledCells(counts, spreads)


@dataclass(frozen=True)
class OnDevice(Backend):
    """Every cell, summed by torch."""

    device: torch.device
    is_compiled = False

    def kernel(self, counts: CountMatrix, spreads: Spreads) -> Kernel:
        return DenseCells(counts, spreads, self.device)


LOCAL = Backend()  # the default: this process alone, on its cores


def backend_for(device: Backend | torch.device | str | int, distributed: bool) -> Backend:
    """What ``fit``'s arguments of these names ask for."""
    backend = device if isinstance(device, Backend) else _on(device)
    return replace(backend, ranks=joined(backend.device)) if distributed else backend


def _on(device: torch.device | str | int) -> Backend:
    try:
        found = torch.device(device)
        torch.zeros(1, dtype=torch.float64, device=found).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(
            f"The device {device!r} is not available: {str(error).splitlines()[0][:200]}. "
            "Leave device= out to use the CPU."
        ) from None
    return LOCAL if found.type == "cpu" else OnDevice(found)  # there torch is far slower
