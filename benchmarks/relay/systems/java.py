"""What the peers in Java share: how they are built, and one JVM for all of a peer's runs."""

import os
import shutil
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import ClassVar, Self

from platformdirs import user_cache_path

from benchmarks.processes import ROOT
from benchmarks.relay.systems.base import System, latest_states, run_tool
from benchmarks.relay.workload import BenchmarkError
from chronograph.broker.java import jars, java_command
from chronograph.broker.process import Tethered

_SOURCES = ROOT / "benchmarks" / "relay" / "apps"
_CLASSES = user_cache_path("chronograph") / "benchmarks" / "relay-classes"
_OPTIONS = ("-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true")
_STOP_SECONDS = 15


class Jvm:
    """Runs one job after another, so that each finds the code that was compiled for those before. See Host.java."""

    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self.warm = False
        self._command = command
        self._folder = folder
        self._process: Tethered | None = None

    @contextmanager
    def job(self, arguments: Sequence[str]) -> Iterator[list[Tethered]]:
        if self._process is None:
            (self._folder / "orders").write_text("")
            self._process = Tethered(self._command, self._folder / "log", cwd=self._folder)
        process, stopped = self._process, False
        try:
            self._order(*arguments)
            yield [process]
            stopped = self._stop(process)
        finally:
            if not stopped:
                self.close()

    def close(self) -> None:
        if self._process is not None:
            self._process.end()
        self._process, self.warm = None, False

    def _stop(self, process: Tethered) -> bool:
        before, deadline = len(process.output()), time.monotonic() + _STOP_SECONDS
        self._order()
        while process.status is None and time.monotonic() < deadline:
            if "The job has stopped." in process.output()[before:]:
                return True
            time.sleep(0.05)
        return False

    def _order(self, *arguments: str) -> None:
        with (self._folder / "orders").open("a", encoding="utf-8") as orders:
            orders.write("\t".join(arguments) + "\n")


class JavaSystem(System):
    """`prepare` gives the arguments of a job, and the job keeps each state as two 64-bit integers."""

    main_class: ClassVar[str]
    coordinates: ClassVar[Sequence[str]]
    options: ClassVar[Sequence[str]] = ()

    def __init__(self, jvm: Jvm, servers: str, folder: Path, commit_interval: int | None, workers: int) -> None:
        super().__init__(servers, folder, commit_interval, workers)
        self._jvm = jvm

    @classmethod
    def install(cls) -> None:
        if not (javac := shutil.which("javac")):
            raise BenchmarkError(
                f"The job for {cls.title} is Java source, and there is no javac on PATH. "
                "Install a JDK, 17 or later, or leave Java out with: --systems chronograph quix faust"
            )
        classpath = os.pathsep.join(map(str, jars(cls.coordinates)))
        sources = (_SOURCES / f"{name}.java" for name in (cls.main_class, "Command", "Host"))
        arguments = ("--release", "17", "-proc:none", "-cp", classpath, "-d", _CLASSES, *sources)
        run_tool(f"compile the job for {cls.title}, which needs JDK 17 or later", javac, *arguments)

    @classmethod
    @contextmanager
    def series(cls, folder: Path) -> Iterator[Callable[[str, Path, int | None, int], Self]]:
        folder.mkdir()
        options = (*_OPTIONS, *cls.options, f"-Djava.io.tmpdir={folder}")
        command = java_command(cls.coordinates, cls.main_class, "orders", options=options, classpath=[_CLASSES])
        with closing(Jvm(command, folder)) as jvm:
            yield partial(cls, jvm)

    def started(self, command: list[str]) -> AbstractContextManager[list[Tethered]]:
        return self._jvm.job(command)

    def warm_up_share(self) -> float:
        warm, self._jvm.warm = self._jvm.warm, True
        return 0.2 if warm else 1.0

    def answers(self, steps: int) -> Iterable[tuple[int, int, int]]:
        states = latest_states(self.servers, self.states_topic, steps)
        return ((account, *struct.unpack(">qq", state)) for account, state in states)
