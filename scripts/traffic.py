"""The fault run's transfers."""

import random
import threading
import time
from collections import Counter
from typing import Self

import chronograph as cg
from chronograph.client.connection import Connection
from scripts.faults import ACCOUNTS, Failure
from tests.support.bank import Transfer

CHUNK = 200


class Traffic:
    """Sends at an even pace. After a failed flush it sends the chunk again, and the ids drop what had arrived."""

    def __init__(self, url: str, transfers: int, seed: int) -> None:
        self.expected: Counter[str] = Counter()
        self.sent = 0
        self._g: Connection = cg.connect("bank", url, timeout=10)
        self._transfers = transfers
        self._rng = random.Random(seed)
        self._pause = 0.2
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join(30)

    def spread_over(self, seconds: float) -> None:
        """Have the remaining transfers take so long."""
        self._pause = seconds * CHUNK / max(CHUNK, self._transfers - self.sent)

    def require_well(self) -> None:
        if not self._thread.is_alive() and self.sent < self._transfers:
            raise Failure("the traffic has ended with the error above")

    def finish(self, patience: float) -> None:
        """Send the rest at full speed."""
        self.spread_over(0)
        while self._thread.is_alive():
            before = self.sent
            self._thread.join(patience)
            if self._thread.is_alive() and self.sent == before:
                raise Failure(f"no transfer could be sent for {patience:g} s")
        self.require_well()

    def _run(self) -> None:
        draw = self._rng.randrange
        with self._g:
            while self.sent < self._transfers:
                due = time.monotonic() + self._pause
                count = min(CHUNK, self._transfers - self.sent)
                chunk = [(draw(ACCOUNTS), draw(ACCOUNTS), draw(1, 100)) for _ in range(count)]
                while not self._send(chunk):
                    if self._ended.wait(0.5):
                        return
                for source, target, amount in chunk:
                    self.expected[str(source)] -= amount
                    self.expected[str(target)] += amount
                self.sent += count
                if self._ended.wait(due - time.monotonic()):
                    return

    def _send(self, chunk: list[tuple[int, int, int]]) -> bool:
        try:
            for number, (source, target, amount) in enumerate(chunk, self.sent):
                self._g.send(f"account/{source}", Transfer(f"account/{target}", amount), id=str(number))
            self._g.flush()
        except (cg.LogError, cg.Timeout):
            return False
        return True
