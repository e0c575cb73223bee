"""MapReduce and Pregel, as snapshots and views offer them."""

from chronograph.history.scope import Scope


class Computing:
    _scope: Scope
