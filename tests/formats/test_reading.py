"""What counts as an envelope, what keys become, and records made to cost too much."""

import json
from base64 import b64encode
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import chronograph as cg
from chronograph.wire.formats import Formats
from chronograph.wire.formats.registered import RegisteredSchema
from tests.formats.test_avro import record
from tests.support.foreign import create_topic, produce

DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "3"}}
TIMESTAMP = {"type": "int64", "name": "org.apache.kafka.connect.data.Timestamp"}
POSING = {"schema": {"type": "int32"}, "payload": 1}


def wrapped(schema, payload):
    return json.dumps({"schema": schema, "payload": payload}).encode()


def long(number):
    number, out = number << 1, b""
    while number > 127:
        number, out = number >> 7, out + bytes([number & 127 | 128])
    return out + bytes([number])


def avro(schema, body):
    formats = Formats()
    formats.schemas[1] = RegisteredSchema(schema)
    return formats.message(b"\0\0\0\0\1" + body)


@pytest.mark.parametrize(
    "value",
    [
        POSING | {"more": 1},
        {"payload": 1},
        [POSING],
        *({"schema": schema, "payload": 1} for schema in ("v1", {}, {"type": "order"}, {"type": "struct"})),
    ],
)
def test_only_two_keys_and_a_valid_schema_make_an_envelope(value):
    data = json.dumps(value).encode()
    assert (Formats().value(data), Formats().message(data)) == (value, data)


@given(st.integers(-(10**40), 10**40))
def test_a_decimal_keeps_every_digit(unscaled):
    data = wrapped(DECIMAL, b64encode(unscaled.to_bytes(18, signed=True)).decode())
    expected = Decimal(f"{unscaled}E-3")
    assert Decimal(json.loads(Formats().message(data))) == expected
    assert Formats().value(wrapped(DECIMAL, "?").replace(b'"?"', f"{expected:f}".encode())) == expected


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (b"007", "007"),
        (b'"a"', "a"),
        (b'"a', '"a'),
        (b'{"id": 7}', "7"),
        (b'{"a": 1, "b": "x"}', '{"a":1,"b":"x"}'),
        (wrapped({"type": "struct", "fields": [DECIMAL | {"field": "id"}]}, {"id": "AQ=="}), "0.001"),
        (wrapped(None, None), None),
    ],
)
def test_keys(key, text):
    assert Formats().key_text(key) == text


@pytest.mark.parametrize(
    "data",
    [
        wrapped(TIMESTAMP, "x" * 100_000),  # Multiplied, it would fill memory.
        wrapped(TIMESTAMP | {"name": "io.debezium.time.Time"}, [0] * 100_000),
        wrapped(DECIMAL, "AQEB" * 200_000),
        wrapped(DECIMAL, "not base64"),
        wrapped({"type": "struct", "fields": [TIMESTAMP | {"field": "at"}]}, 5),
        b"\0\0",
    ],
    ids=range(6),
)
def test_a_payload_that_does_not_fit_is_refused(data):
    with pytest.raises(cg.InvalidValue) as refusal:
        Formats().message(data)
    assert len(str(refusal.value)) < 300


def doubling(levels):
    fields = {"f0": record("R0", a="null")}
    return record("All", **fields | {f"f{n + 1}": record(f"R{n + 1}", a=f"R{n}", b=f"R{n}") for n in range(levels)})


def chain(levels):
    """A shallow schema for deep data."""
    links = [record("R0", a="int"), *(record(f"R{n + 1}", a=f"R{n}") for n in range(levels))]
    return record("All", value=links)


@pytest.mark.parametrize(
    ("schema", "body", "words"),
    [
        ("string", long(2**60), "does not fit"),
        ("string", b"\2ab", "left over"),
        ("double", b"\0" * 6 + b"\xf8\x7f", "nan"),
        ({"type": "array", "items": "int"}, long(2**60), "does not fit"),
        ({"type": "array", "items": record("Empty")}, long(2**60), "take no bytes"),
        (doubling(60), b"", "take no bytes"),
        (record("Chain", next=["null", "Chain"]), b"\2" * 500_000 + b"\0", "RecursionError"),
        (chain(20_000), long(20_000) + b"\0", "RecursionError"),
        ({"type": "bytes", "logicalType": "decimal", "precision": 9}, long(10**6) + b"\1" * 10**6, "over the limit"),
        ("string", long(2**21) + b"x" * 2**21, "over the limit"),
    ],
    ids=range(10),
)
def test_avro_that_would_cost_without_bound_is_refused(schema, body, words):
    with pytest.raises(cg.InvalidValue, match=words):
        avro(schema, body)


def test_our_own_data_is_never_taken_for_an_envelope(graph, connect):
    @graph.behavior
    def picky(v, msg):
        v.state["got"] = [msg, graph.mended]

    g = connect(graph)
    create_topic(g, f"{graph.name}-in")
    g.send("node/sent", POSING)
    g.put("node/put", POSING)
    g.put('"odd/key"', {"a": 1})
    g.send("picky/failed", POSING)
    produce(g, b'{"id":1}', b"{", kind="node")
    produce(g, None, wrapped(None, "keyless"))
    produce(g, wrapped(None, None), wrapped(None, {"b": 2}), kind="node", op="put")
    produce(g, b"k", b"{", f"{graph.name}-in")
    produce(g, b"node/deep", b'{"schema":null,"payload":%b}' % (b"[" * 5000 + b"]" * 5000))
    g.settle(strict=False)
    assert g.get(["node/sent", "node/put", '"odd/key"']) == [{"got": [POSING]}, POSING, {"a": 1}]

    graph.mended = True
    letters = {letter.key: letter for letter in g.dead_letters()}
    assert letters.pop(b"node/deep").cause == "over a limit"
    with pytest.raises(cg.InvalidValue, match="chooses its targets"):
        g.resend([letters[b"k"]], target="node/x")
    g.resend([letters.pop(b"picky/failed")])
    g.resend([letters.pop(None)], target="node/found")
    g.resend([letters.pop(wrapped(None, None))], target='"odd/key"')
    g.resend(list(letters.values()), msg=POSING)
    g.settle()
    assert g.get(["picky/failed", "node/found"]) == [{"got": [POSING, True]}, {"got": ["keyless"]}]
    assert g.get(['"odd/key"', "node/1", "node/in"]) == [{"a": 1, "b": 2}, {"got": [POSING]}, {"got": [POSING]}]


def test_a_letter_whose_key_had_to_be_decoded_keeps_its_target(graph):
    with graph.connect(":memory:") as g:
        produce(g, b'{"id":1}', wrapped(TIMESTAMP, "soon"), kind="node")
        produce(g, b"node/b", b"1", op="shred")
        produce(g, b"node/c", b"1", ingress="nonsense")
        g.settle(strict=False)
        g.resend(g.dead_letters(), msg=POSING)
        g.settle()
        assert g.get(["node/1", "node/b", "node/c"]) == [{"got": [POSING]}] * 3
