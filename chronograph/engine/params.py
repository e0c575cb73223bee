"""`v.params`."""

from collections.abc import Iterator, Mapping
from typing import Any

from chronograph.engine.store import Store
from chronograph.model import values


class Params(Mapping[str, Any]):
    """What operations have set, over the definition's defaults. Each look-up gives a copy."""

    def __init__(self, store: Store) -> None:
        self._set = store.settings.params
        self._defaults = store.definition.params

    def __getitem__(self, name: str) -> Any:
        if name in self._set:
            return values.decode(self._set[name][1].encode())
        if name in self._defaults:
            return values.decode(self._defaults[name])
        raise KeyError(f"there is no parameter {name!r}; set it with g.set, or give Graph(params=) a default")

    def __iter__(self) -> Iterator[str]:
        return iter({**self._defaults, **self._set})

    def __len__(self) -> int:
        return len({*self._defaults, *self._set})
