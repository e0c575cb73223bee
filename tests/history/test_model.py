"""Every view, state and history against a plain Python model, on random scripts."""

import copy
import json
import random
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jsonpatch
import pytest

from chronograph.history.moment import Moment
from chronograph.model.times import to_datetime
from chronograph.model.types import Remove, Unlink

from .world import World, rows

ODD = ["", "a", "A", "b,c", "x/y~0", "q'\"\\", "nul\0", "two\nlines", "😀", "null", "'); drop view edges; --"]
ADDRESSES = [f"puppet/{key}" for key in ODD]
TARGETS = [*ADDRESSES, "place/nowhere"]
VALUES = [None, True, 0, -1, 1.0, 0.1, 2**70, *ODD, [], [1, [2]], {}, {"k": {"\0": 1}}, "large" * 300, "ü" * 600]
TABLES = ["table", "t/'\"\0"]


class Model:
    def __init__(self) -> None:
        self.documents: dict[str, Any] = {}
        self.behaviors: dict[str, str] = {}
        self.gone: set[str] = set()
        self.edges: dict[tuple[str, str, str], tuple[Any, int, int]] = {}
        self.edge_events: list[tuple[Any, ...]] = []
        self.histories: dict[str, list[Any]] = defaultdict(list)

    def step(self, address: str, msg: Any, time: int) -> None:
        if isinstance(msg, Remove) or (isinstance(msg, list) and msg[-1] == ["remove"]):
            self.documents.pop(address, None)
            self.behaviors.pop(address, None)
            self.gone.add(address)
            self.edges = {key: edge for key, edge in self.edges.items() if key[0] != address}
        elif isinstance(msg, Unlink):
            self._do(address, None, time, "unlink", msg.target, msg.label)
        elif msg[-1] != ["fail"]:
            self.gone.discard(address)
            document = self.documents.setdefault(address, {})
            had = set(document)
            for line in msg:
                self._do(address, document, time, *line)
            for name in TABLES:  # A table comes to be with its first entry that outlasts a step.
                if name not in had and document.get(name) == {}:
                    del document[name]
        self.histories[address].append(copy.deepcopy(self.documents.get(address)))

    def _do(self, address: str, document: Any, time: int, verb: str, *args: Any) -> None:
        match verb, *args:
            case "set", field, value:
                document[field] = value
            case "unset", field:
                document.pop(field, None)
            case "store", table, key, value:
                document.setdefault(table, {})[key] = value
            case "drop", table, key:
                document.get(table, {}).pop(key, None)
            case "become", behavior:
                self.behaviors[address] = behavior
            case "link", target, label, props:
                _, count, latest = self.edges.get((address, target, label), (None, 0, time))
                self.edges[address, target, label] = props or {}, count + 1, max(latest, time)
                self.edge_events.append((address, target, label, "link", canonical(props or {}), moment(time)))
            case "unlink", target, label:
                self.edges.pop((address, target, label), None)
                self.edge_events.append((address, target, label, "unlink", "{}", moment(time)))


def canonical(value: Any) -> str:
    """Tells 1 from 1.0 and True."""
    return json.dumps(value, sort_keys=True)


def moment(milliseconds: int) -> Any:
    return to_datetime(milliseconds * 1000)


def random_message(rng: random.Random) -> Any:
    pick = rng.choice
    lines: list[Callable[[], list[Any]]] = [
        lambda: ["set", pick(ODD[:6]), pick(VALUES)],
        lambda: ["set", pick(ODD), pick(VALUES)],
        lambda: ["unset", pick(ODD[:6])],
        lambda: ["store", pick(TABLES), pick(ODD), pick(VALUES)],
        lambda: ["drop", pick(TABLES), pick(ODD)],
        lambda: ["link", pick(TARGETS), pick(ODD[:2]), pick([None, {pick(ODD): pick(VALUES)}])],
        lambda: ["link", pick(TARGETS[-2:]), pick(ODD), None],
        lambda: ["unlink", pick(TARGETS[-3:]), pick(ODD[:2])],
    ]
    script = [pick(lines)() for _ in range(rng.randint(1, 4))]
    rare = [[*script, ["fail"]], [*script, ["remove"]], [*script, ["become", pick(["puppet", "twin"])]], Remove()]
    return pick([*rare, Unlink(pick(TARGETS))]) if rng.random() < 0.2 else script


def check_edges(snapshot: Moment, model: Model) -> set[str]:
    live = {key: edge for key, edge in model.edges.items() if key[1] not in model.gone}
    assert sorted(
        (source, target, label, canonical(json.loads(props)), count, time)
        for source, target, label, props, count, time in rows(snapshot, "from edges")
    ) == sorted((*key, canonical(props), count, moment(time)) for key, (props, count, time) in live.items())
    assert sorted(
        (*edge, canonical(json.loads(props)), time) for *edge, props, time, _ in rows(snapshot, "from edge_events")
    ) == sorted(model.edge_events)
    return {target for _, target, _ in live}


def check_vertices(snapshot: Moment, model: Model, targets: set[str]) -> None:
    expected = [(target, *target.split("/", 1), 0, None, None) for target in targets - model.documents.keys()]
    for address, document in model.documents.items():
        version, behavior = len(model.histories[address]), model.behaviors.get(address, "puppet")
        expected.append((address, *address.split("/", 1), version, behavior, canonical(document)))
    found = [(*row, state and canonical(json.loads(state))) for *row, state in rows(snapshot, "from vertices")]
    assert sorted(found) == sorted(expected)
    assert canonical(snapshot.states(TARGETS)) == canonical([model.documents.get(address) for address in TARGETS])
    assert sorted(rows(snapshot, "select id from puppet")) == sorted((address,) for address in model.documents)


def check_histories(snapshot: Moment, model: Model) -> None:
    logged = defaultdict(list)
    for address, patch in rows(snapshot, "select vertex, patch from events order by version"):
        logged[address].append(json.loads(patch))
    for address, documents in model.histories.items():
        history = snapshot.history(address)
        assert [step.version for step in history] == list(range(1, len(documents) + 1))
        assert canonical([step.state for step in history]) == canonical(documents)
        assert canonical([step.state for step in reversed(history)]) == canonical(documents[::-1])
        assert canonical([step.patch for step in history]) == canonical(logged[address])
        folded: Any = {}
        for patch, document in zip(logged[address], documents, strict=True):
            assert (patch == []) <= (canonical(folded) == canonical(document or {}))
            folded = jsonpatch.apply_patch(folded, patch)
            assert canonical(folded) == canonical(document or {})


@pytest.mark.parametrize("seed", range(4))
def test_all_answers_match_the_model(
    seed: int, make_world: Callable[..., World], tmp_path: Path, request: pytest.FixtureRequest
) -> None:
    if seed % 2:
        request.getfixturevalue("eager")
    rng, model, world = random.Random(seed), Model(), make_world(url=str(tmp_path / "log") if seed else ":memory:")
    past = []
    for _ in range(3):
        for _ in range(rng.randint(20, 120)):
            address, msg, time = rng.choice(ADDRESSES), random_message(rng), rng.randint(1, 9)
            world.send(address, msg, time)
            model.step(address, msg, time)
            if rng.random() < 0.1:
                world.settle()
        past.append((world.run(), copy.deepcopy(model)))
        world.now += 10**6
    world.archive.close()
    later = world.open()
    for number, (snapshot, model) in enumerate(past):
        if number % 2:
            assert later.snapshot(at=snapshot.position.at).steps == snapshot.steps
            snapshot = later.snapshot(at=snapshot.position.at)
        check_vertices(snapshot, model, check_edges(snapshot, model))
        check_histories(snapshot, model)
