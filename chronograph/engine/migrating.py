"""Carries a shard's stored states to the shapes that its code has, before anything else runs there."""

from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING

import msgspec

from chronograph.model import values
from chronograph.model.definition import Definition
from chronograph.model.errors import DefinitionError, InvalidValue
from chronograph.wire.messages import WITHIN, Options, Row

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard
    from chronograph.engine.vertex import LiveVertex

_TURN_VERTICES = 512


class Migrations:
    def __init__(self, shard: "Shard") -> None:
        self._shard = shard
        store = shard.store
        require_known(store.definition, store.ledger.shapes)
        store.ledger.shapes = store.ledger.shapes | store.definition.shapes
        self._waiting = deque(store.outdated)

    @property
    def ready(self) -> bool:
        return bool(self._waiting)

    def run(self) -> int:
        if not self._waiting:
            return 0
        shard, store = self._shard, self._shard.store
        rows: list[Row] = []
        for address in islice(self._waiting, _TURN_VERTICES):
            cell = store.cells[address]
            cell.behavior = store.behavior(cell.behavior.name)
            body = values.encode({"from": store.outdated[address], "to": store.ledger.shapes[cell.behavior.name]})
            rows.append((address, body, shard.now(), WITHIN, 0, Options("migrate")))
        handled = shard.turn(rows, shard.rounds.open)
        for _ in range(handled):
            if (address := self._waiting.popleft()) in store.outdated:
                cell = store.cells[address]
                cell.behavior = cell.behavior.refusing(unmigrated(address))
        return max(1, handled)


def require_known(definition: Definition, shapes: Mapping[str, int]) -> None:
    """Refuse code that is older than the states. It may have dropped a kind altogether."""
    for kind, stored in shapes.items():
        if (kind in definition.behaviors or kind in definition.shapes) and definition.shapes.get(kind, 0) < stored:
            raise DefinitionError(
                f"the states of {kind!r} were migrated to version {stored}, which this code does not know; "
                "deploy the newer code, and keep the latest migration of each kind in it"
            )


def unmigrated(address: str) -> str:
    return f"the migration of {address} failed; mend it and start the workers again, or remove the vertex"


def migrate(v: "LiveVertex", body: bytes) -> None:
    """The step. It stands in for the behaviour."""
    cell, since = v._cell, values.decode(body)["from"]
    state = values.decode(cell.state or b"{}")
    for version, function in sorted(v._definition.migrations[cell.behavior.name].items()):
        if version > since:
            state = function(state)
            if not isinstance(state, dict):
                raise InvalidValue(f"the migration to version {version} must return the new state, as a dict")
    try:
        v.state = cell.behavior.decode_state(values.dump(state, "the migrated state"))
    except msgspec.ValidationError as error:
        raise InvalidValue(f"the migrated state does not fit {cell.behavior.name!r}: {error}") from None
