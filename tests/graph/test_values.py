"""A value that would not read back the same fails its step, and the error names the field."""

import dataclasses
import enum
import math
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
import numpy as np
import pytest

import chronograph as cg


def loop():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"a": [0, math.nan]}, r"nan at `field.a\[1\]`"),
        (-math.inf, "-inf at `field`"),
        (np.float32("nan"), "nan at `field`"),
        ({1: "one"}, "key 1 at `field`"),
        ({None: "one"}, "key None at `field`"),
        ((1, 2), "tuple at `field`, which would read back as a list"),
        ({1}, "set at `field`"),
        (datetime(2020, 1, 1), "datetime at `field`"),
        (object(), "object at `field`"),
        ("\ud800", "lone surrogate at `field`"),
        (loop(), "nested more than 100 levels"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_untyped_state(step, value, words):
    with pytest.raises(cg.StepFailed, match=words):
        step("node/a", lambda v: v.state.update(field=value))
    assert step.g.get("node/a") is None


def test_state_must_be_an_object(step):
    with pytest.raises(cg.StepFailed, match="Expected `object`, got `array`"):
        step("node/a", lambda v: setattr(v, "state", []))


def test_numpy_numbers_are_numbers(step):
    step("node/a", lambda v: v.state.update(a=np.int64(3), b=np.float64(0.5)))
    assert step.g.get("node/a") == {"a": 3, "b": 0.5}


class Colour(enum.Enum):
    RED = "red"


class Inner(msgspec.Struct):
    score: float | None = None


class Rich(cg.State):
    count: int = 0
    inner: Inner = msgspec.field(default_factory=Inner)
    by_number: dict[int, str] = {}  # noqa: RUF012
    loose: dict = {}  # noqa: RUF012
    tags: set[str] = set()  # noqa: RUF012
    when: datetime | None = None
    price: Decimal = Decimal(0)
    colour: Colour | None = None


class Note(cg.Message):
    score: float | None = None


def assign(**fields):
    graph = cg.Graph("g", 1)

    @graph.behavior
    def thing(v: cg.Vertex[Rich], msg):
        for name, value in fields.items():
            setattr(v.state, name, value)

    with graph.connect(":memory:") as g:
        g.ask("thing/1", None)
        assert str(g.snapshot().sql('select "when" from thing').types[0]) == "TIMESTAMP WITH TIME ZONE"
        return g.get("thing/1")


def test_typed_state_keeps_rich_values():
    when = datetime(2020, 1, 1, tzinfo=UTC)
    fields = {"by_number": {1: "a"}, "tags": {"x"}, "when": when, "price": Decimal("1.10"), "colour": Colour.RED}
    assert assign(count=2**80, **fields) == Rich(count=2**80, **fields)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"count": 1.5}, r"Expected `int`, got `float` - at `\$.count`"),
        ({"count": True}, r"at `\$.count`"),
        ({"inner": Inner(math.nan)}, "nan at `inner.score`"),
        ({"loose": {1: 2}}, "key 1 at `loose`"),
        ({"when": "2020-01-01T00:00:00Z"}, "str at `when`"),
    ],
)
def test_typed_state(fields, words):
    with pytest.raises(cg.StepFailed, match=words):
        assign(**fields)


@pytest.mark.parametrize("message", [Note(math.nan), Note("high"), {"score": math.inf}, {"score": {1: 2}}])
def test_a_bad_message_fails_its_sender(step, message):
    for _ in range(2):  # The second time, its type is known to the fast path.
        with pytest.raises(cg.StepFailed, match="score"):
            step("node/a", lambda v: [v.send("node/b", Note(1.0)), v.send("node/b", message)])
    with pytest.raises(cg.InvalidValue, match="score"):
        step.g.send("node/b", message)
    assert step.got("node/b") == []


@pytest.mark.parametrize("target", ["nokind", "/key", 7, None, "node/\ud800"], ids=ascii)
def test_a_bad_address_fails_its_sender(step, target):
    for action in (lambda v: v.send(target, {}), lambda v: v.link(target)):
        with pytest.raises(cg.StepFailed, match="the address"):
            step("node/a", action)
    with pytest.raises(cg.InvalidValue, match="the address"):
        step.g.send(target, {})


def test_an_unknown_stored_field_fails_the_step(tmp_path):
    with cg.connect("g", tmp_path / "g") as g:
        g.put("thing/1", {"gone": 1})
    graph = cg.Graph("g")

    @graph.behavior
    def thing(v: cg.Vertex[Rich], msg): ...

    with (
        graph.connect(tmp_path / "g") as g,
        pytest.raises(cg.StepFailed, match=r"stored state .* unknown field `gone`"),
    ):
        g.ask("thing/1", None)


def test_text_of_another_class_is_text(step):
    def use(v):
        name = np.str_("node/b")
        v.send(name, 1)
        v.link(name, name)
        v.table(name)[name] = 1
        v.timer(name, 1, after=3600)
        v.spawn(np.str_("node/c"))

    step("node/a", use)
    assert step.got("node/b") == [["node/a", 1]]
    assert step.g.get(["node/a", "node/c"]) == [{"node/b": {"node/b": 1}}, {}]


@dataclasses.dataclass
class Plain:
    items: list[Inner | None]


def test_an_unknown_field_is_refused_inside_any_type():
    graph = cg.Graph("g")

    @graph.behavior
    def thing(v, msg: Plain):
        v.reply(len(msg.items))

    with graph.connect(":memory:") as g:
        assert g.ask("thing/1", {"items": [None, {"score": 1}]}) == 2
        for message, words in [
            ({"items": [], "typo": 1}, "`typo`"),
            ({"items": [{"scroe": 1}]}, r"`scroe`.*items\[0\]"),
        ]:
            with pytest.raises(cg.StepFailed, match=f"unknown field {words}"):
                g.ask("thing/1", message)


def test_a_state_that_no_longer_fits_can_be_mended_or_removed(tmp_path):
    with cg.connect("g", tmp_path / "g") as g:
        g.put("thing/1", {"count": "one"})
        g.put("thing/2", {"gone": 1})
    graph = cg.Graph("g")

    @graph.behavior
    def thing(v: cg.Vertex[Rich], msg): ...

    with graph.connect(tmp_path / "g") as g:
        g.put("thing/1", {"count": 1})
        g.remove("thing/2")
        assert g.get(["thing/1", "thing/2"]) == [Rich(count=1), None]
