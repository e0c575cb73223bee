"""Checks the ready-made controllers' arguments."""

from math import isfinite

from chronograph.model.errors import DefinitionError


def require_from(least: float, controller: object, *names: str) -> None:
    """Each of these fields is a number of at least `least`, and a whole one if that is."""
    whole = type(least) is int
    for name in names:
        value = getattr(controller, name)
        if type(value) not in (int, type(least)) or not isfinite(value) or value < least:
            raise DefinitionError(
                f"{name} of {type(controller).__name__} must be a {'whole ' * whole}number from {least}, not {value!r}"
            )
