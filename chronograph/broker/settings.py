"""The configuration of one node of a local cluster."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from chronograph.broker.ports import HOST


def node_settings(node: int, data: Path, ports: Mapping[str, int], controller_ports: Sequence[int]) -> dict[str, str]:
    """`ports` has one for each security protocol."""
    listeners = ",".join(f"{protocol}://{HOST}:{port}" for protocol, port in ports.items())
    nodes = len(controller_ports)
    replicas = min(nodes, 3)
    in_sync = replicas // 2 + 1
    settings = {
        "node.id": node,
        "process.roles": "broker,controller",
        "log.dirs": data,
        "listeners": f"{listeners},CONTROLLER://{HOST}:{controller_ports[node]}",
        "advertised.listeners": listeners,
        "listener.security.protocol.map": "".join(f"{name}:{name}," for name in ports) + "CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ",".join(f"{n}@{HOST}:{p}" for n, p in enumerate(controller_ports)),
        "auto.create.topics.enable": "false",
        "default.replication.factor": replicas,
        "min.insync.replicas": in_sync,
        # The default of 50 partitions for each internal topic takes seconds to create and to load.
        "offsets.topic.num.partitions": nodes,
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.num.partitions": nodes,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": in_sync,
        "share.coordinator.state.topic.num.partitions": nodes,
        "share.coordinator.state.topic.replication.factor": replicas,
        "share.coordinator.state.topic.min.isr": in_sync,
        "group.initial.rebalance.delay.ms": 0,
        # The session bounds fail-over, and how long a restarted node waits for its former self to expire.
        "broker.heartbeat.interval.ms": 250,
        "broker.session.timeout.ms": 4000,
        # All nodes stop together, so there is nobody to hand over to, and the last would wait for a quorum.
        "controlled.shutdown.enable": str(nodes == 1).lower(),
        # The default takes 128 MB of the heap.
        "log.cleaner.dedupe.buffer.size": 16 << 20,
    }
    return {name: str(value) for name, value in settings.items()}


def as_properties(settings: Mapping[str, str]) -> str:
    """The text of a Java properties file, which is ASCII with backslash escapes."""
    return "".join(f"{name}={_escaped(value)}\n" for name, value in settings.items())


def _escaped(value: str) -> str:
    encoded = value.encode("utf-16-be")
    units = (int.from_bytes(encoded[at : at + 2]) for at in range(0, len(encoded), 2))
    return "".join(chr(unit) if 32 <= unit < 127 and chr(unit) != "\\" else f"\\u{unit:04x}" for unit in units)
