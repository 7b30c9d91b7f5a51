"""Keep a fit's steps on disk, so that a killed fit resumes to the same result.

A fit is a fixed sequence of runs: the main one, then any refits. Each has a file. A resumed fit
sets every run up again from the seed, and passes over the steps that its file has already taken.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bayes_w2v.common.files import containers

SECONDS_BETWEEN = 10.0  # the most work that a kill loses, unless saving is slow
_FORMAT = 1
_PATTERN = "run-*.checkpoint"


class Checkpoints:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        if self.folder.is_file():
            raise ValueError(f"checkpoint= names a folder, and {self.folder} is a file")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._runs = 0

    def next_run(self, fingerprint: str) -> Checkpoint:
        self._runs += 1
        return Checkpoint(self.folder / _PATTERN.replace("*", str(self._runs)), fingerprint)

    def remove(self) -> None:
        for file in self.folder.glob(_PATTERN):
            file.unlink()
        with suppress(OSError):  # it holds other files too
            self.folder.rmdir()


class Checkpoint:
    """``steps`` is how many the saved ``state`` has taken."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self._path, self._fingerprint = path, fingerprint
        self._due = time.monotonic() + SECONDS_BETWEEN
        self.steps, self.state = 0, None
        if path.exists():
            document, arrays, _ = containers.read(path, "checkpoint", _FORMAT)
            if document["fingerprint"] != fingerprint:
                raise ValueError(
                    f"{path.parent} holds the checkpoint of another fit: its data, model, options "
                    "or version differ. Delete it, or name another folder."
                )
            self.steps, self.state = document["steps"], _unpacked(document["state"], arrays)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, steps: int, state: object) -> None:
        started, arrays = time.monotonic(), dict[str, np.ndarray]()
        document = {
            "fingerprint": self._fingerprint,
            "steps": steps,
            "state": _packed(state, arrays),
        }
        containers.write(self._path, "checkpoint", _FORMAT, document, arrays)
        # However large the tables, saving takes at most a tenth of the time.
        wait = max(SECONDS_BETWEEN, 9 * (time.monotonic() - started)) if SECONDS_BETWEEN else 0
        self._due = time.monotonic() + wait


def _packed(value: object, arrays: dict[str, np.ndarray]) -> object:
    """For JSON, with each array or tensor moved into ``arrays``."""
    if isinstance(value, np.ndarray | torch.Tensor):
        is_tensor, name = isinstance(value, torch.Tensor), str(len(arrays))
        arrays[name] = value.detach().numpy() if isinstance(value, torch.Tensor) else value
        return {"array": name, "is_tensor": is_tensor}
    if isinstance(value, dict):
        return {key: _packed(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_packed(item, arrays) for item in value]
    return value


def _unpacked(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_unpacked(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"array", "is_tensor"}:
        array = arrays[value["array"]]
        return torch.from_numpy(array) if value["is_tensor"] else array
    return {key: _unpacked(item, arrays) for key, item in value.items()}
