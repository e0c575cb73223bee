"""Workers for tests: real processes, or the same loop on a thread."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from chronograph.log.stored import StoredGraph
from chronograph.log.urls import open_log
from chronograph.model.errors import Timeout
from chronograph.runtime.background import Background

ROOT = Path(__file__).parents[2]


def eventually(probe, timeout=120.0, what="the condition"):
    """Poll until `probe` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"{what} did not come about within {timeout} s")
        time.sleep(0.03)
    return found


def settle_gives_up(g, words):
    """Settling times out, and says `words` as soon as the workers have got that far. Returns what it said."""

    def attempt():
        try:
            g.settle(timeout=0.3)
        except Timeout as error:
            return re.search(words, str(error)) and str(error)
        raise AssertionError("it settled")

    return eventually(attempt, what=f"a time-out that says {words!r}")


def owners(g):
    """The workers among which every shard is shared out, or none while some shard has no owner."""
    stored = g.stored()
    found = stored.log.owners() or {}
    return set(found.values()) if len(found) == stored.partitions else set()


class Worker(subprocess.Popen):
    def __init__(self, command, log, **options):
        self.log = log
        with log.open("w") as output:
            super().__init__(command, stdout=output, stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL, **options)

    @property
    def output(self):
        return self.log.read_text()

    def end(self):
        self.kill()
        self.wait()


class Workers(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.started = []

    def thread(self, graph, url, **options):
        """Returns once it is in the group or has failed. Before that, clients would take the graph to be unserved."""
        log = open_log(url, graph.name, **options)
        self.callback(log.close)
        runner = Background(StoredGraph(log, graph.name, graph.partitions), graph)
        self.callback(runner.stop, 30)
        eventually(lambda: runner.phase != "joining" or runner.failure, what="joining the group")
        return runner

    def run(self, *arguments, **environment):
        """Run `python *arguments` in the test's folder."""
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
        log = self.folder / f"worker-{len(self.started)}.log"
        worker = Worker([sys.executable, *map(str, arguments)], log, env=environment, cwd=self.folder)
        self.started.append(worker)
        self.callback(worker.end)
        return worker

    def process(self, module, url, **environment):
        return self.run("-m", "chronograph", "worker", module, "--url", url, **environment)
