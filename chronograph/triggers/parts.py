"""What an accumulator is given."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Final

import msgspec

TAKEN_BACK: Final = ""
"""In place of a contribution's JSON."""


class Parts(Mapping[str, Any]):
    """Each sender's latest contribution. Making it costs the same for any number, and values are decoded when read."""

    def __init__(self, resting: dict[str, str], news: dict[str, str]) -> None:
        self._resting = resting
        self._news = news

    @property
    def changed(self) -> dict[str, tuple[Any, Any]]:
        """The old and new contribution of each sender that this run is for. None stands for no contribution."""
        return {sender: (_read(self._resting.get(sender)), _read(new)) for sender, new in self._news.items()}

    @cached_property
    def _merged(self) -> dict[str, str]:
        merged = self._resting | self._news
        for sender, value in self._news.items():
            if value == TAKEN_BACK:
                del merged[sender]
        return merged

    def __getitem__(self, sender: str) -> Any:
        if text := self._news.get(sender, self._resting.get(sender)):
            return _read(text)
        raise KeyError(sender)

    def __len__(self) -> int:
        return len(self._resting) + sum(bool(new) - (sender in self._resting) for sender, new in self._news.items())

    def __iter__(self) -> Iterator[str]:
        return iter(self._merged)

    def values(self) -> list[Any]:  # type: ignore[override]
        found: list[Any] = msgspec.json.decode(f"[{','.join(self._merged.values())}]")
        return found

    def items(self) -> list[tuple[str, Any]]:  # type: ignore[override]
        return list(zip(self._merged, self.values(), strict=True))

    def __repr__(self) -> str:
        return f"<{len(self)} parts>"


def _read(text: str | None) -> Any:
    return msgspec.json.decode(text) if text else None
