"""Interrupts a step that takes too much time or memory.

It counts its own ticks instead of reading a clock, so time for which the process was frozen does not count.
"""

import ctypes
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from chronograph.engine.failures import Overrun
from chronograph.engine.stepper import Stepper
from chronograph.model.definition import Definition
from chronograph.model.limits import MIB

TICK_SECONDS = 0.1


class Watchdog:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._process = psutil.Process()
        self._stepper: Stepper | None = None
        self._row: object = None
        self._ticks = 0
        self._resident = 0
        self._thread = 0
        self._closed: threading.Event | None = None

    def _verdict(self) -> str | None:
        row = self._stepper.running if self._stepper else None
        if row is None or row is not self._row:
            self._row, self._ticks = row, 0
            self._resident = self._process.memory_info().rss if row else 0
            return None
        self._ticks += 1
        seconds, size = self._definition.step_timeout, self._definition.step_memory
        if self._ticks * TICK_SECONDS >= seconds:
            self._row = None
            return f"the step ran for over {seconds:g} s; mend it, or raise the graph's step_timeout"
        if self._process.memory_info().rss - self._resident > size:
            self._row = None
            return f"the step took over {size // MIB} MiB of memory; mend it, or raise the graph's step_memory"
        return None

    @contextmanager
    def watching(self, stepper: Stepper) -> Iterator[None]:
        """Watch the steps that this thread runs. On the main thread a signal does it, which also ends a sleep."""
        self._stepper, self._row, self._thread = stepper, None, threading.get_ident()
        by_signal = threading.current_thread() is threading.main_thread() and hasattr(signal, "setitimer")
        if by_signal:
            handler = signal.signal(signal.SIGALRM, self._on_alarm)
            timer = signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
        elif self._closed is None:
            self._closed = threading.Event()
            threading.Thread(target=self._tick, args=[self._closed], name="chronograph-watchdog", daemon=True).start()
        try:
            yield
        finally:
            self._stepper = None
            if by_signal:
                signal.setitimer(signal.ITIMER_REAL, *timer)
                signal.signal(signal.SIGALRM, handler)

    def _on_alarm(self, *_: object) -> None:
        if verdict := self._verdict():
            raise Overrun(verdict)

    def _tick(self, closed: threading.Event) -> None:
        while not closed.wait(TICK_SECONDS):
            if verdict := self._verdict():
                # Only a class can be raised in another thread, so the class carries the words.
                overrun = type("Overrun", (Overrun,), {"__str__": lambda _, words=verdict: words})
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread), ctypes.py_object(overrun))

    def close(self) -> None:
        if self._closed is not None:
            self._closed.set()
