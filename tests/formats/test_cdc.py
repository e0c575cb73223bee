"""Change events of Debezium, Canal and Maxwell, from the tests of Apache Flink, Flink CDC and Paimon."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import msgspec
import pytest

from chronograph.wire.formats import Formats
from tests.support.foreign import create_topic, produce


def lines(path):
    return [line for line in path.read_bytes().splitlines() if line.startswith(b"{")]


@pytest.fixture(scope="module")
def records(data):
    folder = data / "kafka-cdc"
    values = [line for path in sorted([*folder.glob("*.txt"), *folder.glob("with-schema/*")]) for line in lines(path)]
    included = json.loads((folder / "debezium-data-schema-include.json").read_text())
    values += [json.dumps(event, indent=1).encode() for event in included.values()]
    mongo = [line for path in sorted(folder.glob("mongodb/*")) for line in lines(path)]
    return [(b"%d" % n, value) for n, value in enumerate(values)] + list(zip(mongo[::2], mongo[1::2], strict=True))


def test_every_record_as_a_command_and_through_ingress(records, graph, connect):
    g = connect(graph)
    create_topic(g, f"{graph.name}-in")
    for key, value in records:
        produce(g, key, value, kind="node")
        produce(g, key, value, f"{graph.name}-in")
    g.settle()
    assert len(records) == len(graph.seen) == 61
    through_ingress, commands = g.get("node/in")["got"], {}
    assert through_ingress == [msgspec.json.decode(msgspec.json.encode(value)) for _, value in graph.seen]
    for (key, value), message in zip(records, through_ingress, strict=True):
        plain = json.loads(value)
        assert message.keys() == plain["payload"].keys() if "schema" in plain else message == plain
        commands.setdefault(f"node/{key.decode() if key.isdigit() else json.loads(key)['id']}", []).append(message)
    assert [state["got"] for state in g.get(commands)] == list(commands.values())


def test_logical_types_have_the_values_that_the_tables_had(data, records):
    row = Formats().value(lines(data / "kafka-cdc/with-schema/alltype.txt")[0])["after"]
    assert (row["pt"], row["_numeric"], row["_serial"]) == (Decimal("1.1"), Decimal("12345.11"), 40000000000)
    assert (row["_date"], row["_time"]) == (date(2023, 3, 23), time(10, 13, 23))
    assert row["_datetime6"] == datetime(2023, 3, 23, 14, 30, 5, 123456, UTC)
    assert row["_timestamp"] == datetime(2023, 3, 23, 22, 0, 10, 123456, UTC)
    assert (row["_varbin"], row["_real"], type(row["_point"]["x"])) == (b"more bytes", 1.000001, float)
    row = Formats().value(next(value for _, value in records if b"big_un_c" in value))["after"]
    assert row["decimal_c"] == Decimal("123.4567")
    assert (row["date_c"], row["time_c"], row["float_c"]) == (date(2020, 7, 17), time(18, 0, 22), 123.102)
