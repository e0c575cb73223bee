"""Avro as confluent-kafka's serializer writes it, with the registry in tests/support."""

import json
import logging
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

import chronograph as cg
from chronograph.gateway import registry as fetching
from chronograph.gateway.registry import Registry
from chronograph.runtime.tenure import Tenure
from tests.support.foreign import create_topic, produce
from tests.support.workers import eventually, settle_gives_up


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": type} for key, type in fields.items()]}


MONEY = record("shop.Money", amount={"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2})
LINE = record("shop.Line", price="shop.Money")
ORDER = record(
    "shop.Order",
    lines={"type": "array", "items": "shop.Line"},
    at={"type": "long", "logicalType": "timestamp-micros"},
    due=["null", "string", {"type": "int", "connect.name": "io.debezium.time.Date"}],
    note=["null", "string"],
)
AT = datetime(2024, 5, 1, 12, 0, 0, 5, UTC)


@pytest.fixture
def serialize(registry):
    with SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": "reader:s3/cr@t"}) as client:

        def serialize(value, schema, *references):
            text = json.dumps({"type": schema} if isinstance(schema, str) else schema)
            named = [SchemaReference(name, f"types/{name}", 1) for name in references]
            serializer = AvroSerializer(client, Schema(text, "AVRO", named))
            return serializer(value, SerializationContext(f"t{len(registry.entries)}", MessageField.VALUE))

        yield serialize


def test_keys_values_and_references(graph, registry, serialize, connect):
    registry.add("types/shop.Money", MONEY)
    registry.add(
        "types/shop.Line", LINE, references=[{"name": "shop.Money", "subject": "types/shop.Money", "version": 1}]
    )
    order = {"lines": [{"price": {"amount": Decimal("-12345678901234567.89")}}], "at": AT, "due": 3, "note": None}
    key, value = serialize({"id": 7}, record("Key", id="long")), serialize(order, ORDER, "shop.Line")
    g = connect(graph)
    create_topic(g, f"{graph.name}-in")
    produce(g, key, value, kind="node")
    produce(g, key, value, f"{graph.name}-in")
    produce(g, serialize("node/text", "string"), serialize(b"raw", "bytes"))
    produce(g, b"node/text", serialize({"price": {"amount": Decimal("1.50")}}, ["null", "shop.Line"], "shop.Line"))
    g.settle()
    assert graph.seen == [({"id": 7}, order | {"due": date(1970, 1, 4)})]
    as_json = {"lines": [{"price": {"amount": "-12345678901234567.89"}}], "at": "2024-05-01T12:00:00.000005Z"}
    assert g.get(["node/7", "node/in"]) == [{"got": [as_json | {"due": "1970-01-04", "note": None}]}] * 2
    assert g.get("node/text") == {"got": ["cmF3", {"price": {"amount": "1.50"}}]}
    assert registry.requests.count(f"/schemas/ids/{value[4]}") == 1


@pytest.mark.parametrize("way", ["commands", "ingress"])
def test_records_wait_out_an_outage_in_order(way, graph, registry, serialize, connect, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(fetching, "_PAUSE_SECONDS", (0.05, 0.05))
    turns, turn = [], Tenure.turn
    monkeypatch.setattr(Tenure, "turn", lambda self: (turns.append(1), turn(self)))
    g, value = connect(graph), serialize("avro", "string")
    topic = f"{graph.name}-in" if way == "ingress" else None
    create_topic(g, f"{graph.name}-in")
    g.settle()
    registry.outage = 503, "down"
    for each in (b'"before"', value, b'"after"'):
        produce(g, b"node/in", each, topic)
    said = settle_gives_up(g, r"wait for the schema 1 from the registry at http://127.*503")
    produce(g, b"node/in", b'"later"', topic)  # It lies in a reader, which is then always ready.
    g.flush()
    start, before = time.monotonic(), len(turns)
    for registry.outage in ("hang up", (200, "<html>"), (404, "no such page"), (401, "")):
        asked = len(registry.requests)
        eventually(lambda asked=asked: len(registry.requests) > asked + 1)
    assert len(turns) - before < 10 + 100 * (time.monotonic() - start)
    if way == "ingress":
        g.ask("node/other", 1)
    registry.outage = None
    g.settle()
    assert g.get("node/in") == {"got": ["before", "avro", "after", "later"]}
    assert "401" in caplog.text
    assert not any(secret in caplog.text + said for secret in ("s3", "cr@t", registry.authorization[6:]))


def test_what_the_registry_lacks_is_a_letter_that_can_be_sent_again(graph, registry, connect, monkeypatch):
    monkeypatch.setattr(fetching, "_REFUSAL_SECONDS", 0.2)
    registry.add("a", "syntax = 'proto3';", schemaType="PROTOBUF")
    registry.add("b", LINE, references=[{"name": "shop.Money", "subject": "gone", "version": 1}])
    registry.add("c", "{")
    g = connect(graph)
    create_topic(g, f"{graph.name}-in")
    for id in range(1, 5):
        produce(g, b"node/a", b"\0\0\0\0%c\2x" % id)
    g.settle(strict=False)
    produce(g, b"\0\0\0\0\4\2k", b"\0\0\0\0\4\2y", f"{graph.name}-in")
    g.settle(strict=False)
    letters = g.dead_letters()
    reasons = ["only Avro", "no version 1 of 'gone'", "not a valid Avro", "none with that id", "none with that id"]
    assert [reason in letter.error for reason, letter in zip(reasons, letters, strict=True)] == [True] * 5
    assert registry.add("d", '"string"') == 4
    time.sleep(0.35)
    g.resend(letters[3:])
    g.settle()
    assert (g.get(["node/a", "node/in"]), graph.seen) == ([{"got": ["x"]}, {"got": ["y"]}], [("k", "y")])


def test_without_a_registry_the_letter_says_how_to_set_one(graph, monkeypatch):
    monkeypatch.delenv(fetching.VARIABLE, raising=False)
    graph.schema_registry = None
    with graph.connect(":memory:") as g, pytest.raises(cg.StepsFailed, match="set CHRONOGRAPH_SCHEMA_REGISTRY"):
        produce(g, b"node/a", b"\0\0\0\0\1\2x")
        g.settle()


@pytest.mark.parametrize("url", ["http://me:12/hush@{}", "me:hush@{}", "http://me:hush%40#?@{}:x", "http://me:hush@{}"])
def test_no_spelling_of_a_url_shows_its_password(url, registry, caplog):
    caplog.set_level(logging.DEBUG)
    fetcher = Registry(url.format(registry.url.removeprefix("http://")), lambda: None)
    fetcher.formats.wanted.add(1)
    fetcher.serve()
    trouble = eventually(lambda: fetcher.formats.trouble)
    fetcher.close()
    assert "hush" not in trouble + caplog.text
