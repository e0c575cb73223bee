"""A dict, set or list that rests in a table, and reads only the entries that a step asks for.

Whatever has no short way here loads the whole collection. From then on that real object is the only truth.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, get_args

from msgspec import Raw

from chronograph.model import values
from chronograph.model.addresses import check_text
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import SHALLOW_BYTES
from chronograph.programs.fields import Field
from chronograph.programs.keys import key_text, key_texts, read_key, read_keys
from chronograph.programs.packing import Keeper
from chronograph.programs.unpacking import Unpacker
from chronograph.wire.steps import TableEvent


class Stored:
    def __init__(
        self, field: Field[Any], resting: dict[str, bytes], classes: Mapping[str, Any], whole: Any = None
    ) -> None:
        self._field = field
        self._resting = resting
        self._unpacker = Unpacker(classes)
        self._loaded = whole is not None
        self._held: Any = whole if self._loaded else self._empty()
        """The entries that the step has read or added or, once loaded, the collection itself."""
        self._fetched: dict[Any, str] = {}
        """The keys in `_held` that are resting, and their texts."""
        self._removed: set[str] = set()

    def _empty(self) -> Any:
        return self._field.start()

    def _pairs(self) -> tuple[Collection[Any], Collection[Any]]:
        """The keys and the values that are held."""
        return self._held.keys(), self._held.values()

    def _hold(self, key: Any, data: bytes) -> None:
        self._held[key] = self._unpacker.read(data)

    def _collection(self, entries: dict[Any, Any]) -> Any:
        dict.update(whole := self._field.start(), entries)
        return whole

    def _fetch(self, key: Any) -> None:
        if not self._loaded and (text := key_text(key)) in self._resting and text not in self._removed:
            self._hold(key, self._resting[text])
            self._fetched[key] = text

    def _having(self, key: Any) -> Any:
        """A real collection that has the key if the whole one does."""
        if key not in self._held:
            self._fetch(key)
        return self._held

    def _losing(self, key: Any) -> Any:
        held = self._having(key)
        self._lose(key)
        return held

    def _lose(self, key: Any) -> None:
        if key in self._fetched:
            self._removed.add(self._fetched.pop(key))

    def __len__(self) -> int:
        if self._loaded:
            return len(self._held)
        return len(self._resting) - len(self._removed) - len(self._fetched) + len(self._held)

    def __contains__(self, key: Any) -> bool:
        return key in self._having(key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.whole(), name)

    def whole(self) -> Any:
        if not self._loaded:
            resting = self._resting
            if self._removed:
                resting = {text: data for text, data in resting.items() if text not in self._removed}
            found = self._unpacker.each(values.decode(b"[%b]" % b",".join(resting.values())))
            entries = dict(zip(self._typed(read_keys(resting)), found, strict=True))
            entries.update(zip(*self._pairs(), strict=True))
            self._held, self._loaded, self._fetched = self._collection(entries), True, {}
        return self._held

    def _typed(self, keys: list[Any]) -> list[Any]:
        """1, 1.0 and True have one text, so the declaration says which is meant."""
        declared = get_args(self._field.type)[:1]
        return (
            list(map(declared[0], keys)) if declared in ((float,), (bool,)) and self._field.table is not list else keys
        )

    def changes(self, table: str, keeper: Keeper) -> list[TableEvent]:
        keys, held = self._pairs()
        if not keys and not self._removed and not self._loaded:
            return []
        resting, removed, texts = self._resting, self._removed, key_texts(keys)
        if self._loaded:
            keeper.claim(self._held)
            removed = _out_of_place(list(resting), texts)
        events = [TableEvent("remove", table, text) for text in sorted(removed)]
        for key, text, data in zip(keys, texts, map(values.encode, keeper.each(held)), strict=True):
            old = None if text in removed else resting.get(text)
            if data != old:
                if old is None:
                    self._check_key(key, text)
                if len(data) > SHALLOW_BYTES:
                    values.check_json(data, f"at the key {text[:80]}")
                events.append(TableEvent("add" if old is None else "replace", table, text, Raw(data)))
        return events

    def _check_key(self, key: Any, text: str) -> None:
        check_text(text, "has a key, and")
        (back,) = self._typed([read_key(text)])
        if back is not key and repr(back) != repr(key):
            raise InvalidValue(f"has the key {key!r}, which would read back as {back!r}; use that, or declare its type")


def _out_of_place(old: list[str], new: list[str]) -> set[str]:
    """The entries to remove, so that adding those that are missing gives the new order."""
    if new[: len(old)] == old:
        return set()
    remaining, staying = iter(old), set()
    for text in new:
        if text not in remaining:
            break
        staying.add(text)
    return set(old) - staying


class StoredDict(Stored):
    def __getitem__(self, key: Any) -> Any:
        if key not in self._held:
            self._fetch(key)
        return self._held[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if key not in self._held:
            self._fetch(key)
        self._held[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._losing(key)[key]

    def get(self, key: Any, default: Any = None, /) -> Any:
        return self._having(key).get(key, default)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        return self._having(key).setdefault(key, default)

    def pop(self, key: Any, /, *default: Any) -> Any:
        return self._losing(key).pop(key, *default)

    def update(self, /, *args: Any, **kwargs: Any) -> None:
        other = (Counter if self._field.table is Counter else dict)(*args, **kwargs)
        for key in other:
            if key not in self._held:
                self._fetch(key)
        self._held.update(other)


class StoredSet(Stored):
    def _pairs(self) -> tuple[Collection[Any], Collection[Any]]:
        """A set has no order to keep, so the table's stays."""
        members = {key_text(key): key for key in self._held}
        order = [text for text in self._resting if text in members] if self._loaded else []
        order += sorted(members.keys() - order)
        return [members[text] for text in order], [True] * len(order)

    def _hold(self, key: Any, data: bytes) -> None:
        self._held.add(key)

    def _collection(self, entries: dict[Any, Any]) -> Any:
        return set(entries)

    def add(self, key: Any, /) -> None:
        self._having(key).add(key)

    def discard(self, key: Any, /) -> None:
        self._losing(key).discard(key)

    def remove(self, key: Any, /) -> None:
        self._losing(key).remove(key)

    @cached_property
    def _unpopped(self) -> Iterator[str]:
        return (text for text in reversed(self._resting) if text not in self._removed)

    def pop(self) -> Any:
        if not self._loaded and not self._held and (text := next(self._unpopped, None)) is not None:
            self._fetch(*self._typed([read_key(text)]))
        self._lose(key := self._held.pop())
        return key

    def update(self, *others: Iterable[Any]) -> None:
        for key in set().union(*others):
            self.add(key)


class StoredList(Stored):
    """Its keys are its indices."""

    def _empty(self) -> Any:
        return {}

    def _pairs(self) -> tuple[Collection[Any], Collection[Any]]:
        return (range(len(self._held)), self._held) if self._loaded else super()._pairs()

    def _collection(self, entries: dict[Any, Any]) -> Any:
        return list(entries.values())

    def _place(self, index: Any) -> tuple[Any, Any]:
        if self._loaded or type(index) is not int or not -(size := len(self)) <= index < size:
            return self.whole(), index
        return self._having(index % size), index % size

    def __contains__(self, value: Any) -> bool:
        return value in self.whole()

    def __getitem__(self, index: Any) -> Any:
        held, index = self._place(index)
        return held[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        held, index = self._place(index)
        held[index] = value

    def __delitem__(self, index: Any) -> None:
        del self.whole()[index]

    def append(self, value: Any, /) -> None:
        if self._loaded:
            self._held.append(value)
        else:
            self._held[len(self)] = value

    def extend(self, items: Iterable[Any], /) -> None:
        for value in list(items):
            self.append(value)

    def pop(self, index: Any = -1, /) -> Any:
        if self._loaded or index != -1 or not self:
            return self.whole().pop(index)
        return self._losing(last := len(self) - 1).pop(last)


def stored_class(field: Field[Any]) -> type[Stored]:
    return StoredList if field.table is list else StoredSet if field.table is set else StoredDict
