"""The folder that holds a local cluster's data."""

import base64
import json
import secrets
from pathlib import Path

from filelock import FileLock, Timeout

from chronograph.model.errors import ChronographError

_MARKER = "local-kafka.json"
_LOCK = "local-kafka.lock"


class Directory:
    """Exclusive use of a cluster's folder, from construction until `release`."""

    def __init__(self, path: Path, nodes: int) -> None:
        self._lock = FileLock(path / _LOCK, thread_local=False)
        try:
            path.mkdir(parents=True, exist_ok=True)
            names = {entry.name for entry in path.iterdir()}
            if _MARKER not in names and names - {_LOCK}:
                raise ChronographError(
                    f"{path} is not empty and holds no local Kafka. Choose a new or empty folder for the broker."
                )
            self._lock.acquire(blocking=False)
        except Timeout:
            raise ChronographError(f"Another broker is using {path}. Stop it, or choose another folder.") from None
        except OSError as error:
            raise ChronographError(
                f"Cannot keep the broker's data in {path}: {error.strerror}. Choose a folder that you can write to."
            ) from error
        try:
            self.cluster_id = _cluster_id(path / _MARKER, nodes)
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        self._lock.release()


def _cluster_id(marker: Path, nodes: int) -> str:
    if not marker.exists():
        # Kafka wants 16 bytes in base64; the first is fixed so that the text never starts with a dash, like an option.
        fresh = base64.urlsafe_b64encode(b"\x70" + secrets.token_bytes(15)).decode().rstrip("=")
        marker.write_text(json.dumps({"cluster_id": fresh, "nodes": nodes}))
    try:
        saved = json.loads(marker.read_text())
        cluster_id, saved_nodes = str(saved["cluster_id"]), saved["nodes"]
    except (ValueError, KeyError, TypeError) as error:
        raise ChronographError(f"{marker} is damaged. Restore it, or choose another folder.") from error
    if saved_nodes != nodes:
        raise ChronographError(
            f"{marker.parent} holds a cluster of {saved_nodes} node(s), not {nodes}. "
            "Start it with that many, or choose another folder."
        )
    return cluster_id
