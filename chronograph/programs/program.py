"""A translated class: its kinds, its methods, and where a call of each starts."""

import copy
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from chronograph.model.errors import DefinitionError
from chronograph.programs.emit import Resumable, with_body
from chronograph.programs.keys import key_text
from chronograph.programs.messages import Hop
from chronograph.programs.packing import Packer
from chronograph.programs.source import Source
from chronograph.programs.unpacking import Unpacker
from chronograph.wire.records import partition_of


class Program:
    def __init__(self, cls: type, kind: str) -> None:
        self.cls = cls
        self.kind = kind
        """That of its partial instances."""
        self.source = source = Source(cls)
        self.fields = source.fields
        if not self.fields:
            raise DefinitionError(f"{cls.__name__} has no state; declare a field with cg.Partitioned or cg.Partial")
        if len(set(map(id, self.fields.values()))) < len(self.fields):
            raise DefinitionError(f"two fields of {cls.__name__} are one object; declare each by itself")
        self.kinds = {name: f"{kind}_{name}" for name in self.fields if name in source.moving}
        """Those of its partitioned fields."""
        methods = source.methods.values()
        self.resumable = {each.name: Resumable(each, self.kinds) for each in methods if each.travels}
        local = {
            each.name: with_body(each, copy.deepcopy(each.tree.body))
            for each in methods
            if each.reach(each.tree) and not (each.travels or each.decorated)
        }
        self.on_graph = type(cls)(cls.__name__, (cls,), local)
        """The class of `self` in a step."""
        scopes = {id(each.function.__globals__): each.function.__globals__ for each in methods}
        module = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        self.classes: Mapping[str, Any] = ChainMap(source.members, *scopes.values(), module)
        """Where the classes of values are looked up."""
        self._instances: dict[int, list[str]] = {}
        self._bare: Any = object.__new__(cls)
        self._turns = count()

    def instances(self, partitions: int) -> list[str]:
        """For each shard, the first address that is placed on it."""
        if partitions not in self._instances:
            found: dict[int, str] = {}
            addresses = (f"{self.kind}/{number}" for number in count())
            while len(found) < partitions:
                address = next(addresses)
                found.setdefault(partition_of(address.encode(), partitions), address)
            self._instances[partitions] = [found[shard] for shard in range(partitions)]
        return self._instances[partitions]

    def name_of(self, function: Callable[..., Any]) -> str | None:
        """The name under which the class has this method."""
        name = getattr(function, "__name__", "")
        return name if name in self.source.methods and self.source.members[name] is function else None

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hop:
        packer = Packer(self.classes)
        what = f"an argument of {self.cls.__name__}.{name}"
        return Hop(
            name,
            [packer.named(what, each) for each in args],
            {keyword: packer.named(what, each) for keyword, each in kwargs.items()},
        )

    def result(self, reply: Any) -> Any:
        return Unpacker(self.classes).unpack(reply)

    def start(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any], partitions: int) -> str:
        """The first key, where the arguments tell it. Otherwise each partial instance in turn."""
        if (method := self.resumable.get(name)) and method.first_key:
            field, key = method.first_key
            with suppress(Exception):  # The step raises it again, if the method gets that far.
                return f"{self.kinds[field]}/{key_text(key(self._bare, *args, **kwargs))}"
        return self.instances(partitions)[next(self._turns) % partitions]
