"""How a graph is doing: its shards, its workers and its dead letters."""

from typing import TYPE_CHECKING, Any

from chronograph.history.display import clipped
from chronograph.model.times import to_micros
from chronograph.wire.letters import DeadLetter

if TYPE_CHECKING:
    from chronograph.client.connection import Connection

_LETTERS_MAX = 100


class Health:
    def __init__(self, g: "Connection") -> None:
        self._g = g
        self._letters: tuple[int, int, list[dict[str, Any]]] = -1, 0, []
        """The end of their topic, the number of open ones there, and the latest."""

    def report(self, seconds: float) -> dict[str, Any]:
        """Rates are measured over `seconds`."""
        shards = self._g.status(seconds)
        stored = self._g.stored()
        place = stored.topics.dead_letters, 0
        end = stored.log.bounds([place], committed=True)[place].end
        if end != self._letters[0]:
            letters = self._g.dead_letters()
            self._letters = end, len(letters), [_letter(letter) for letter in reversed(letters[-_LETTERS_MAX:])]
        _, count, latest = self._letters
        return {"shards": shards, "letter_count": count, "letters": latest}


def _letter(letter: DeadLetter) -> dict[str, Any]:
    described = {name: getattr(letter, name) for name in ("id", "vertex", "version", "cause", "error", "traceback")}
    message = clipped((letter.value or b"").decode(errors="backslashreplace"), 2000)
    return described | {"recorded": to_micros(letter.recorded_at), "message": message}
