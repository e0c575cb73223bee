"""A vertex as it is stored, turned into what the user gets."""

from typing import Any

import msgspec

from chronograph.model import values
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.wire.replies import Live


def is_typed(definition: Definition | None, behavior: str) -> bool:
    return definition is not None and definition.find(behavior).typed


def present(definition: Definition | None, live: Live) -> Any:
    """The behaviour's typed state if the code is at hand; otherwise a dict that has the tables as fields."""
    if definition is None or not is_typed(definition, live.behavior):
        state = values.decode(bytes(live.state))
        return state | values.decode(values.encode(live.tables)) if live.tables else state
    behavior = definition.find(live.behavior)
    try:
        return behavior.decode_state(bytes(live.state))
    except msgspec.ValidationError as error:
        if live.behavior in definition.migrations:  # It is from before one of them.
            return values.decode(bytes(live.state))
        raise InvalidValue(
            f"a stored state of {live.behavior!r} does not fit {behavior.state_type.__name__}: {error}; "
            f"to read it as a dict, connect without the code: cg.connect({definition.name!r}, url)"
        ) from None
