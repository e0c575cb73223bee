"""Makes admin requests, and repeats them until an unsettled cluster answers or the time is up."""

import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from chronograph.log.kafka.clients import Clients
from chronograph.log.kafka.holding import hold
from chronograph.log.patience import patience
from chronograph.model.errors import Unreachable

K = TypeVar("K")

_TRY_SECONDS = 5.0
_REPLACE_SECONDS = 2.0
_SETTLING_SECONDS = 5.0
"""How long a topic that should exist may be unknown to the broker asked."""
UNKNOWN = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION, KafkaError._UNKNOWN_TOPIC}


class Asker:
    def __init__(self, clients: Clients, timeout: float) -> None:
        self._clients = clients
        self._timeout = timeout
        self._admin = clients.admin()
        self._welcomed = False

    @property
    def timeout(self) -> float:
        return patience(self._timeout)

    def call(
        self,
        doing: str,
        request: Callable[[AdminClient, float], Mapping[K, Future[Any]]],
        tolerated: Collection[int] = (),
        leaders_of: Collection[str] = (),
    ) -> dict[K, Any]:
        """Make a request, again while the cluster is unsettled. Parts with a tolerated error are left out.

        librdkafka would ask a topic's old leaders for minutes, so those in `leaders_of` are looked up for each retry.
        It clings to a dead controller too, so a client that keeps failing is replaced.
        """
        start, timeout = time.monotonic(), self.timeout
        stale: Collection[str] = ()
        replace_at = start + _REPLACE_SECONDS
        while True:
            seconds = max(0.05, min(_TRY_SECONDS, start + timeout - time.monotonic()))
            admin = self._admin  # Another thread may replace it, and its futures end only while it lives.
            try:
                for topic in stale:
                    admin.list_topics(topic, seconds)
                stale = leaders_of
                futures = request(admin, seconds)
                self._await_welcome(futures.values())
                return {key: future.result() for key, future in futures.items() if not failed(future, tolerated)}
            except KafkaException as failure:
                hold(admin)
                admin.poll(0)  # Lets librdkafka say why.
                if not self._welcomed:
                    self._clients.require_welcome()
                error = self._clients.error(failure.args[0], doing)
                unknown = failure.args[0].code() in UNKNOWN
                limit = timeout if isinstance(error, Unreachable) else unknown * _SETTLING_SECONDS
                if isinstance(error, Unreachable) and time.monotonic() > replace_at and self._admin is admin:
                    self._admin, replace_at = self._clients.admin(), time.monotonic() + _REPLACE_SECONDS
                if time.monotonic() + 0.05 > start + min(limit, timeout):
                    raise error from None
                time.sleep(0.05)
            except BaseException:
                hold(admin)
                raise

    def _await_welcome(self, futures: Collection[Future[Any]]) -> None:
        """librdkafka would try a wrong password until the time is up. Once it has been right, waiting may help."""
        while not self._welcomed and wait(futures, 0.05).not_done:
            self._admin.poll(0)
            self._clients.require_welcome()
        self._welcomed = self._welcomed or any(
            future.exception() is None or failed(future, UNKNOWN) for future in futures
        )


def failed(future: Future[Any], tolerated: Collection[int]) -> bool:
    error = future.exception()
    return isinstance(error, KafkaException) and error.args[0].code() in tolerated
