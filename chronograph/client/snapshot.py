"""What `g.snapshot` returns: a moment of the history that is also a view of the whole graph."""

from chronograph.client.view import View
from chronograph.history.moment import Moment
from chronograph.history.scope import Scope


class Snapshot(Moment, View):
    """The graph at one position in its logs. It never changes."""

    def __init__(self, moment: Moment) -> None:
        Moment.__init__(self, moment.cache, moment.database, moment.catalog, moment.position, moment.definition)
        View.__init__(self, Scope(moment))
