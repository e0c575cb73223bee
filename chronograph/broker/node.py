"""One Kafka process, both broker and controller, and its files."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from chronograph.broker.classes import ClassArchive
from chronograph.broker.java import LOG4J, java_command, kafka_artifact
from chronograph.broker.process import Tethered
from chronograph.broker.settings import as_properties

_COORDINATES = (kafka_artifact("kafka_2.13"), LOG4J)
_OPTIONS = (
    f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}",
    "-Djava.net.preferIPv4Stack=true",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",  # a killed JVM would leave its file of counters behind
    # A broker's heap is small and short-lived: the simplest collector pauses briefly and costs the least CPU.
    "-XX:+UseSerialGC",
    "-Xms256m",
    "-Xmx1g",
)
_QUICK_COMPILER_ONLY = "-XX:TieredStopAtLevel=1"
_CAUSE = re.compile(r"\b(ERROR|FATAL)\b|^(Caused by: |Exception in |Error|[\w.$]+(Exception|Error)\b)")


class Node:
    def __init__(self, folder: Path, settings: Mapping[str, str], *, frugal: bool) -> None:
        """A `frugal` node does without the optimising compiler, which takes half of a young broker's CPU time."""
        folder.mkdir(exist_ok=True)
        self.process: Tethered | None = None
        self.log = folder / "kafka.log"
        self.classes = ClassArchive(_COORDINATES, _OPTIONS, folder / "classes.list")
        self._data = Path(settings["log.dirs"])
        self._options = [_QUICK_COMPILER_ONLY] if frugal else []
        self._properties = folder / "server.properties"
        self._properties.write_text(as_properties(settings))

    def format(self, cluster_id: str) -> None:
        """Begin to format the storage, unless that has been done."""
        if (self._data / "meta.properties").exists():
            return
        arguments = ("format", "--cluster-id", cluster_id, "--config", self._properties)
        self._run("kafka.tools.StorageTool", arguments, [_QUICK_COMPILER_ONLY])

    def launch(self) -> None:
        self._run("kafka.Kafka", [self._properties], self._options)

    def end(self, grace: float = 0) -> None:
        process, self.process = self.process, None
        if process:
            process.end(grace)

    def _run(self, main_class: str, arguments: Sequence[str | Path], options: Sequence[str]) -> None:
        self.end()
        command = java_command(
            _COORDINATES, main_class, *arguments, options=[*_OPTIONS, *self.classes.options(), *options]
        )
        self.process = Tethered(command, self.log)


def cause(process: Tethered) -> str:
    """The lines of a run's log that are most likely to say what went wrong."""
    lines = [line for line in process.output().splitlines() if line and not line[0].isspace()]
    quoted = list(dict.fromkeys(line for line in lines if _CAUSE.search(line))) or lines
    return "".join(f"\n  {line[:400]}" for line in quoted[-5:]) + f"\nThe whole log is in {process.log}"
