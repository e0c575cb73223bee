"""Runs an operation's own code, and collects what it asks of a shard."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from chronograph.engine.params import Params
from chronograph.model import control, values
from chronograph.model.addresses import as_text, check_address
from chronograph.model.errors import ChronographError, InvalidValue, NotFound
from chronograph.model.limits import BATCH_SECONDS_MAX, BATCH_SECONDS_MIN, CALL_BYTES_MAX, MIB, VALUE_BYTES_MAX
from chronograph.wire.commands import pack
from chronograph.wire.control import Amendment, Answer, Order, Settings
from chronograph.wire.messages import WITHIN

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard


def attempt(shard: "Shard", order: Order, call: Callable[[control.Operation], Any]) -> Answer:
    """Call one of the operation's methods, under the limits of a step."""
    stepper = shard.stepper
    if _is_fatal(shard, order, call.__name__):
        return Answer(error=f"the worker died each time it ran {order.name}; mend that code, and run it again")
    try:
        stepper.running = order
        if (kind := shard.store.definition.operations.get(order.name)) is None:
            raise NotFound(f"this worker's code has no operation {order.name!r}; register it with @graph.operation")
        result = values.dump(call(values.decoder(kind)(order.arguments.encode())), "the result")
        stepper.running = None
    except BaseException as error:
        stepper.running = None
        words = str(error) if isinstance(error, ChronographError) else _described(error)
        return Answer(error=words[-8192:].encode(errors="replace").decode())
    return Answer(result.decode())


def _is_fatal(shard: "Shard", order: Order, method: str) -> bool:
    """After a worker's death it is screened like a step, so that it cannot kill each owner of the shard in turn."""
    if shard.screen is None:
        return False
    (row,) = shard.screen(shard.index, [(order.name, method.encode(), 0, WITHIN, order.number, None)])
    return bool(shard.stepper.condemned and shard.stepper.condemned(row))


def _described(error: BaseException) -> str:
    frames = traceback.format_tb(error.__traceback__)[2:]
    return "".join([*traceback.format_exception_only(error), *frames]).strip()


def require_room(settings: Settings, amendment: Amendment, number: int) -> None:
    """The amendment travels whole, with the moves that the settings will not need."""
    if any(len(values.encode(each)) > VALUE_BYTES_MAX for each in (amendment, settings.amended(amendment, number))):
        raise InvalidValue(
            f"the parameters and the table of moved vertices would be over their limit of {VALUE_BYTES_MAX // MIB} "
            "MiB together; keep large values in a vertex"
        )


class LiveShard(control.Shard):
    def __init__(self, shard: "Shard", order: Order, partitions: int) -> None:
        self.amendment = Amendment()
        self.sends: list[tuple[str, str, str | None]] = []
        self.wants_checkpoint = False
        self._store = shard.store
        self._order = order
        self._partitions = partitions
        self._sent_bytes = 0

    def visit(self, operation: control.Operation) -> Any:
        result = operation.at_shard(self)
        if self.amendment != Amendment():
            require_room(self._store.settings, self.amendment, self._order.number)
        return result

    @property
    def index(self) -> int:
        return self._store.shard

    @property
    def partitions(self) -> int:
        return self._partitions

    @property
    def params(self) -> Mapping[str, Any]:
        return Params(self._store)

    def owns(self, address: str) -> bool:
        return self._store.place(check_address(address)) == self.index

    def state(self, address: str) -> Any:
        if (cell := self._store.cells.get(address)) is None:
            check_address(address)
        return None if cell is None or cell.state is None else cell.behavior.decode_state(cell.state)

    def addresses(self, kind: str | None = None) -> Iterator[str]:
        prefix = "" if kind is None else f"{kind}/"
        return (address for address, cell in self._store.cells.items() if cell.state and address.startswith(prefix))

    def send(self, target: str, msg: Any) -> None:
        key, (body, op) = check_address(target), pack(msg)
        self._sent_bytes += len(key) + len(body)
        if self._sent_bytes > CALL_BYTES_MAX:
            raise InvalidValue(
                f"an operation may send {CALL_BYTES_MAX // MIB} MiB from each shard; send the rest later"
            )
        self.sends.append((key.decode(), body.decode(), op))

    def set(self, name: str, value: Any) -> None:
        name = as_text(name, "a parameter's name")
        if name == control.BATCH_SECONDS and not (
            type(value) in (int, float) and BATCH_SECONDS_MIN <= value <= BATCH_SECONDS_MAX
        ):
            raise InvalidValue(f"{name} must be a number from {BATCH_SECONDS_MIN} to {BATCH_SECONDS_MAX}")
        self.amendment.params[name] = values.dump(value, f"the parameter {name!r}").decode()

    def checkpoint(self) -> None:
        self.wants_checkpoint = True

    def pause(self) -> None:
        self._at_cut("pause").paused = True

    def resume(self) -> None:
        self._at_cut("resume").paused = False

    def switch(self, kind: str, version: int) -> None:
        self._store.definition.version_of(kind, version)
        self._at_cut("switch").versions[kind] = version

    def move(self, address: str, shard: int) -> None:
        if type(shard) is not int or not 0 <= shard < self.partitions:
            raise InvalidValue(f"there is no shard {shard!r}; the graph has 0 to {self.partitions - 1}")
        self._at_cut("move").moved[check_address(address).decode()] = shard

    def spread(self) -> None:
        self._at_cut("spread").partitions = self.partitions

    def _at_cut(self, method: str) -> Amendment:
        if not self._order.blocking:
            raise InvalidValue(f"shard.{method} must happen everywhere at one cut; give the operation blocking = True")
        return self.amendment
