import json
import uuid
from collections.abc import Callable
from datetime import UTC, date, datetime
from enum import Enum
from typing import Annotated, Any

import duckdb
import msgspec
import pytest

from chronograph.history.kinds import FOUND_COLUMNS_MAX
from chronograph.history.moment import Moment
from chronograph.history.scope import Scope
from chronograph.history.selection import EVERYTHING
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.model.types import Link, Put, State
from chronograph.model.vertex import Vertex

from .world import Pay, World, rows, value


def columns(snapshot: Moment, view: str) -> dict[str, str]:
    relation = snapshot.sql(f"from {view}")
    return {
        name: str(type).replace("TIMESTAMP WITH TIME ZONE", "TZ")
        for name, type in zip(relation.columns, relation.types, strict=True)
    }


def test_the_views_of_an_empty_graph_have_their_columns(world: World) -> None:
    snapshot = world.archive.snapshot()
    expected = {
        "vertices": "id VARCHAR, kind VARCHAR, key VARCHAR, version BIGINT, behavior VARCHAR, state JSON",
        "edges": "source VARCHAR, target VARCHAR, label VARCHAR, props JSON, count BIGINT, time TZ",
        "events": "vertex VARCHAR, version BIGINT, recorded_at TZ, time TZ, sender VARCHAR, sender_version BIGINT, "
        "command JSON, patch JSON, error VARCHAR",
        "edge_events": "source VARCHAR, target VARCHAR, label VARCHAR, op VARCHAR, props JSON, time TZ, recorded_at TZ",
        "in_flight": "sender VARCHAR, target VARCHAR, message JSON",
        "account": "id VARCHAR, key VARCHAR, balance BIGINT",
        "puppet": "id VARCHAR, key VARCHAR",
    }
    for view, described in expected.items():
        assert ", ".join(map(" ".join, columns(snapshot, view).items())) == described
        assert rows(snapshot, f"from {view}") == []
    assert {name for (name,) in rows(snapshot, "show tables")} >= expected.keys()


class Color(Enum):
    RED = "red"


class Point(msgspec.Struct):
    x: float = 0
    tags: list[str] = []


class Tree(msgspec.Struct):
    children: list["Tree"] = []


class Rich(State):
    ratio: float = 0
    flag: bool | None = None
    color: Color = Color.RED
    day: date | None = None
    when: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    token: uuid.UUID | None = None
    counts: dict[str, int] = msgspec.field(default_factory=dict)
    point: Point | None = None
    either: int | str = 0
    tree: Tree | None = None


def typed(state: type) -> Definition:
    def thing(v: Vertex[state], msg: Any) -> None: ...  # type: ignore[valid-type]

    definition = Definition("world", 2)
    definition.behavior(thing)
    return definition


def test_declared_types_become_columns_with_or_without_the_code(make_world: Callable[..., World]) -> None:
    world, token = make_world(typed(Rich)), uuid.uuid4()
    fields = {
        "ratio": 0.1,
        "flag": True,
        "day": date(2024, 2, 29),
        "when": datetime(2024, 5, 1, 12, 0, 0, 5, UTC),
        "token": token,
        "counts": {"a": 1, "A": 2},
        "point": {"x": 2, "tags": ["\0'"]},
        "either": "1",
        "tree": {"children": [{"children": []}]},
    }
    world.run(("thing/a", Put(fields)), ("thing/b", "hello"))
    for snapshot in world.archive.snapshot(), world.open().snapshot():
        assert list(columns(snapshot, "thing").values())[2:] == [
            *["DOUBLE", "BOOLEAN", "VARCHAR", "DATE", "TZ", "UUID", "MAP(VARCHAR, BIGINT)"],
            *["STRUCT(x DOUBLE, tags VARCHAR[])", "JSON", "STRUCT(children JSON[])"],
        ]
        as_json = {"either": '"1"', "tree": {"children": ['{"children":[]}']}}
        assert rows(snapshot, f"select {', '.join(map(json.dumps, fields))} from thing order by key") == [
            tuple((fields | as_json).values()),
            (0.0, None, None, None, None, {}, None, "0", None),
        ]


def test_states_written_by_older_code_lose_nothing(make_world: Callable[..., World]) -> None:
    class Old(State):
        size: float = 0.0
        big: int = 0
        items: list[Any] = msgspec.field(default_factory=list)
        dropped: str = "kept"

    class New(State):
        size: int = 0
        big: int = 0
        items: list[int] = msgspec.field(default_factory=list)
        added: int = 7

    world = make_world(typed(Old))
    world.run(("thing/a", Put({"size": 1.5, "big": 2**70, "items": [1.5, "2"]})))
    snapshot = world.open(typed(New)).snapshot()
    assert rows(snapshot, "select * exclude (id, key) from thing") == [(1.5, 2**70, '[1.5,"2"]', 7, "kept")]
    with pytest.raises(InvalidValue, match="without the code"):
        snapshot.state("thing/a")


FOUND = {
    "BIGINT": [2**63 - 1, -(2**63), None],
    "HUGEINT": [2**64, -1],
    "DOUBLE": [0.1 + 0.2, 2**53, 1e300, 5e-324],
    "BOOLEAN": [True, False],
    "VARCHAR": ["007", "null", "a\0\n'\"😀", ""],
}
MIXED = [[2**53 + 1, 0.5], [10**60], [1, "1"], [True, 1], [[2**70], {"a": 1, "A": 2}]]


def test_untyped_fields_get_the_narrowest_type_that_loses_nothing(world: World) -> None:
    fields = FOUND | {f"mixed{number}": values for number, values in enumerate(MIXED)}
    snapshot = world.run(
        *[(f"free/{row}", Put({name: one})) for name, values in fields.items() for row, one in enumerate(values)]
    )
    assert columns(snapshot, "free") == {"id": "VARCHAR", "key": "VARCHAR"} | {
        name: name if name in FOUND else "JSON" for name in fields
    }
    for name, values in fields.items():
        found = [one for (one,) in rows(snapshot, f'select "{name}" from free order by key limit {len(values)}')]
        assert (found if name in FOUND else list(map(json.loads, found))) == values


def test_odd_fields_and_kinds_get_names_of_their_own(world: World) -> None:
    fields = ["id", "KEY", "name", "Name", "name_2", "", "a\0b", 'x" from events; --', "*", "0", "a/b~", "$.a", "cells"]
    kinds = ["edges", "Account", 'we"ird kind', "n\0", "é"]
    snapshot = world.run(
        ("free/a", Put({field: number for number, field in enumerate(fields)})),
        *[(f"{kind}/a", Put({"kind": kind})) for kind in kinds],
    )
    renamed = {"id": "id_2", "KEY": "KEY_2", "Name": "Name_3", "": "_", "a\0b": "a_b"}
    assert list(columns(snapshot, "free")) == ["id", "key", *(renamed.get(field, field) for field in fields)]
    assert rows(snapshot, "from free") == [("free/a", "a", *range(len(fields)))]
    views = ["edges_2", "account_2", '"we""ird kind"', "n_", "é"]
    assert [value(snapshot, f"select kind from {view}") for view in views] == kinds
    assert rows(snapshot, "from edges") == rows(snapshot, "from account") == []


def test_thousands_of_fields_keep_the_common_ones_and_the_whole_state(world: World) -> None:
    snapshot = world.run(*[(f"free/{n}", Put({f"own{n}": n, "shared": 1})) for n in range(3000)])
    assert len(columns(snapshot, "free")) == 2 + FOUND_COLUMNS_MAX + 1
    assert rows(snapshot, "select sum(shared), max(state.own2999::int) from free") == [(3000, 2999)]


def test_a_kind_has_its_tables_as_columns_and_a_view_only_once_it_exists(world: World) -> None:
    before = world.run(("puppet/a", [["store", "seen", "x", 1]]))
    after = world.run(("free/a", Link("city/x")))
    assert value(after, "select seen from puppet") == '{"x":1}'
    assert rows(after, "from free") == [("free/a", "a")]
    with pytest.raises(duckdb.CatalogException, match=r"free does not exist.*has 'vertices'.*'twin'"):
        before.sql("from free")


def test_relations_of_two_snapshots_can_be_read_in_turns(world: World) -> None:
    first = world.run(*[(f"account/{n}", Pay(1)) for n in range(5000)])
    old = first.sql("select balance from account")
    stream = old.to_arrow_reader(1000)
    assert len(stream.read_next_batch()) == 1000
    second = world.run(*[(f"account/{n}", Pay(1)) for n in range(5000)])
    assert value(second, "select sum(balance) from account where balance > ?", 0) == 10_000
    assert first.sql("select count(*) from account where key = $key", {"key": "7"}).fetchall() == [(1,)]
    assert len(stream.read_all()) == 4000
    assert old.fetchall() == [(1,)] * 5000


def test_only_what_a_query_needs_is_built(world: World) -> None:
    snapshot = world.run(("account/a", Pay(1)))
    built = "select count(*) from events where vertex = 'account/a' -- not from account"
    assert "account" not in snapshot.catalog.run(built, lambda cursor: str(cursor.sql("show tables").fetchall()))
    assert "chronograph_patch" not in snapshot.sql("select vertex, command from events").explain()
    for query in "from 'account'", "from query_table('account')", "select 'é'; FROM /* the */ ACCOUNT":
        assert len(rows(snapshot, query)) == 1


def test_duckdb_keeps_to_itself(world: World, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CHRONOGRAPH_MEMORY_LIMIT", "256MiB")
    snapshot = world.archive.snapshot()
    names = ["autoinstall_known_extensions", "python_enable_replacements", "TimeZone", "memory_limit"]
    settings = ", ".join(f"current_setting('{name}')" for name in names)
    assert rows(snapshot, f"select {settings}") == [(False, False, "UTC", "256.0 MiB")]
    monkeypatch.setenv("CHRONOGRAPH_MEMORY_LIMIT", "120MB")
    assert rows(world.open().snapshot(), "select current_setting('threads')") == [(1,)]
    monkeypatch.setenv("CHRONOGRAPH_MEMORY_LIMIT", "plenty")
    with pytest.raises(InvalidValue, match="CHRONOGRAPH_MEMORY_LIMIT"):
        world.open().snapshot().sql("select 1")


def test_a_history_several_times_the_memory_limit_answers(stored: World, monkeypatch: pytest.MonkeyPatch) -> None:
    limit, vertices, steps, text = 64_000_000, 10_000, 4, "x" * 900
    monkeypatch.setenv("CHRONOGRAPH_MEMORY_LIMIT", f"{limit}B")
    for step in range(steps):
        for number in range(vertices):
            links = [["link", f"twin/{number}", label, {"text": f"{step}{text}"}] for label in "ab"]
            stored.send(f"puppet/{number}", [["set", "text", f"{step}{text}"], *links], time_ms=steps - step)
        stored.settle()
    snapshot = stored.archive.snapshot()
    shares = snapshot.cache.read(snapshot.position, lambda extent: extent.shares)
    assert sum(segment.manifest.weight for share in shares for segment in share.segments) > 3 * limit
    assert rows(snapshot, "select text[1], count(*) from puppet group by all") == [("3", vertices)]
    by_text = "select (props ->> 'text')[1], sum(count) from edges group by all"
    assert rows(snapshot, by_text) == [("3", 2 * vertices * steps)]
    assert Scope(snapshot, EVERYTHING.as_of(2000)).sql(by_text).fetchall() == [("2", 4 * vertices)]
