"""The life cycle of a local Kafka Connect worker."""

import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from chronograph.broker import plugins
from chronograph.broker.cluster import Server
from chronograph.broker.java import java_command
from chronograph.broker.node import cause
from chronograph.broker.ports import HOST, free_ports, require_free
from chronograph.broker.process import Tethered
from chronograph.broker.settings import as_properties
from chronograph.model.errors import ChronographError

_MAIN = "org.apache.kafka.connect.cli.ConnectDistributed"
_OPTIONS = (
    f"-Dlog4j2.configurationFile={Path(__file__).with_name('connect-log4j2.properties').as_uri()}",
    "-Djava.net.preferIPv4Stack=true",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Xmx1g",
)
_GROUP = "chronograph-connect"
_EVERY_INTERFACE = "0.0.0.0"
_READY_SECONDS = 180.0
_STOP_SECONDS = 10.0


class LocalConnect(Server):
    """Kafka Connect with the file connectors and Debezium for PostgreSQL. It cannot outlive this process.

        with LocalConnect(kafka.servers, Path("connect.log")) as connect:
            print(connect.url)

    Its connectors and their positions live in Kafka. `more_plugins` are Maven coordinates, and `settings` are Connect's
    worker settings, which override ours.
    """

    def __init__(
        self,
        servers: str,
        log: Path,
        port: int | None = None,
        *,
        bind: str = HOST,
        more_plugins: Sequence[str] = (),
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self.log = Path(log).absolute()
        self.port = free_ports(1)[0] if port is None else port
        self._servers = servers
        self._bind = bind
        self._more_plugins = more_plugins
        self._settings = dict(settings or {})
        self._process: Tethered | None = None
        self._held = ExitStack()

    @property
    def url(self) -> str:
        return f"http://{HOST if self._bind == _EVERY_INTERFACE else self._bind}:{self.port}"

    def start(self) -> None:
        """Return once the worker has joined its group and takes requests."""
        require_free(self.port)
        _require_broker(self._servers)
        with ExitStack() as held:
            folder = Path(held.enter_context(TemporaryDirectory(prefix="chronograph-connect-")))
            plugins.install([*plugins.STOCK, *self._more_plugins], folder / "plugins")
            properties = folder / "worker.properties"
            properties.write_text(as_properties(self._defaults(folder / "plugins") | self._settings))
            command = java_command(plugins.RUNTIME, _MAIN, properties, options=_OPTIONS)
            try:
                self._process = Tethered(command, self.log)
            except OSError as error:
                raise ChronographError(f"Cannot write {self.log}: {error.strerror}. Choose another log.") from error
            held.callback(self._process.end)
            self._wait_ready()
            self._held = held.pop_all()

    def stop(self) -> None:
        process, self._process = self._process, None
        with self._held:
            if process:
                process.terminate()
                process.end(_STOP_SECONDS)

    def follow(self) -> Iterator[str]:
        """What the worker logs from now until `stop`. Raises if it ends unasked."""
        with self.log.open(encoding="utf-8", errors="replace") as file:
            file.seek(0, 2)
            while self._process:
                self._raise_if_dead()
                yield from file
                time.sleep(0.2)

    def _defaults(self, plugin_path: Path) -> dict[str, str]:
        settings = {
            "bootstrap.servers": self._servers,
            "group.id": _GROUP,
            "listeners": f"http://{self._bind}:{self.port}",
            "plugin.path": str(plugin_path),
            # Scanning every class takes seconds, and only older plugins need it.
            "plugin.discovery": "hybrid_warn" if self._more_plugins else "service_load",
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "exactly.once.source.support": "enabled",
            "consumer.isolation.level": "read_committed",
            # Whoever can apply a connector can read these variables, so the others are kept out of reach.
            "config.providers": "env",
            "config.providers.env.class": "org.apache.kafka.common.config.provider.EnvVarConfigProvider",
            "config.providers.env.param.allowlist.pattern": "CONNECT_SECRET_.*",
            # By default, a worker that starts again waits five minutes for its former self to take the tasks back.
            "scheduled.rebalance.max.delay.ms": "0",
            "offset.flush.interval.ms": "5000",
            "offset.storage.partitions": "1",
            "status.storage.partitions": "1",
        }
        for store in ("config", "offset", "status"):
            settings[f"{store}.storage.topic"] = f"{_GROUP}-{store}"
            settings[f"{store}.storage.replication.factor"] = "-1"
        return settings

    def _wait_ready(self) -> None:
        deadline = time.monotonic() + _READY_SECONDS
        with httpx.Client(trust_env=False) as client:
            while time.monotonic() < deadline:
                self._raise_if_dead()
                with suppress(httpx.TransportError):
                    if client.get(f"{self.url}/health").is_success:
                        return
                time.sleep(0.1)
        raise ChronographError(f"Kafka Connect was not ready after {_READY_SECONDS:g} s. See {self.log}")

    def _raise_if_dead(self) -> None:
        process = self._process
        if process and process.status is not None and process is self._process:
            raise ChronographError(f"Kafka Connect ended with status {process.status}:{cause(process)}")


def _require_broker(servers: str) -> None:
    """Connect itself would try for a minute, and then not say where."""
    for server in servers.split(","):
        host, _, port = server.rpartition(":")
        with suppress(OSError, ValueError, OverflowError), socket.create_connection((host.strip("[]"), int(port)), 5):
            return
    raise ChronographError(f"No Kafka answers at {servers}. Check the URL, or start one with `chronograph kafka`.")
