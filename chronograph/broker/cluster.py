"""The life cycle of a local cluster."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from chronograph.broker.directory import Directory
from chronograph.broker.node import Node, cause
from chronograph.broker.ports import HOST, free_ports, require_free
from chronograph.broker.readiness import obstacle
from chronograph.broker.settings import node_settings
from chronograph.model.errors import ChronographError

_READY_SECONDS = 120.0
_STOP_SECONDS = 10.0


class Server(ABC):
    """It runs for the length of a `with` block."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


class LocalKafka(Server):
    """Apache Kafka on loopback, with its data in `directory`. It ends when this process does, at the latest.

        with LocalKafka(Path("kafka-data")) as kafka:
            print(kafka.url)

    Nodes are numbered from 0, which is also their broker id. Node n listens on `port + n`; with no `port`, on a free
    one. `settings` are Kafka's broker settings, and override ours on every node. `listeners` adds a first port for
    each further security protocol, such as `{"SASL_SSL": 9192}`, whose keys and mechanisms go in `settings`.
    `frugal` gives up some top speed for half the CPU time in the first minutes, which suits tests. Several nodes always
    are frugal.
    """

    def __init__(
        self,
        directory: Path,
        port: int | None = None,
        nodes: int = 1,
        settings: Mapping[str, str] | None = None,
        listeners: Mapping[str, int] | None = None,
        frugal: bool = False,
    ) -> None:
        if nodes < 1:
            raise ChronographError(f"A cluster needs at least one node, not {nodes}.")
        self.directory = Path(directory).absolute()
        self.ports = free_ports(nodes) if port is None else list(range(port, port + nodes))
        self._settings = dict(settings or {})
        self._listeners = dict(listeners or {})
        self._frugal = frugal or nodes > 1
        self._claim: Directory | None = None
        self._nodes: list[Node] = []

    @property
    def servers(self) -> str:
        """The value for a Kafka client's `bootstrap.servers`."""
        return ",".join(f"{HOST}:{port}" for port in self.ports)

    @property
    def url(self) -> str:
        return f"kafka://{self.servers}"

    def start(self) -> None:
        """Start every node, and return once transactions and consumer groups work."""
        self._claim = claim = Directory(self.directory, len(self.ports))
        try:
            self._configure()
            for node in self._nodes:
                node.format(claim.cluster_id)
            while any(node.process and node.process.status is None for node in self._nodes):
                time.sleep(0.02)
            self._raise_if_dead(expected=0)
            for node in self._nodes:
                node.launch()
            self.wait_ready()
            self._nodes[0].classes.build()
        except BaseException:
            self._end(grace=0)
            raise

    def stop(self) -> None:
        """Shut down and keep the data. Does nothing if the cluster is not running."""
        self._end(_STOP_SECONDS)

    def wait(self) -> None:
        """Block until another thread or a signal handler calls `stop`. Raises if a node ends unasked."""
        while self._nodes:
            self._raise_if_dead()
            time.sleep(0.1)

    def kill(self, node: int = 0) -> None:
        """End a node with SIGKILL."""
        self._node(node).end()

    def restart(self, node: int = 0) -> None:
        """Start a node again, killing it first if it runs. Does not wait, as there may be no quorum yet."""
        self._node(node).launch()

    def wait_ready(self, timeout: float = _READY_SECONDS) -> None:
        """Return once the nodes that run serve and are in sync, and the cluster has let go of the killed ones."""
        running = {number: self.ports[number] for number, node in enumerate(self._nodes) if node.process}
        if len(running) <= len(self.ports) // 2:
            raise ChronographError(
                f"{len(running)} of {len(self.ports)} Kafka node(s) run, and serving takes a majority. "
                "Call start() or restart(node) first."
            )
        deadline = time.monotonic() + timeout
        while reason := obstacle(running):
            self._raise_if_dead()
            if time.monotonic() > deadline:
                logs = ", ".join(str(node.log) for node in self._nodes)
                raise ChronographError(f"Kafka was not ready after {timeout:g} s: {reason}. See {logs}")
            time.sleep(0.05)

    def _configure(self) -> None:
        by_node = [
            {"PLAINTEXT": port} | {protocol: first + number for protocol, first in self._listeners.items()}
            for number, port in enumerate(self.ports)
        ]
        taken = [port for ports in by_node for port in ports.values()]
        for port in taken:
            require_free(port)
        controller_ports = free_ports(len(self.ports), besides=taken)
        for number, ports in enumerate(by_node):
            folder = self.directory / f"node-{number}"
            settings = node_settings(number, folder / "data", ports, controller_ports) | self._settings
            self._nodes.append(Node(folder, settings, frugal=self._frugal))

    def _node(self, number: int) -> Node:
        if not self._nodes:
            raise ChronographError("This Kafka is not running. Call start() first.")
        if not 0 <= number < len(self._nodes):
            raise ChronographError(f"There is no node {number}. The nodes are 0 to {len(self._nodes) - 1}.")
        return self._nodes[number]

    def _raise_if_dead(self, expected: int | None = None) -> None:
        for number, node in enumerate(self._nodes):
            process = node.process
            # The last test tells a death from a stop or kill that another thread began meanwhile.
            if process and process.status not in (None, expected) and self._nodes and process is node.process:
                raise ChronographError(f"Kafka node {number} ended with status {process.status}:{cause(process)}")

    def _end(self, grace: float) -> None:
        nodes, self._nodes = self._nodes, []
        claim, self._claim = self._claim, None
        deadline = time.monotonic() + grace
        try:
            for node in nodes:
                if node.process:
                    node.process.terminate()
            for node in nodes:
                node.end(max(0, deadline - time.monotonic()))
        finally:
            for node in nodes:
                node.end()
            if claim:
                claim.release()
