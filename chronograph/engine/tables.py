"""`v.table(name)`: a large collection whose cost follows the entries that a step touches."""

from collections import OrderedDict
from collections.abc import Iterator, MutableMapping
from typing import Any

from msgspec import Raw

from chronograph.engine.store import Extras
from chronograph.model import values
from chronograph.model.addresses import as_text
from chronograph.wire.steps import TableEvent

_DELETED = object()


class TableDraft(MutableMapping[str, Any]):
    """The resting entries under this step's own. A value that was read is kept, since the step may change it."""

    def __init__(self, name: str, extras: Extras | None, read: values.Decode) -> None:
        resting = extras.table(name) if extras else None
        self.read = read
        self._name = name
        self._exists = resting is not None
        self._resting = resting or {}
        self._touched: dict[str, Any] = {}
        self._added: OrderedDict[str, None] = OrderedDict()
        self._size = len(self._resting)
        # So that taking out the first entry, again and again, does not walk past all those taken before.
        self._walked: list[str] = []
        self._unwalked = extras.keys_of(name) if extras else iter(())
        self._gone = 0

    def _check(self, key: object) -> str:
        return as_text(key, f"a key of the table {self._name!r}")

    def __contains__(self, key: object) -> bool:
        if type(key) is not str:
            key = self._check(key)
        return self._touched[key] is not _DELETED if key in self._touched else key in self._resting

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        if key not in self._touched:
            self._touched[self._check(key)] = self.read(self._resting[key])
        return self._touched[key]

    def __setitem__(self, key: str, value: Any) -> None:
        key = self._check(key)
        if key not in self:
            self._size += 1
            if key in self._resting:
                self._gone = 0
            else:
                self._added[key] = None
        self._touched[key] = value

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._size -= 1
        self._touched[self._check(key)] = _DELETED
        self._added.pop(key, None)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def clear(self) -> None:
        self._touched = dict.fromkeys(self._resting, _DELETED)
        self._added.clear()
        self._size = 0

    def __iter__(self) -> Iterator[str]:
        for index in range(self._gone, len(self._resting)):
            if index == len(self._walked):
                self._walked.append(next(self._unwalked))
            if self._touched.get(self._walked[index]) is not _DELETED:
                yield self._walked[index]
            elif index == self._gone:
                self._gone += 1
        yield from self._added

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<table {self._name!r} of {self._size} entries>"

    def events(self) -> list[TableEvent]:
        """What the step changed. Raises if a value would not read back the same."""
        events = []
        for key, value in self._touched.items():
            old = self._resting.get(key)
            if value is not _DELETED:
                new = values.dump_exact(value, self.read, f"the entry {key[:80]!r} of the table {self._name!r}")
                if new != old:
                    events.append(TableEvent("add" if old is None else "replace", self._name, key, Raw(new)))
            elif old is not None:
                events.append(TableEvent("remove", self._name, key))
        return events if self._exists or not events else [TableEvent("add", self._name, None), *events]
