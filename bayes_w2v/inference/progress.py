"""How far a fit has come: one progress bar for all its stages, and the work so far."""

from collections.abc import Callable
from typing import Any

from tqdm import tqdm


class Progress:
    """Appears only once a fit has taken a second, and clears itself at the end."""

    def __init__(self, show: bool) -> None:
        self.prefix = ""
        self.salvage: Callable[[], Any] | None = None  # gives the work so far, after Ctrl-C
        self._bar = _Bar(disable=not show, delay=1, leave=False, unit="step")

    def stage(self, name: str, steps: int | None) -> None:
        if not self._bar.disable:
            self._bar.set_description(self.prefix + name, refresh=False)
            self._bar.total = None if steps is None else self._bar.n + steps

    def tick(self) -> None:
        self._bar.update()

    def close(self) -> None:
        self._bar.close()


class _Bar(tqdm):
    monitor_interval = 0  # or tqdm leaves a thread behind
