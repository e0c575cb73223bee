"""What is refused when a graph is defined."""

import pytest

import chronograph as cg


@pytest.mark.parametrize("name", ["", "a b", "a.b", "../x", "é", "x" * 200, None])
def test_a_name_must_suit_topics(name):
    with pytest.raises(cg.DefinitionError, match="cannot name a graph"):
        cg.Graph(name)


@pytest.mark.parametrize("kind", ["edges", "Events", "in_flight", "TAKEN", "taken"])
def test_a_kind_may_not_collide_with_a_view(kind):
    graph = cg.Graph("g")

    @graph.behavior
    def taken(v, msg): ...

    with pytest.raises(cg.DefinitionError, match="collides with the SQL view"):
        graph.behavior(lambda v, msg: None, kind=kind)


def test_running_a_notebook_cell_again_replaces_the_behaviour():
    graph = cg.Graph("g")
    for answer in (1, 2):

        @graph.behavior
        def node(v, msg, answer=answer):
            v.reply(answer)

    with graph.connect(":memory:") as g:
        assert g.ask("node/a", None) == 2


class Keyed(cg.State):
    Key: str = ""


class Required(cg.State):
    name: str


def keyed(v: cg.Vertex[Keyed], msg): ...
def required(v: cg.Vertex[Required], msg): ...
def listed(v: cg.Vertex[list], msg): ...
def stately(v: Keyed, msg): ...
def lonely(v): ...
async def awaiting(v, msg): ...
def forward(v, msg: "Nowhere"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (keyed, "'Key' of 'keyed' collides with the SQL column 'key'"),
        (required, "needs a default.*`name`"),
        (listed, "subclass of cg.State"),
        (stately, r"write v: cg.Vertex\[Keyed\]"),
        (lonely, "two arguments"),
        (awaiting, "plain function"),
        (forward, "Nowhere"),
    ],
)
def test_a_wrong_behaviour_is_refused_with_the_cause(function, words):
    with pytest.raises(cg.DefinitionError, match=words):
        cg.Graph("g").behavior(function)


def test_kinds_and_messages_can_be_renamed():
    graph = cg.Graph("g")

    class Ping(cg.Message, tag="ping"):
        pass

    class Pong(cg.Message):
        pass

    @graph.behavior(kind="server")
    def handle(v, msg: Ping | Pong):
        v.reply(msg)

    with graph.connect(":memory:") as g:
        assert g.ask("server/1", {"type": "ping"}) == {"type": "ping"}
        assert g.ask("server/1", {"type": "Pong"}) == {"type": "Pong"}


def test_an_app_needs_kafka():
    with pytest.raises(cg.InvalidValue, match="a worker needs Kafka"):
        cg.Graph("g").app()


def test_a_class_in_the_place_of_a_message_is_refused():
    class Deposit(cg.Message):
        pass

    with cg.connect("bank", ":memory:") as g, pytest.raises(cg.InvalidValue, match=r"an instance, like Deposit\("):
        g.send("account/a", Deposit)


def test_a_duration_may_be_text():
    graph = cg.Graph("alarms", epoch_every="250ms", snapshot_every="1h30m", keep="2 weeks")
    assert (graph.epoch_every, graph.snapshot_every.total_seconds(), graph.keep.days) == (0.25, 5400, 14)
    with pytest.raises(cg.DefinitionError, match=r"keep: '1 month' is not a duration"):
        cg.Graph("alarms", keep="1 month")

    graph = cg.Graph("alarms")

    @graph.behavior
    def alarm(v, msg):
        v.state["last"] = msg
        if msg == "set":
            v.timer("ring", "rang", after="2m")

    with graph.test() as g:
        assert isinstance(g, cg.Connection)
        g.send("alarm/a", "set")
        g.elapse(119)
        assert g.get("alarm/a") == {"last": "set"}
        g.elapse(1)
        assert g.get("alarm/a") == {"last": "rang"}
