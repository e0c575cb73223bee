"""Ports on the loopback interface."""

import random
import socket
from collections.abc import Collection

from chronograph.model.errors import ChronographError

HOST = "127.0.0.1"
# Below the ports that systems give to outgoing connections, one of which could take ours while a node is down.
_CANDIDATES = range(15_000, 32_000)


def require_free(port: int) -> None:
    if not 0 < port < 65_536:
        raise ChronographError(f"{port} is not a port. Choose one from 1 to 65535.")
    if error := _bind_error(port):
        raise ChronographError(
            f"Cannot listen on {HOST}:{port}: {error.strerror}. Stop what is using that port, or choose another."
        )


def free_ports(count: int, besides: Collection[int] = ()) -> list[int]:
    found = []
    # Not the global generator: processes that seed it alike would pick the same ports.
    for port in random.Random().sample(_CANDIDATES, 500):
        if port not in besides and not _bind_error(port):
            found.append(port)
            if len(found) == count:
                return found
    raise ChronographError(f"Found no free port on {HOST}. Check that the loopback interface is up.")


def _bind_error(port: int) -> OSError | None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        return error
    return None
