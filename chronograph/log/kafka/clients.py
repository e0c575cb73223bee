"""Makes librdkafka clients with the settings that the promises rest on, and translates their errors."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from chronograph.log.kafka.repeats import Repeats
from chronograph.model.errors import Denied, LogError, Unreachable

_ENVIRONMENT_PREFIX = "CHRONOGRAPH_KAFKA_"
_logger = logging.getLogger("chronograph.kafka")
_logger.addHandler(logging.NullHandler())
_logger.addFilter(Repeats())

_SECRET = re.compile(r"passw|secret|passphrase|key\.pem|jaas|oauthbearer\.config")

_TUNING = {
    "socket.nagle.disable": True,
    "socket.keepalive.enable": True,
    "retry.backoff.ms": 2,
    "retry.backoff.max.ms": 500,
    "reconnect.backoff.ms": 20,
    "reconnect.backoff.max.ms": 1000,
    "enable.metrics.push": False,
    "log_level": 3,
}
_PRODUCER_TUNING = {"compression.type": "lz4", "linger.ms": 2, "batch.size": 1_000_000}
_CONSUMER_TUNING = {
    "fetch.queue.backoff.ms": 2,
    "fetch.error.backoff.ms": 50,
    "fetch.wait.max.ms": 200,
    "session.timeout.ms": 6000,
}

_PRODUCER = {
    "enable.idempotence": True,
    "acks": "all",
    "partitioner": "murmur2_random",
    "message.max.bytes": 4 * 1024 * 1024 - 1024,
}
_CONSUMER = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "check.crcs": True,
    "group.protocol": "classic",
}

_NO_ANSWER = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._DESTROY,
    KafkaError._DESTROY_BROKER,  # A bootstrap connection is dropped once the brokers are known.
    KafkaError._MSG_TIMED_OUT,
    KafkaError._NOENT,  # No partition that was asked about has a leader.
    KafkaError._OUTDATED,
    KafkaError._PARTIAL,
    KafkaError._RESOLVE,
    KafkaError._RETRY,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._UNKNOWN_BROKER,
    KafkaError._UNSUPPORTED_FEATURE,  # Said too of a broker that has not yet told what it supports.
    KafkaError._WAIT_CACHE,
    KafkaError._WAIT_COORD,
    KafkaError.BROKER_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.KAFKA_STORAGE_ERROR,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NETWORK_EXCEPTION,
    KafkaError.NOT_CONTROLLER,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_ENOUGH_REPLICAS,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.REPLICA_NOT_AVAILABLE,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.UNKNOWN_LEADER_EPOCH,
}
DENIED = {
    KafkaError._AUTHENTICATION,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


def user_settings(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """`CHRONOGRAPH_KAFKA_SASL_USERNAME` is `sasl.username`, and so on. Settings in code win."""
    from_environment = {
        name.removeprefix(_ENVIRONMENT_PREFIX).lower().replace("_", "."): value
        for name, value in os.environ.items()
        if name.startswith(_ENVIRONMENT_PREFIX)
    }
    return from_environment | dict(given or {})


class Clients:
    """Users' settings override our tuning, and never what correctness needs."""

    def __init__(self, servers: str, settings: Mapping[str, Any] | None) -> None:
        self.address = f"kafka://{servers}"
        self._settings = user_settings(settings)
        self.client_id: str | None = self._settings.get("client.id")
        self._fixed = {
            "bootstrap.servers": servers,
            "allow.auto.create.topics": False,
            "logger": _logger,
            "error_cb": self._note,
        }
        self._trouble = ""
        self._rejection = ""

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._trouble = self._discreet(error.str())
        # A connection that breaks half-way through logging in has the same codes, and says nothing about the settings.
        if error.code() == KafkaError._AUTHENTICATION and "Local:" not in error.str():
            self._rejection = (
                f"the login failed ({self._trouble}); check sasl.mechanism, sasl.username and sasl.password"
            )
        elif error.code() == KafkaError._SSL and "certificate" in error.str():
            self._rejection = (
                f"a certificate was not trusted ({self._trouble}); check ssl.ca.location, that the broker's "
                "certificate names this host and, if the broker wants one, ssl.certificate.location"
            )

    def require_welcome(self) -> None:
        """Raise if a broker has turned these settings down. A client must be polled for that to be known."""
        if self._rejection:
            raise LogError(f"cannot connect to {self.address}: {self._rejection}")

    def _discreet(self, text: str) -> str:
        """librdkafka quotes the values that it does not like."""
        for name, value in self._settings.items():
            if _SECRET.search(name) and value:
                text = re.sub(rf"(?<!\w){re.escape(str(value))}(?!\w)", "[hidden]", text)
        return text

    def _make(self, client: Any, tuning: Mapping[str, Any], fixed: Mapping[str, Any]) -> Any:
        try:
            return client({**_TUNING, **tuning, **self._settings, **self._fixed, **fixed})
        except KafkaException as error:
            raise LogError(f"the Kafka settings are not valid: {self._discreet(error.args[0].str())}") from None

    def admin(self) -> AdminClient:
        admin: AdminClient = self._make(AdminClient, {}, {})
        return admin

    def producer(self, fixed: Mapping[str, Any], tuning: Mapping[str, Any] | None = None) -> Producer:
        producer: Producer = self._make(Producer, {**_PRODUCER_TUNING, **(tuning or {})}, {**_PRODUCER, **fixed})
        return producer

    def consumer(self, fixed: Mapping[str, Any], tuning: Mapping[str, Any] | None = None) -> Consumer:
        consumer: Consumer = self._make(Consumer, {**_CONSUMER_TUNING, **(tuning or {})}, {**_CONSUMER, **fixed})
        return consumer

    def error(self, error: KafkaError, doing: str) -> LogError:
        if error.code() in _NO_ANSWER:
            cause = f"{error.str()}; last seen: {self._trouble}" if self._trouble else error.str()
            return Unreachable(
                f"no answer from {self.address} while {doing} ({cause}); check the address, and that the brokers are up"
            )
        return (Denied if error.code() in DENIED else LogError)(f"{self.address} refused {doing}: {error.str()}")

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self.error(error.args[0], what) from None
