"""Each failure is kept with its cause, hurts nothing else, and can be sent again."""

import pytest

import chronograph as cg
from chronograph.client.letters import Letters
from tests.support.bank import Deposit, Withdraw, balances, bank
from tests.support.scripted import Scripted

DEPOSIT = b'{"type": "Deposit", "amount": 1}'

BAD_RECORDS = [
    (b"account/a", b'{"type": "Withdraw", "amount": 99}', None, "raised", "insufficient funds"),
    (b"account/a", b'{"type": "Dep', None, "unreadable", "not valid JSON"),
    (b"account/a", b'"\xff"', None, "unreadable", "value is not UTF-8"),
    (b"account/a", b'"\\ud800 alone"', None, "unreadable", "surrogate"),
    (b"account/a", b"", None, "unreadable", "no value"),
    (b"account/\xff", DEPOSIT, None, "unreadable", "key is not UTF-8"),
    (b"alice", DEPOSIT, None, "unreadable", "has no kind"),
    (None, DEPOSIT, None, "missing key", "no key"),
    (b"acount/a", DEPOSIT, None, "unknown kind", "'acount' has no behaviour; this graph has 'account'"),
    (b"account/a", b'{"type": "Deposit", "amout": 1}', None, "wrong message", "unknown field `amout`"),
    (b"account/a", b'{"type": "Deposit", "amount": "1"}', None, "wrong message", "$.amount"),
    (b"account/a", b'{"amount": 1}', None, "wrong message", "`type`"),
    (b"account/a", DEPOSIT, [("chronograph-time", b"noon")], "unreadable", "ISO 8601"),
    (b"account/a", DEPOSIT, [("chronograph-op", b"drop")], "unreadable", "chronograph-op"),
    (b"account/a", b'{"label": 1}', [("chronograph-op", b"link")], "bad value", "no valid link"),
    (b"account/a", b"[" * 101 + b"]" * 101, None, "over a limit", "nested"),
    (b"account/a", b'"%b"' % (b"x" * 3_500_000), None, "over a limit", "limit of 1,048,576"),
]


def produce(g, key, value, headers=None, partition=0):
    graph = g.stored()
    graph.log.append(graph.topics.commands, partition, value, key, headers)


@pytest.mark.parametrize("partition", [0, 1])  # One of them is the wrong partition, so its records are forwarded.
def test_bad_records_become_letters_and_their_neighbours_run(connect, name, partition):
    g = connect(bank(name))
    for key, value, headers, _, _ in BAD_RECORDS:
        produce(g, key, value, headers, partition)
        produce(g, b"account/a", DEPOSIT, None, partition)
    with pytest.raises(cg.StepsFailed, match=f"{len(BAD_RECORDS)} steps failed"):
        g.settle()
    assert balances(g) == {"a": len(BAD_RECORDS)}
    letters = sorted(g.dead_letters(), key=lambda letter: letter.offset)
    for number, (letter, (key, value, _, cause, words)) in enumerate(zip(letters, BAD_RECORDS, strict=True)):
        assert (letter.cause, letter.partition, letter.offset, letter.key) == (cause, partition, 2 * number, key)
        assert words in letter.error
        assert letter.value == (value if len(value) < 3_000_000 else None)
    assert "bank.py" in letters[0].traceback
    history = g.history("account/a")
    assert [step.version for step in history] == list(range(1, len(history) + 1))


def test_a_lone_message_type_still_needs_its_tag():
    graph = cg.Graph("g")

    @graph.behavior
    def account(v, msg: Deposit): ...

    with graph.connect(":memory:") as g, pytest.raises(cg.StepFailed, match="`type`"):
        g.ask("account/a", {"amount": 1})


def test_an_oversized_state_fails_its_step(step):
    step("node/a", lambda v: v.state.update(text="x" * 1_000_000))
    with pytest.raises(cg.StepFailed, match=r"state is 2,000,011 bytes.*v\.table"):
        step("node/a", lambda v: v.state.update(text=v.state["text"] * 2))
    assert [letter.cause for letter in step.g.dead_letters()] == ["over a limit"]
    assert len(step.g.get("node/a")["text"]) == 1_000_000


def test_a_letter_is_sent_again_once(connect, name):
    g = connect(bank(name))
    g.send("account/a", Withdraw(5), time="2020-01-01T00:00:00Z")
    produce(g, None, DEPOSIT)
    produce(g, b"account/c", b"{")
    produce(g, b"account/d", b"{")
    g.send("account/a", Deposit(7))
    g.settle(strict=False)
    letters = {letter.vertex: letter for letter in g.dead_letters()}
    with pytest.raises(cg.InvalidValue, match="no key; give it a target"):
        g.resend([letters[None]])
    g.resend([letters["account/a"]])
    g.resend([letters[None].id], target="account/b")
    g.resend([letters["account/c"]], msg=Deposit(3))
    g.discard([letters["account/d"]])
    with pytest.raises(cg.InvalidValue, match="resent already"):
        g.resend([letters["account/a"]])
    g._session.letters.resend([letters["account/a"]], None, None)  # As after a crash before it was marked.
    g.settle()
    assert balances(g) == {"a": 2, "b": 1, "c": 3}
    assert g.history("account/a")[-1].time.year == 2020
    assert g.dead_letters() == []
    assert sorted(letter.status for letter in g.dead_letters(closed=True)) == ["discarded", *["resent"] * 3]


def test_a_message_waits_for_new_code_and_keeps_its_sender(tmp_path):
    step = Scripted()
    with step.graph.connect(tmp_path / "g") as step.g:
        step("node/a", lambda v: v.send("echo/1", "hello"))

    @step.graph.behavior
    def echo(v, msg):
        v.reply(msg)

    with step.graph.connect(tmp_path / "g") as step.g:
        step.g.resend(step.g.dead_letters())
        assert step.got("node/a") == [["echo/1", "hello"]]
        assert [(entry.sender, bool(entry.error)) for entry in step.g.history("echo/1")] == [
            ("node/a", True),
            ("node/a", False),
        ]


@pytest.mark.parametrize(
    ("start", "heard"),
    [
        (lambda v: v.timer("soon", "due", after=0), ["due"]),
        (lambda v: v.notify("due"), ["due"]),
        (lambda v: v.send(v.id, "due"), ["due", "reply"]),
    ],
    ids=["timer", "notification", "message"],
)
def test_a_step_that_is_sent_again_replies_only_if_it_would_have(start, heard):
    graph = cg.Graph("echoes", 1, params={"mended": False})

    @graph.behavior
    def echo(v, msg):
        if msg == "start":
            start(v)
            return
        assert v.params["mended"]
        v.state.setdefault("heard", []).append(msg)
        if msg == "due":
            v.reply("reply")

    with graph.test() as g:
        g.send("echo/a", "start")
        for mended in (False, True):
            g.settle(strict=False)
            g.set("mended", mended)
            g.resend(g.dead_letters())
        g.settle()
        with g.replay("again", graph=graph) as replay:
            replay.settle(strict=False)
            assert g.get("echo/a") == replay.get("echo/a") == {"heard": heard}


def test_closing_a_letter_reads_no_other_again_and_sees_other_connections(tmp_path, monkeypatch):
    with bank().connect(tmp_path / "g") as g, cg.connect(g.name, g.url) as other:
        for number in range(50):
            g.send(f"account/{number}", Withdraw(1))
        g.settle(strict=False)
        letters = g.dead_letters()
        other.discard(letters[:1])
        offsets, read = [], Letters._read
        monkeypatch.setattr(Letters, "_read", lambda it, *range: offsets.append(range) or read(it, *range))
        with pytest.raises(cg.InvalidValue, match="discarded already"):
            g.discard(letters[:1])
        for letter in letters[1:]:
            g.discard([letter])
        assert sum(end - start for start, end in offsets) <= 2 * len(letters)
        assert g.dead_letters() == other.dead_letters() == []
