"""Where a programming model enters the steps. The engine cannot import one, so the definition holds it."""

from collections.abc import Callable
from typing import Any, Protocol

Op = Callable[[Any, bytes], None]
"""`op(v, json)`: a built-in command of a model's own."""


class Hook(Protocol):
    """`v` is the engine's `LiveVertex`. That and the log's types lie above this layer, so they go unnamed."""

    def __call__(self, v: Any, function: Callable[[Any, Any], object], msg: Any) -> None:
        """Run a step, in place of the plain call of its function."""

    def shortcut(self, v: Any) -> Any:
        """A step's whole `Change`, if it runs none of the graph's code and only sets memos and notifications."""

    def failed(self, v: Any, options: Any) -> list[Any]:
        """The `MemoEvent`s that are to be remembered of a step that failed."""

    def watches(self, kind: str) -> bool:
        """Whether a link from a vertex of this kind may do more than link."""
