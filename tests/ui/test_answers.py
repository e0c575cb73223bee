"""What the server says agrees with the snapshots."""

import random
from itertools import combinations
from math import dist

import pytest

import chronograph as cg
from chronograph.ui import layout
from chronograph.ui.surroundings import Excerpt, Surroundings
from tests.support.bank import Deposit, Transfer, Withdraw, bank
from tests.support.workers import eventually
from tests.ui.browsing import served
from tests.ui.town import HOSTILE, MARKUP, SPOKES, Api, day


def values(drawing):
    return {vertex["id"]: vertex["value"] for vertex in drawing["vertices"]}


def state(answer):
    return answer["state"] and {row["field"]: row["text"] for row in answer["state"]}


def test_the_overview(town):
    overview = town.api.ask("overview", clock="event", bins=24)
    assert (overview["name"], overview["steps"]) == ("town", town.steps)
    assert overview["span"][0] == day(1).timestamp() * 1e6
    assert sum(steps for steps, _ in overview["bins"]) == town.steps
    assert overview["bins"][0] == [1, 0] and overview["bins"][9] == [2, 0] and overview["bins"][21] == [1, 1]
    assert [name for name, _ in overview["saved"]] == ["early"]
    assert "account" in overview["views"] and "account" not in overview["views_by_event_time"]
    stretch = town.api.ask("overview", clock="event", start="2024-01-09", end="2024-01-11", bins=2)
    assert stretch["bins"] == [[0, 0], [2, 0]]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("", "hub/big"),
        ("ALI", "account/alice"),
        ("70", "spoke/70"),
        ("oslo", "city/oslo"),
        ("'&\\", HOSTILE),
        ("%", None),
    ],
)
def test_search(town, text, first):
    matches = town.api.ask("search", text=text)
    assert (matches[0][0] if matches else None) == first
    assert len(matches) <= 12


def test_both_clocks(town):
    def balances(**when):
        return values(town.api.ask("draw", roots=["account/alice"], size="/balance", **when))

    assert balances() == {"account/alice": 50, "account/bob": 25, "account/dave": 20}
    assert (
        balances(at=town.early) == balances(clock="event", at="2024-01-10") == {"account/alice": 70, "account/bob": 30}
    )
    assert balances(clock="event", at="2024-01-09") == {"account/alice": 100}
    assert balances(clock="event", at="2023-01-01") == {"account/alice": None}
    assert "recorded nothing" in town.api.refusal("draw", roots=["account/alice"], at="2024-01-09")


def test_a_hub_shows_its_strongest_or_newest_and_lists_the_rest(town):
    hub, strongest, *_ = town.api.ask("draw", roots=["hub/big"], limit=10)["vertices"]
    assert (hub["hidden"], strongest["id"], strongest["value"], strongest["alive"]) == (
        SPOKES - 10,
        "spoke/700",
        3,
        False,
    )
    assert list(values(town.api.ask("draw", roots=["hub/big"], limit=2, rank="newest")))[1:] == [
        "spoke/999",
        "spoke/998",
    ]
    assert len(town.api.ask("draw", roots=["hub/big"], limit=1000)["vertices"]) == 300
    last = town.api.ask("edges", address="hub/big", skip=SPOKES - 1)
    assert (last["count"], [edge["other"] for edge in last["edges"]]) == (SPOKES, ["spoke/0"])
    assert town.api.ask("edges", address="hub/big", text="/99")["count"] == 11


def test_a_vertex_its_patches_and_its_series(town):
    alice = town.api.ask("vertex", address="account/alice", at=town.early)
    assert (state(alice), alice["version"], alice["later"]) == ({"/balance": "70"}, 2, 1)
    assert [step["name"] for step in alice["steps"]] == ["Transfer", "Deposit"]
    assert [(change["old"], change["new"]) for change in alice["steps"][0]["changes"]] == [("100", "70")]
    points = town.api.ask("series", address="account/alice", field="/balance", clock="event")["points"]
    assert points == [[day(number).timestamp() * 1e6, value] for number, value in ((1, 100), (10, 70), (21, 50))]
    odd = state(town.api.ask("vertex", address=HOSTILE))
    assert (odd["/big"], odd["/a~1b/c"], len(odd)) == (str(2**70 + 1), "1.5", 3)
    assert values(town.api.ask("draw", roots=[HOSTILE], size="/a~1b/c")) == {HOSTILE: 1.5, "city/oslo": None}
    assert town.api.ask("edges", address="city/oslo")["edges"][0]["label"] == MARKUP


@pytest.mark.parametrize(
    ("name", "question", "words"),
    [
        ("draw", {"roots": []}, "cannot be read"),
        ("draw", {"roots": ["alice"]}, "has no kind"),
        ("vertex", {"address": "account/alice", "at": "noon"}, "ISO 8601"),
        ("trace", {"address": "account/alice", "version": 9}, "no version 9"),
    ],
)
def test_a_bad_question_is_told_why(town, name, question, words):
    assert words in town.api.refusal(name, **question)


def test_drawings_agree_with_the_snapshots_whatever_was_undone(name, tmp_path):
    rng, url, ids = random.Random(1), str(tmp_path / "log"), [f"n/{number}" for number in range(7)]
    with cg.connect(name, url) as g:
        moments = []
        for _ in range(4):
            for _ in range(25):
                one, other, label, time = rng.choice(ids), rng.choice(ids), rng.choice("ab"), day(rng.randrange(20))
                # A long text makes later changes of the state rest as patches.
                put = cg.Put({"n": rng.randrange(99), "text": "x" * 5000})
                commands = [cg.Link(other, label), cg.Unlink(other, label), put, cg.Remove()]
                g.send(one, rng.choices(commands, [8, 2, 5, 1])[0], time)
            g.settle()
            moments.append(g.snapshot())
        with served(name, url) as address, Api(address) as api:
            cases = [({"at": moment.at.isoformat()}, moment) for moment in moments]
            cases += [({"clock": "event", "at": day(n).isoformat()}, moments[-1].as_of(day(n))) for n in (3, 9, 15)]
            for when, view in cases:
                root = rng.choice(ids)
                drawing = api.ask("draw", roots=[root], size="/n", **when)
                edges = view.sql("select source, target, sum(count) from edges group by all").fetchall()
                near = {root} | {end for *ends, _ in edges if root in ends for end in ends}
                assert values(drawing).keys() == near
                drawn = {(edge["source"], edge["target"], edge["links"]) for edge in drawing["edges"]}
                assert drawn == {edge for edge in edges if {*edge[:2]} <= near}
                scanned, held = Surroundings(view), Surroundings(view, Excerpt.of(moments[-1], [root], "newest"))
                assert held.neighbours([root], 3, "newest") == scanned.neighbours([root], 3, "newest")
                for some in sorted(near), ids:  # The second may reach beyond the excerpt.
                    assert held.edges_among(some, [root], 99) == scanned.edges_among(some, [root], 99)
                    assert held.states(some) == scanned.states(some)
                for id, value in values(drawing).items():
                    shown = (state(api.ask("vertex", address=id, **when)) or {}).get("/n")
                    assert value == (shown and int(shown))
                    assert "clock" in when or value == (view.state(id) or {}).get("n")


def test_a_long_life_keeps_its_spike_and_a_large_table_stays_short(name, tmp_path):
    graph, url = cg.Graph(name, 1), str(tmp_path / "log")

    @graph.behavior
    def sensor(v, msg):
        v.state["level"] = v.table("seen")[str(v.version)] = msg

    with graph.connect(url) as g, served(name, url) as address, Api(address) as api:
        for number in range(3000):
            g.send("sensor/a", 500 if number == 1234 else number % 7)
        g.settle()
        assert api.ask("overview")["steps"] == 3000
        points = api.ask("series", address="sensor/a", field="/level")["points"]
        assert len(points) < 700 and max(value for _, value in points) == 500
        shown = state(api.ask("vertex", address="sensor/a"))
        assert shown["/seen"] == "3,000 entries" and len(shown) == 10


def test_a_running_graph_on_either_log_and_its_pruning(connect, url, name):
    g = connect(bank(name, partitions=2))
    with served(name, url) as address, Api(address) as api:
        assert api.ask("overview")["steps"] == 0
        g.send("account/a", Deposit(9))
        g.settle()
        before = g.snapshot().at.isoformat()
        g.send("account/a", Transfer("account/b", 4))
        g.send("account/a", Withdraw(99))
        g.settle(strict=False)
        eventually(lambda: api.ask("overview")["steps"] == 4)
        assert values(api.ask("draw", roots=["account/b"], size="/balance")) == {"account/a": 5, "account/b": 4}
        health = eventually(lambda: (found := api.ask("health", seconds=0.01))["letters"] and found)
        assert [(bool(shard["owner"]), shard["steps_per_second"]) for shard in health["shards"]] == [(True, 0)] * 2
        assert "insufficient funds" in health["letters"][0]["traceback"]
        assert api.ask("sql", query="select sum(balance) from account")["rows"] == [["9"]]

        g.prune(g.snapshot())
        g.send("account/a", Deposit(1))
        g.settle()
        eventually(lambda: api.ask("overview")["steps"] == 5)
        assert sum(steps for steps, _ in api.ask("overview")["bins"]) == 1
        assert values(api.ask("draw", roots=["account/b"], size="/balance")) == {"account/a": 6, "account/b": 4}
        a, b = (api.ask("vertex", address=f"account/{key}") for key in "ab")
        assert (a["version"], a["pruned"], a["steps"][0]["changes"][0]["old"]) == (4, 3, "5")
        assert (state(b), b["steps"]) == ({"/balance": "4"}, [])
        assert api.ask("sql", query="select sum(balance) from account")["rows"] == [["10"]]
        assert "horizon" in api.refusal("draw", roots=["account/a"], at=before)


@pytest.mark.parametrize("count", [2, 12, 120])
def test_a_layout_keeps_vertices_apart_and_where_they_were(count):
    rng, ids = random.Random(count), [f"n/{number}" for number in range(count)]
    edges = [(id, rng.choice(ids[: 1 + index // 9])) for index, id in enumerate(ids) if rng.random() < 0.95]
    points = layout.place(ids, edges, {})
    assert points == layout.place(ids, edges[::-1], {})
    assert min(dist(*pair) for pair in combinations(points, 2)) > 42
    again = layout.place([*ids, "n/new"], [*edges, ("n/new", "n/0")], dict(zip(ids, points, strict=True)))
    assert sum(map(dist, points, again)) / count < 40
