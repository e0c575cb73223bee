"""Where a programming model enters the steps. The engine cannot import one, so `Definition.hook` holds it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, cast

from chronograph.model.definition import Definition
from chronograph.wire.messages import Options
from chronograph.wire.steps import Change, MemoEvent

if TYPE_CHECKING:
    from chronograph.engine.vertex import LiveVertex


class Hook(Protocol):
    def __call__(self, v: "LiveVertex", function: Callable[[Any, Any], object], msg: Any) -> None:
        """Run a step, in place of the plain call of its function."""

    def shortcut(self, v: "LiveVertex") -> Change | None:
        """The whole record of a step, if it runs none of the graph's code and only sets memos and notifications."""

    def failed(self, v: "LiveVertex", options: Options) -> list[MemoEvent]:
        """What is to be remembered of a step that failed."""

    def watches(self, kind: str) -> bool:
        """Whether a link from a vertex of this kind may do more than link."""


def hook_of(definition: Definition) -> Hook | None:
    return cast("Hook | None", definition.hook)
