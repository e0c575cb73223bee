"""`g.branch` and `g.replay`: new graphs from this one's past."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from chronograph.client.past import Past
from chronograph.client.session import Session
from chronograph.history.lineage import Lineage, lineage_of
from chronograph.log import urls
from chronograph.log.stored import KINDS, StoredGraph
from chronograph.model.command import Command
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue, NeedsCode
from chronograph.model.times import Time

if TYPE_CHECKING:
    from chronograph.client.connection import Connection
    from chronograph.client.snapshot import Snapshot
    from chronograph.gateway.effects import SideEffects
    from chronograph.history.cut import Position
    from chronograph.replaying.making import Plan


class Branching(Past):
    def lineage(self) -> Lineage | None:
        """Where this graph came from, if it is a branch or a replay, and what the replay did."""
        return lineage_of(self._open().graph)

    def branch(
        self,
        name: str,
        at: "Snapshot | Time" = None,
        *,
        url: urls.Url = None,
        effects: bool = False,
        run: bool = True,
        kafka: Mapping[str, Any] | None = None,
    ) -> "Connection":
        """Start a new graph from a snapshot, with its timers and messages in flight, and connect to it.

        `at` may also be a saved snapshot's name or a moment of recording, and is now by default. The graph lives in
        this one's log, or at `url`. I/O, `emit`, sources and ingress stay off there unless `effects`. The connection
        runs the behaviours, on Kafka too, unless `run` is False.
        """
        from chronograph.replaying import making  # The engine, DuckDB and Arrow are slow to import.

        position = self._position(self.snapshot() if at is None else at, "at")
        code = self._definition
        return self._make(lambda plan: making.branch(plan, position), name, code, url, effects, run, kafka, None)

    def replay(
        self,
        name: str,
        since: "Snapshot | Time" = None,
        graph: Definition | None = None,
        edit: Callable[[Command], Any] | None = None,
        *,
        changed: Collection[str] | None = None,
        url: urls.Url = None,
        effects: bool = False,
        run: bool = True,
        kafka: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> "Connection":
        """Run history again in a new graph, from a snapshot or by default from its start, and connect to that.

        `edit(command)` returns the commands to run in a recorded one's place, and only the vertices that a change
        reaches run again. With new code as `graph` all do, unless `changed` names the kinds whose code differs. Calls
        get their recorded results. The other arguments are as in `branch`.
        """
        from chronograph.replaying import making  # The engine, DuckDB and Arrow are slow to import.

        if graph is not None and not isinstance(graph, Definition):
            raise InvalidValue(f"graph= takes the cg.Graph with the new code, not {graph!r:.80}")
        if edit is not None and not callable(edit):
            raise InvalidValue(f"edit= takes a function of one command, not {edit!r:.80}")
        code = graph or self._definition
        if code is None and (changed or (edit is not None and KINDS in self._open().graph.entries())):
            raise NeedsCode(f"running steps of {self.name!r} again takes its code; connect with it, or pass graph=")
        kinds = _kinds(changed, code) if changed is not None and code else None if graph else frozenset[str]()
        position = None if since is None else self._position(since, "since")
        return self._make(
            lambda plan: making.replay(plan, position, kinds, edit), name, code, url, effects, run, kafka, timeout
        )

    def _position(self, snapshot: "Snapshot | Time", argument: str) -> "Position":
        from chronograph.history.moment import Moment

        if not isinstance(snapshot, Moment):
            snapshot = self.snapshot(snapshot) if isinstance(snapshot, str) else self.snapshot(at=snapshot)
        if snapshot.cache.graph.uuid != self._open().graph.uuid:
            raise InvalidValue(f"{argument}= takes a snapshot of {self.name!r}, and {snapshot!r} is of another graph")
        return snapshot.position

    def _make(
        self,
        build: "Callable[[Plan], None]",
        name: str,
        code: Definition | None,
        url: urls.Url,
        effects: bool,
        run: bool,
        kafka: Mapping[str, Any] | None,
        timeout: float | None,
    ) -> "Connection":
        from chronograph.replaying.copying import require_free
        from chronograph.replaying.making import Plan

        url = urls.resolve(url or self.url, name)
        if kafka is None and url == self.url:  # Credentials for one cluster are not for another.
            kafka = self._kafka
        # Without code, a connection neither creates a graph nor touches one that has the name.
        made = self._another(name, url, kafka, self._log.timeout if timeout is None else timeout)
        try:
            require_free(made._log, name)
            code, now = code and code.under(name), self.snapshot()
            build(Plan(name, made._log, code, made._side_effects if effects else None, now, self._open().letters.all()))
            made._definition, made._run = code, run
            made._session = Session(StoredGraph(made._log, name), code, made._start_runner if run else None, False)
        except BaseException:
            made.close()
            raise
        return made

    def _another(self, name: str, url: urls.Url, kafka: Mapping[str, Any] | None, timeout: float) -> "Connection":
        from chronograph.client.connection import Connection

        return Connection(name, url, kafka=kafka, timeout=timeout)

    def _side_effects(
        self, code: Definition, uuid: str, cursors: Mapping[str, Any], wake: Callable[[], None]
    ) -> "SideEffects":
        from chronograph.gateway.effects import SideEffects  # asyncio is slow to import.

        return SideEffects(code, uuid, cursors, wake)


def _kinds(changed: Collection[str], code: Definition) -> frozenset[str]:
    known = code.schemas()
    kinds = frozenset([changed] if isinstance(changed, str) else changed)
    if unknown := kinds - known.keys():
        raise InvalidValue(
            f"changed= names {min(map(repr, unknown))}, which this code lacks; it has {', '.join(known)}"
        )
    return kinds
