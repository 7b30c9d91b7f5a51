"""Several processes that share a count matrix: which rows each holds, and sums over them all."""

import atexit
import os
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, distributed

_SCRAMBLE = 2654435761  # Knuth's multiplicative hash: a prime near 2**32 over the golden ratio


@dataclass(frozen=True)
class Ranks:
    """This process is number ``rank`` of ``size``. Each holds some rows' cells, and the sums over
    cells are added up on the device ``carrier``. All else they compute alike, from one seed."""

    rank: int = 0
    size: int = 1
    carrier: torch.device | str = "cpu"

    def owns(self, rows: int) -> np.ndarray:
        """A mask. Rows are dealt out in a scrambled order, so that ranks have like work."""
        return (np.arange(rows) * _SCRAMBLE >> 16) % self.size == self.rank

    def total[Values: (np.ndarray, Tensor)](self, values: Values) -> Values:
        """Sum an array or a tensor over all ranks, in place."""
        if self.size > 1:
            tensor = torch.as_tensor(values)
            distributed.all_reduce(carried := tensor.to(self.carrier))
            tensor.copy_(carried)
        return values

    def total_number(self, value: float) -> float:
        return float(self.total(np.array(value, np.float64)))


ALONE = Ranks()  # a process that shares with no other


def joined(device: torch.device | None) -> Ranks:
    """Joins torchrun's process group if there is none yet, and stays in it until the exit.

    A rank that left and joined again could read the addresses of the last group, and hang.
    """
    if not distributed.is_initialized():
        if "RANK" not in os.environ:
            raise ValueError("distributed=True needs a script that is started by torchrun")
        distributed.init_process_group("gloo")
        atexit.register(_leave_group)
    carrier = (device or "cuda") if distributed.get_backend() == "nccl" else "cpu"
    return Ranks(distributed.get_rank(), distributed.get_world_size(), carrier)


def _leave_group() -> None:
    if distributed.is_initialized():  # the script may have left it
        distributed.destroy_process_group()
