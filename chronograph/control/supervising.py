"""`chronograph worker --scale`: runs as many workers as the scaling controller wants.

The controller goes wherever shard 0 goes, which each new worker may change, so it cannot be the workers' parent. It
only writes its wish to the log. The supervisor is no worker itself, and has nothing to lose in a rebalance.
"""

import logging
import time
from typing import NoReturn

from chronograph.control.local import LocalWorkers
from chronograph.log.protocol import Log
from chronograph.log.stored import WANTED_WORKERS, StoredGraph
from chronograph.model.errors import NotFound, Timeout

_LOOK_SECONDS = 0.25
_logger = logging.getLogger("chronograph")


def supervise(workers: LocalWorkers, log: Log, name: str, least: int, most: int) -> NoReturn:
    graph: StoredGraph | None = None
    wanted = least
    while True:
        workers.keep(min(most, max(least, wanted)))
        time.sleep(_LOOK_SECONDS)
        try:
            graph = graph or StoredGraph(log, name)
            wanted = graph.entries().get(WANTED_WORKERS, least)
        except NotFound:
            pass  # The first worker creates it.
        except Timeout as error:
            _logger.warning("Keeping the workers that run: %s", error)
