"""The vertex at which a method is, for one step: its state as Python values, and what translated code calls."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from chronograph.engine.tables import TableDraft
from chronograph.engine.vertex import LiveVertex
from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.programs.keys import key_text
from chronograph.programs.packing import ATOMS, Drain, Keeper, Loan, Packer, explained
from chronograph.programs.stored import Stored, stored_class
from chronograph.programs.unpacking import Unpacker
from chronograph.wire.records import partition_of
from chronograph.wire.steps import TableEvent

if TYPE_CHECKING:
    from chronograph.programs.program import Program

VALUE = "value"
"""What a partitioned field is called in the state of its vertices."""


class Leaving(NamedTuple):
    block: int
    to: Any
    """An address, or the arguments of a call."""
    variables: dict[str, Any]


class _Written(TableDraft):
    """A table's changes, ready made."""

    def __init__(self, events: list[TableEvent]) -> None:
        self._events = events

    def events(self) -> list[TableEvent]:
        return self._events


class Site:
    # Translated code cannot count on the built-in names, which the method may use for its own variables.
    iter, next, locals, leave = iter, next, locals, Leaving

    def __init__(self, v: LiveVertex, program: "Program", field: str | None, home: str | None) -> None:
        self.field = field
        """The partitioned field that is here, or None at a partial instance."""
        self.address = v._row[0]
        self.home = home if field else self.address
        """The call's partial instance, once it has needed one."""
        self.arrived: Unpacker | None = None
        self._v = v
        self._state = v.state
        """As the step found it."""
        self._program = program
        self._values: dict[str, Any] = {}
        self._deleted = False

    @staticmethod
    def arguments(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return args, kwargs

    @staticmethod
    def real(value: Any) -> Any:
        return value.whole() if isinstance(value, Stored) else value

    def elsewhere(self, prefix: str, key: Any) -> str | None:
        address = prefix + key_text(key)
        return None if address == self.address else address

    def instance(self) -> str:
        """That of this shard, which is reached without the broker."""
        if self.home is None:
            partitions = self._v._store.first_partitions
            self.home = self._program.instances(partitions)[partition_of(self.address.encode(), partitions)]
        return self.home

    def lazy(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        field, state = self._program.fields[name], self._v.state
        if field.table:
            value = stored_class(field)(field, self._table(name) or {}, self._program.classes)
        elif (slot := self._slot(name)) not in state:
            if (extras := self._v._cell.extras) and slot in (extras.tables or ()):
                raise self._redeclared(name)
            value = field.start()
        elif type(value := state[slot]) not in ATOMS:  # The state's own node stays as it is, to compare with.
            value = Unpacker(self._program.classes).read(values.encode(value))
        self._values[name] = value
        return value

    def whole(self, name: str) -> Any:
        return self.real(self.lazy(name))

    def assign(self, name: str, value: Any) -> None:
        field = self._program.fields[name]
        if field.table:
            value = stored_class(field)(field, self._table(name) or {}, self._program.classes, field.checked(value))
        self._values[name] = value

    @property
    def value(self) -> Any:
        return self.whole(self.field or "")

    @value.setter
    def value(self, value: Any) -> None:
        self.assign(self.field or "", value)

    @value.deleter
    def value(self) -> None:
        self.value, self._deleted = self._program.fields[self.field or ""].start(), True

    def _slot(self, name: str) -> str:
        if self.field is None:
            return name
        if name != self.field:
            raise InvalidValue(f"self.{name} was reached at {self.address}, which does not hold it")
        return VALUE

    def _table(self, name: str) -> dict[str, bytes] | None:
        extras, slot = self._v._cell.extras, self._slot(name)
        if slot in self._v.state:
            raise self._redeclared(name)
        return extras.table(slot) if extras else None

    def _redeclared(self, name: str) -> InvalidValue:
        return InvalidValue(f"self.{name} had another type when {self.address} was written; give the field a new name")

    def unpacker(self) -> Unpacker:
        self.arrived = Unpacker(self._program.classes, self._returned)
        return self.arrived

    def _returned(self, loan: Loan) -> Any:
        return self.whole(loan.field) if loan.field and loan.address == self.address else None

    def save(self, lenders: Sequence[str]) -> Keeper:
        """Write what the step changed, unless that would part a copy from its original.

        `lenders` are the vertices of which a caller that waits for this branch holds copies.
        """
        v, arrived = self._v, self.arrived
        if arrived and arrived.loans and (loan := arrived.changed_loan()):
            raise InvalidValue(
                f"a variable that refers into the state of {loan.address} was changed after the method had moved on, "
                "where it is a copy; change it before moving on, or reach the state anew"
            )
        keeper = Keeper(self._program.classes, arrived.loans if arrived else None)
        changed = False
        for name, value in self._values.items():
            try:
                changed |= self._save(name, value, keeper)
            except (InvalidValue, RecursionError) as error:
                raise explained(f"self.{name}", error) from None
        if changed and (self.address in lenders or (arrived and self.address in arrived.lenders)):
            raise InvalidValue(
                f"the state of {self.address} was changed while a variable refers into it from before a cut, and would "
                "not see that; give the variable a copy.deepcopy, or read it anew"
            )
        if self.field and not changed and v._cell.state is None:
            v._more().inert = True
        elif self._deleted and self._is_empty():
            v.remove()
        return keeper

    def unsave(self) -> None:
        effects = self._v._more()
        self._v.state, effects.tables, effects.inert, effects.removed = self._state, {}, False, False

    def _save(self, name: str, value: Any, keeper: Keeper) -> bool:
        slot, state = self._slot(name), self._v.state
        if isinstance(value, Stored):
            if events := value.changes(slot, keeper):
                created = [TableEvent("add", slot, None)] if self._table(name) is None else []
                self._v._more().tables[slot] = _Written(created + events)
            return bool(events)
        node = keeper.pack(value)
        data = values.encode(node)
        if data == values.encode(state[slot]) if slot in state else data == self._start(name):
            return False
        self._v.state = state | {slot: node if type(node) in ATOMS else values.decode(data)}
        return True

    def _start(self, name: str) -> bytes:
        return values.encode(Packer(self._program.classes).pack(self._program.fields[name].start()))

    def _is_empty(self) -> bool:
        name, state = self.field or "", self._v.state
        if isinstance(value := self._values[name], Stored):
            return not value
        return VALUE not in state or values.encode(state[VALUE]) == self._start(name)

    def packer(self, keeper: Keeper, drain: Drain) -> Packer:
        """For the variables that leave: it knows which objects belong to state, here or elsewhere."""
        loans = self.arrived.loans if self.arrived else {}
        if keeper.seen:
            loans = loans | dict.fromkeys(keeper.seen, Loan(self.address, None))
            for name, value in self._values.items():
                if id(whole := value._held if isinstance(value, Stored) else value) in keeper.seen:
                    loans[id(whole)] = Loan(self.address, name)
        return Packer(self._program.classes, loans, drain)
