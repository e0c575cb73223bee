"""What an accumulator is given."""

from collections.abc import Iterator, Mapping
from typing import Any, Final

import msgspec

TAKEN_BACK: Final = ""
"""In place of a contribution's JSON."""

_decode = msgspec.json.Decoder().decode


class Parts(Mapping[str, Any]):
    """Each sender's latest contribution. Making it costs the same for any number, and values are decoded when read."""

    __slots__ = ("_all", "_news", "_resting")

    def __init__(self, resting: dict[str, str], news: dict[str, str]) -> None:
        self._resting = resting
        self._news = news
        self._all: dict[str, str] | None = None

    @property
    def changed(self) -> dict[str, tuple[Any, Any]]:
        """The old and new contribution of each sender that this run is for. None stands for no contribution."""
        changed = {}
        for sender, new in self._news.items():
            if (old := self._resting.get(sender)) or new:
                changed[sender] = _decode(old or "null"), _decode(new or "null")
        return changed

    def _merged(self) -> dict[str, str]:
        if self._all is None:
            self._all = {**self._resting, **self._news}
            if TAKEN_BACK in self._news.values():
                self._all = {sender: value for sender, value in self._all.items() if value}
        return self._all

    def __getitem__(self, sender: str) -> Any:
        if text := self._news.get(sender, self._resting.get(sender)):
            return _decode(text)
        raise KeyError(sender)

    def __len__(self) -> int:
        return len(self._resting) + sum(bool(new) - (sender in self._resting) for sender, new in self._news.items())

    def __iter__(self) -> Iterator[str]:
        return iter(self._merged())

    def values(self) -> list[Any]:  # type: ignore[override]
        found: list[Any] = _decode(f"[{','.join(self._merged().values())}]")
        return found

    def items(self) -> list[tuple[str, Any]]:  # type: ignore[override]
        return list(zip(self._merged(), self.values(), strict=True))

    def __repr__(self) -> str:
        return f"<{len(self)} parts>"
