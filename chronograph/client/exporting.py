"""Copies of a snapshot or a view, for other tools."""

from chronograph.history.scope import Scope


class Exporting:
    _scope: Scope
