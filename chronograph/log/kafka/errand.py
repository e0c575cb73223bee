"""Calls into librdkafka that may ignore their time-out."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue

from confluent_kafka import KafkaError, KafkaException


class Errands:
    """Runs them on a thread that can be left behind. A pool's threads would hold up the end of the process."""

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], object], Future[object]] | None] = SimpleQueue()
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def run(self, call: Callable[[], object], timeout: float) -> None:
        """After a time-out the call may still be under way, and no other will run."""
        result: Future[object] = Future()
        self._calls.put((call, result))
        try:
            result.result(timeout)
        except TimeoutError:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from None

    def _run(self) -> None:
        while errand := self._calls.get():
            try:
                errand[1].set_result(errand[0]())
            except Exception as error:
                errand[1].set_exception(error)
            del errand  # It holds a client, which must not outlive its owner's hold on it.

    def close(self) -> None:
        self._calls.put(None)
