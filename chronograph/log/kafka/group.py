"""The workers' consumer group, as seen from outside."""

import os
import secrets
import socket
from collections.abc import Mapping
from concurrent.futures import Future, wait
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from chronograph.log.kafka.asking import Asker, failed
from chronograph.log.kafka.clients import Clients
from chronograph.log.kafka.holding import hold

_NO_GROUP = {KafkaError.GROUP_ID_NOT_FOUND}


class Group:
    def __init__(self, clients: Clients, asker: Asker, graph: str) -> None:
        self.id = f"{graph}.workers"
        """Not the graph's bare name, which is its Faust app's group."""
        self.worker = f"{clients.client_id or f'{socket.gethostname()}:{os.getpid()}'}:{secrets.token_hex(2)}"
        """The client id to join with. A container that starts again has the same host name and process id."""
        self._clients = clients
        self._asker = asker
        self._admin: AdminClient | None = None

    def shards(self) -> dict[str, list[int]]:
        """Those of each member. None has any while they rebalance."""
        found = self._asker.call("describing the workers", self._request, _NO_GROUP)
        shards: dict[str, list[int]] = {}
        for member in found[self.id].members if found else ():
            assigned = member.assignment.topic_partitions if member.assignment else ()
            shards.setdefault(member.client_id, []).extend(partition.partition for partition in assigned)
        return shards

    def _request(self, _: AdminClient, seconds: float) -> Mapping[str, Future[Any]]:
        # librdkafka 2.16 aborts the process if this request times out and its coordinator then comes back. So the
        # request never times out: we stop waiting, and drop its client.
        admin = self._admin = self._clients.admin() if self._admin is None else self._admin
        futures: Mapping[str, Future[Any]] = admin.describe_consumer_groups([self.id], request_timeout=3600)
        if wait(futures.values(), seconds).not_done:
            hold(admin)
            self._admin = None
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        if futures[self.id].exception() and not failed(futures[self.id], _NO_GROUP):
            self._admin = None  # It would go on asking a broker that is no longer the coordinator.
        return futures
