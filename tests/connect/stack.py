"""The services of compose/compose.yaml, moved onto this machine: its loopback, free ports and a test's folder."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import yaml

from chronograph.broker.ports import HOST, free_ports
from tests.support.workers import ROOT, Worker, eventually

FILE = ROOT / "compose" / "compose.yaml"
SERVICES = yaml.safe_load(FILE.read_text())["services"]
_PORTS = ("6066", "8081", "8083", "8888", "9092", "9093", "19092")
_PLACES = re.compile(
    rf"0\.0\.0\.0|\b(?:{'|'.join(SERVICES)})(?=:\d)|\b(?:{'|'.join(_PORTS)})\b|^/graph|^/notebooks|^/(?:var/lib/kafka/)?data"
)


class Service:
    def __init__(self, name, folder, ports=None, **variables):
        """`ports` moves some of the file's ports to known ones, and `variables` stand for compose/.env."""
        self.spec = SERVICES[name]
        self.folder = folder / name
        self.folder.mkdir()
        self.ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True)) | (ports or {})
        self.variables = variables

    def moved(self, text):
        def variable(found):
            return "$" if found[0] == "$$" else self.variables.get(found[1], found[2])

        def place(found):
            if found[0].startswith("/"):
                return str(ROOT / "examples" if found[0] == "/graph" else self.folder)
            return str(self.ports.get(found[0], HOST))

        return _PLACES.sub(place, re.sub(r"\$\$|\$\{(\w+):[-?]([^}]*)\}", variable, text))

    @property
    def environment(self):
        return {name: self.moved(value) for name, value in self.spec["environment"].items()}

    @property
    def _options(self):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        jupyter = {f"JUPYTER_{name}_DIR": str(self.folder / f".{name}") for name in ("CONFIG", "DATA", "RUNTIME")}
        return {"cwd": self.folder, "env": os.environ | self.environment | jupyter | {"PATH": path}}

    def start(self, *more):
        self.process = Worker([*map(self.moved, self.spec["command"]), *more], self.folder / "output", **self._options)
        return self.process

    def healthy(self):
        form, *command = self.spec["healthcheck"]["test"]
        assert form == "CMD"
        return subprocess.run([*map(self.moved, command)], capture_output=True, **self._options).returncode == 0

    def wait_healthy(self):
        def probe():
            assert self.process.poll() is None, self.process.output
            return self.healthy() or time.sleep(1)

        eventually(probe, 200, "a passing health check")
