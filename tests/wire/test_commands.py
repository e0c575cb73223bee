"""The command decoder, fuzzed: each record makes a step or a dead letter, and none spoils a query."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chronograph as cg
from chronograph.engine.intake import Commands, read_records
from chronograph.engine.store import Store
from chronograph.history.database import identifier
from chronograph.log.embedded.reader import StoredRecord
from chronograph.model.values import check_json
from chronograph.wire import commands
from chronograph.wire.formats import Formats, MissingSchema
from chronograph.wire.formats.registered import RegisteredSchema
from chronograph.wire.records import partition_of
from tests.support.bank import bank
from tests.support.registry import LocalRegistry

KEYS = [
    b"account/a",
    b"node/b",
    b"plain/c",
    b"account/",
    b"/",
    b"a",
    b"node/\n/",
    b"node/\xf0\x9f\xa6\x89",
    b"x/" * 4097,
    b'"node/quoted"',
    b'{"schema":{"type":"string"},"payload":"node/wrapped"}',
    b'{"id":7}',
    b"\0\0\0\0\1\x0cnode/v",
]
SCHEMAS = [
    "string",
    {
        "type": "record",
        "name": "Link",
        "fields": [
            {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
            {"name": "at", "type": {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}},
            {"name": "next", "type": {"type": "array", "items": "Link"}},
        ],
    },
]
VALUES = [
    b'{"type": "Deposit", "amount": 5}',
    b'{"type":"Transfer",\n"to":"account/b","amount":1}',
    b'{"target": "node/x", "label": "l", "props": {"a": [1.5, null]}}',
    b'{"balance": 3, "a": "\\ud83e\\udd89", "A": 1e308}',
    b'["account/a"]',
    b"123456789012345678901234567890",
    b"[" * 100 + b"]" * 100,
    b'"a,\n"',
    b'{"schema":null,"payload":{"type": "Deposit", "amount": 5}}',
    b'{"schema":{"type":"array","items":{"type":"int64","name":"io.debezium.time.Timestamp"}},"payload":[1,null]}',
    b'{"schema":{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},"payload":"AQ=="}',
    b"\0\0\0\0\2\2\7\2\2\2\7\2\0\0",
]
HEADERS = {
    commands.OP: [op.encode() for op in commands.OPS if op != "get"],
    commands.KIND: [b"account", b"node"],
    commands.TIME: [b"2020-01-01T00:00:00+14:00", b"-62135596800000", b"9999-12-31T23:59:59-01:00"],
    commands.REPLY: [b"token"],
    commands.SENDER: [b"3 node/x"],
}


def mutate(rng, data):
    data = bytearray(data)
    while rng.random() < 0.3:
        at = rng.randint(0, len(data))
        data[at : at + rng.randrange(3)] = rng.choice(
            [b"", b'"', b"\\", b"\x00", b"\xff", b"\n", b",", b"9" * 30, b"\\ud800", b"{"]
        )
    return bytes(data)


def draw(rng):
    key = None if rng.random() < 0.03 else mutate(rng, rng.choice(KEYS))
    names = rng.sample(list(HEADERS), rng.choice((0, 0, 0, 1, 2)))
    headers = [(name, mutate(rng, rng.choice(HEADERS[name]))) for name in names] or None
    return key, mutate(rng, rng.choice(VALUES)), headers, rng.choice((1, 1_700_000_000_000, 1_700_000_000_000, 2**62))


@pytest.fixture(scope="module")
def registry():
    with LocalRegistry() as registry:
        for schema in SCHEMAS:
            registry.add("fuzzed", json.dumps(schema))
        yield registry


@pytest.mark.parametrize("seed", range(2))
def test_every_record_is_a_step_or_a_letter(seed, tmp_path, registry):
    rng, graph = random.Random(seed), bank(schema_registry=registry.url)

    @graph.behavior
    def node(v, msg):
        v.state["last"] = msg

    with graph.connect(tmp_path / "fuzzed") as g:
        stored, count = g.stored(), 4000
        for _ in range(count):
            key, value, headers, timestamp = draw(rng)
            stored.log.append(stored.topics.commands, rng.randrange(3), value, key, headers, timestamp)
        g.settle(strict=False)
        snapshot = g.snapshot()
        ((succeeded,),) = snapshot.sql("select count(*) from events where error is null").fetchall()
        letters = g.dead_letters()
        handled = {(letter.partition, letter.offset) for letter in letters if letter.offset is not None}
        resent = sum(letter.offset is None and not letter.sender.startswith("account/") for letter in letters)
        for (address,) in snapshot.sql("select distinct vertex from events").fetchall():
            history = snapshot.history(address)
            handled |= {step.origin[1:] for step in history if step.origin}
            resent += sum(step.op == "resent" and not step.error for step in history)  # These name a sender instead.
        assert len(handled) + resent == count
        assert min(succeeded, len(letters)) > 300
        for view in snapshot.catalog.names():
            snapshot.sql(f"select * from {identifier(view)}").fetchall()
        before = g.get("account/a")
    with graph.connect(tmp_path / "fuzzed") as g:
        assert g.get("account/a") == before


def test_the_quick_way_of_reading_agrees_with_the_general_one():
    rng, store = random.Random(1), Store(bank(), 0, 3)
    formats = Formats()
    formats.schemas = dict(enumerate(map(RegisteredSchema, SCHEMAS), 1))
    for _ in range(10_000):
        records = [StoredRecord(("commands", 0), offset, *draw(rng)) for offset in range(rng.choice((1, 1, 2, 3)))]
        if rng.random() < 0.3:
            for record in records:
                record.header_list = [(commands.KIND, b"node"), ("trace", rng.randbytes(1))]
        expected = []
        for record in records:
            try:
                row = commands.read_command(record, formats)
                expected.append((partition_of(row[0].encode(), 3), row))
            except commands.Unreadable:
                pass
            except MissingSchema:
                break
        found = [
            (shard, row)
            for item in read_records(records, store, formats)
            if isinstance(item, Commands)
            for shard, rows in item.boxes.items()
            for row in rows
        ]
        assert sorted(found, key=lambda each: each[1][4]) == expected


@settings(max_examples=200)
@given(st.integers(90, 110), st.text('[]{}"\\,a', max_size=200), st.booleans())
def test_nesting_is_counted_outside_strings_only(depth, text, objects):
    value = text
    for _ in range(depth):
        value = {text: value} if objects else [text, value]
    data = json.dumps(value).encode()
    if depth <= 100:
        assert check_json(data, "it") == data
    else:
        with pytest.raises(cg.InvalidValue, match="nested more than 100"):
            check_json(data, "it")
