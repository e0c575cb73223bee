"""`g.call` and `g.submit`: routing, failures, changed code and a kill."""

import random
from contextlib import suppress

import pytest

import chronograph as cg
from chronograph.wire.records import partition_of
from tests.programs import ledger
from tests.programs.ledger import Ledger
from tests.programs.support import define
from tests.support.workers import eventually, owners

graph = cg.Graph("calls", 4)


@graph.program
class Steps:
    n = cg.Partitioned(int)
    m = cg.Partitioned(int)
    mine = cg.Partial(int)

    def divide(self, key):
        self.n[key] += 1
        self.m[key] += 1
        self.m[key] += 1 // self.n[key, "divisor"] if key == "first" else 1 // (self.m[key] - 1)

    def set(self, key, value):
        name = key
        self.n[name] = self.n[name] * 10 + value

    def get(self, key):
        return self.n[key], self.m[key]

    def count(self):
        self.mine += 1

    def counts(self, divisor=1, after=1):
        self.n["asked"] += 1
        parts = cg.everywhere(self._share, divisor)
        self.mine += 100 * (not after)
        return [part // after for part in parts]

    def _share(self, divisor):
        return self.mine // divisor

    def wait(self, timeout):
        return timeout

    def forever(self):
        return self.n[0] + self.forever()


@pytest.fixture
def g():
    with graph.connect(":memory:") as g:
        yield g


def test_a_late_exception_reaches_the_caller_and_is_a_dead_letter(g):
    with pytest.raises(
        cg.StepFailed, match=r"(?s)ZeroDivisionError.*test_calls.py\", line \d+, in divide\n +self.m\[key\] \+= 1 //"
    ):
        g.call(Steps.divide, "a")
    assert g.call(Steps.get, "a") == (1, 0), "the step that failed left nothing, and the one before it stands"
    assert [letter.vertex for letter in g.dead_letters()] == ["steps_m/a"]


def test_a_dead_letter_goes_on_from_its_step(g):
    g.submit(Steps.divide, "first")
    with pytest.raises(cg.StepsFailed, match="ZeroDivisionError"):
        g.settle()
    g.call(Steps.set, ("first", "divisor"), 1)
    g.resend(g.dead_letters())
    g.settle()
    assert g.call(Steps.get, "first") == (1, 2)


def test_failures_in_and_after_everywhere(g):
    with pytest.raises(cg.StepFailed, match=r"(?s)ZeroDivisionError.*in counts"):
        g.call(Steps.counts, after=0)
    assert len(g.dead_letters()) == 1
    stores = [replica.store for replica in g._session.runner._runner._replicas.values()]
    assert not any(cell.extras and cell.extras.memos for store in stores for cell in store.cells.values())
    with pytest.raises(cg.StepFailed, match=r"(?s)ZeroDivisionError.*in _share"):
        g.call(Steps.counts, 0)
    assert g.call(Steps.counts) == [0] * 4


def test_calls_to_one_key_keep_their_order_and_take_one_step(g):
    for digit in range(1, 8):
        g.submit(Steps.set, "k", digit)
    assert g.call(Steps.get, "k") == (1234567, 0)
    assert g.snapshot().sql("select count(*) from events").fetchall() == [(7 + 2,)]


def test_there_is_one_partial_instance_a_partition(g):
    for _ in range(12):
        g.submit(Steps.count)
    g.settle()
    assert g.call(Steps.counts) == [3] * 4
    instances = g.snapshot().sql("select id from steps").fetchall()
    assert sorted(partition_of(address.encode(), 4) for (address,) in instances) == [0, 1, 2, 3]


def test_mistakes_in_a_call(g):
    with pytest.raises(cg.StepFailed, match=r"get\(\) missing 1 required positional argument: 'key'"):
        g.call(Steps.get)
    with pytest.raises(cg.NotFound, match=r"Ledger\.pay is not a method of a class that is registered"):
        g.call(Ledger.pay)
    with pytest.raises(cg.InvalidValue, match="by position"):
        g.call(Steps.wait, timeout=5)
    assert g.call(Steps.wait, 3, timeout=30) == 3
    with pytest.raises(cg.StepFailed, match="Steps has no method '__class__'"):
        g.ask("steps/0", {"call": "__class__"})
    with pytest.raises(cg.StepFailed, match="RecursionError"):
        g.call(Steps.forever)
    with cg.connect("calls", ":memory:") as bare, pytest.raises(cg.NotFound, match="takes the graph's code"):
        bare.submit(Steps.count)


VERSION = """
@graph.program
class Job:
    n = cg.Partitioned(int)

    def run(self):
        {}
        self.n[1] += 1
        self.n[2] += amount // DIVISOR
"""


def test_a_call_does_not_go_on_under_changed_code(tmp_path):
    def connect(line, divisor=1):
        graph = cg.Graph("job")
        return define(graph, VERSION.format(line), DIVISOR=divisor)["Job"], graph.connect(tmp_path / "log")

    job, g = connect("amount = 5", divisor=0)
    with g, pytest.raises(cg.StepFailed):
        g.call(job.run)
    with connect("amount = 6")[1] as g:
        g.resend(g.dead_letters())
        with pytest.raises(cg.StepsFailed, match=r"Job\.run has changed since this call began"):
            g.settle()
    with connect("'Words and layout do not count.'\n\n        amount = (5)  # Nor do comments.")[1] as g:
        g.resend(g.dead_letters())
        g.settle()
        assert g.get(["job_n/1", "job_n/2"]) == [{"value": 1}, {"value": 5}]


def test_kafka_with_three_workers_and_a_kill(kafka, workers, name):
    rng, plain = random.Random(1), Ledger()
    calls = [ledger.draw(rng, number) for number in range(600)]
    victim, *_ = [workers.process(ledger.__file__, kafka.url, LEDGER_GRAPH=name) for _ in range(3)]
    with ledger.define(name).connect(kafka.url) as g:
        eventually(lambda: len(owners(g)) == 3)
        for call in calls:
            g.submit(Ledger.pay, *call)
            with suppress(ValueError):
                plain.pay(*call)
            if call[0] == 400:
                g.flush()
                eventually(lambda: all(shard.steps for shard in g.status()))
                victim.kill()
        g.settle(strict=False)
        assert g.call(Ledger.report) == plain.report()
        audits = g.snapshot().sql("select key::int, value::int from ledger_audits order by 1").fetchall()
        assert audits == [(number, 1) for number, _, amount in calls if amount % 5 == 0]
        assert len(g.dead_letters()) == sum(amount == 13 for *_, amount in calls)
        with pytest.raises(cg.StepFailed, match="as planned"):
            g.call(Ledger.pay, 0, [1, 2, 3], 13)
