"""A progress bar that shows itself only to a person, and only once the wait is long enough to wonder about."""

import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 1.0


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Bar:
    def __init__(self, label: str, total: int) -> None:
        self._label = label
        self._total = total
        self._due = time.monotonic() + _QUIET_SECONDS
        self._progress: Progress | None = None

    def show(self, done: int) -> None:
        if self._progress is None:
            if time.monotonic() < self._due or not _is_watched():
                return
            from rich import console, progress

            self._progress = progress.Progress(
                console=console.Console(stderr=True, force_jupyter=False, force_terminal=True),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._progress.add_task(self._label, total=self._total)
            self._progress.start()
        self._progress.update(self._progress.task_ids[0], completed=done)

    def close(self) -> None:
        if self._progress is not None:
            self._progress.stop()
