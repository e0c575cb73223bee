"""A progress bar that shows itself only to a person, and only once the wait is long enough to wonder about."""

import html
import sys
import time

from chronograph.history.display import printable

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def is_watched() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


class _TerminalBar:
    def __init__(self, label: str, total: int) -> None:
        from rich import console, markup, progress

        self._progress = progress.Progress(
            console=console.Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._task = self._progress.add_task(markup.escape(label), total=total)
        self._progress.start()

    def draw(self, done: int) -> None:
        self._progress.update(self._task, completed=done)

    def erase(self) -> None:
        self._progress.stop()


class _NotebookBar:
    """One output that is replaced in place. A notebook cannot move a cursor, and rich's own way needs widgets."""

    def __init__(self, label: str, total: int) -> None:
        self._label, self._total = label, max(1, total)
        self._output = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)

    def draw(self, done: int) -> None:
        share = f"{done / self._total:.0%}"
        bar = f'{html.escape(self._label)} <progress value="{done}" max="{self._total}"></progress> {share}'
        self._output.update({"text/html": bar, "text/plain": f"{self._label} {share}"}, raw=True)

    def erase(self) -> None:
        self._output.update({"text/plain": ""}, raw=True)


class Bar:
    def __init__(self, label: str, total: int) -> None:
        self._label = printable(label)
        self._total = total
        self._due = time.monotonic() + _QUIET_SECONDS
        self._shown: _TerminalBar | _NotebookBar | None = None

    def show(self, done: int) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + _REDRAW_SECONDS
        if self._shown is None and is_watched():
            self._shown = (_NotebookBar if _in_notebook() else _TerminalBar)(self._label, self._total)
        if self._shown is not None:
            self._shown.draw(done)

    def close(self) -> None:
        if self._shown is not None:
            self._shown.erase()
