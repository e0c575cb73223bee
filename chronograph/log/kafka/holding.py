"""Keeps the garbage collector away from an admin client that may have requests under way.

Their answers run Python on the client's own thread. If that sets off a collection which ends the client, librdkafka
aborts the process. And a client that has failed is often left in a cycle, through the error's traceback.
"""

import sys
import threading
import time
from contextlib import suppress

from confluent_kafka.admin import AdminClient

_LOOK_SECONDS = 0.5

_held: dict[int, AdminClient] = {}
_lock = threading.Lock()


def hold(admin: AdminClient) -> None:
    """Have the client end on a thread of ours, once nothing else refers to it."""
    with _lock, suppress(RuntimeError):  # As the interpreter ends, it may refuse to start a thread.
        if id(admin) not in _held:
            _held[id(admin)] = admin
            threading.Thread(target=_release, args=[id(admin)], name="chronograph-hold", daemon=True).start()


def _release(key: int) -> None:
    while sys.getrefcount(_held[key]) > 2:  # The table's, and the argument.
        time.sleep(_LOOK_SECONDS)
    del _held[key]
