import itertools
import random
from collections.abc import Callable

import pytest

from chronograph.history.cut import Mark, consistent, until
from chronograph.history.moment import Moment
from chronograph.model.errors import InvalidValue, NotFound, Timeout
from chronograph.wire.steps import Ledger, StepBlock, Turn

from .world import START, Pay, World, rows, value


def block(ledger: Ledger, batch: list[tuple[int, int]], turns: list[Turn]) -> StepBlock:
    return StepBlock(ledger, batch, turns, *[b"[]"] * 15, None)


def random_logs(rng: random.Random, shards: int) -> list[list[StepBlock]]:
    logs: list[list[StepBlock]] = [[] for _ in range(shards)]
    sent, handled = ([[0] * shards for _ in range(shards)] for _ in range(2))
    for _ in range(8):
        members = rng.sample(range(shards), rng.randint(1, 2))
        for shard in members:
            sent[shard][rng.randrange(shards)] += rng.randint(0, 2)
        for shard, source in itertools.product(members, range(shards)):
            handled[shard][source] = rng.randint(handled[shard][source], sent[source][shard])
        batch = [(shard, len(logs[shard]) + 1) for shard in members]
        for shard, number in batch:
            logs[shard].append(block(Ledger(sent[shard].copy(), handled[shard].copy(), number), batch, []))
    return logs


def marks_of(blocks: list[StepBlock], shards: int) -> list[Mark]:
    marks = [Mark.origin(shards)]
    for number, one in enumerate(blocks):
        marks.append(marks[-1].after(one, number, number + 1, 0))
    return marks


def test_the_cut_is_the_greatest_of_all_consistent_ones() -> None:
    for seed in range(200):
        rng = random.Random(seed)
        logs = [blocks[: rng.randint(len(blocks) // 2, len(blocks))] for blocks in random_logs(rng, 3)]
        marks = [marks_of(blocks, 3) for blocks in logs]
        good = [
            kept
            for kept in itertools.product(*(range(len(blocks) + 1) for blocks in logs))
            if all(number <= kept[other] for s in range(3) for one in logs[s][: kept[s]] for other, number in one.batch)
            and all(marks[t][kept[t]].handled[s] <= marks[s][kept[s]].sent[t] for s in range(3) for t in range(3))
        ]
        assert [mark.blocks for mark in consistent(marks)] == list(map(max, zip(*good, strict=True))), seed


def test_a_moment_cuts_inside_a_turn_and_skips_empty_blocks() -> None:
    turns = [[], [Turn(2, 1000, 0), Turn(4, 1998, 0)], [], [Turn(1, 5000, 0)]]
    marks = marks_of([block(Ledger([0], [0], number), [], some) for number, some in enumerate(turns, 1)], 1)
    assert [until(marks, marks[-1], micros)[0] for micros in range(6)] == [0, 4, 6, 6, 6, 7]
    assert until(marks, marks[-1], 1) == (4, 2)
    assert until(marks, marks[2], 9) == (6, 2)


def check_money_and_causes(snapshot: Moment) -> int:
    paid_in, held, flying, orphans = rows(
        snapshot,
        """select
            (select coalesce(sum(command.amount::int), 0) from events where sender is null),
            (select coalesce(sum(balance), 0) from account),
            (select coalesce(sum(message.amount::int), 0) from in_flight),
            (select count(*) from (from events where sender is not null) effect
                anti join events cause on cause.vertex = effect.sender and cause.version = effect.sender_version)""",
    )[0]
    assert (held + flying, orphans) == (paid_in, 0)
    return int(flying)


@pytest.mark.parametrize("seed", range(2))
def test_money_is_conserved_whatever_is_visible_and_at_any_moment(
    seed: int, make_world: Callable[..., World], request: pytest.FixtureRequest
) -> None:
    if seed:
        request.getfixturevalue("eager")
    rng, world = random.Random(seed), make_world(workers=2 + seed)
    topics, accounts = world.graph.topics, [f"account/{number}" for number in range(12)]
    for _ in range(40):
        for _ in range(rng.randint(0, 4)):
            world.send(rng.choice(accounts), Pay(rng.randint(1, 99), tuple(rng.choices(accounts, k=rng.randint(0, 5)))))
        world.batch(rng.randrange(2 + seed))
    ends, snapshots = world.ends(topics.events), []
    world.log.veils = veils = dict.fromkeys(ends, 0)
    while veils != ends:
        veils |= {place: min(end, veils[place] + rng.randint(0, 6)) for place, end in ends.items()}
        snapshots.append(world.archive.snapshot())
    for earlier, later in itertools.pairwise(snapshots):
        assert all(before <= after for before, after in zip(earlier.steps, later.steps, strict=True))
    moments = [world.archive.snapshot(at=rng.randrange(START + 20_000, world.now) // 1000) for _ in range(6)]
    assert any(list(map(check_money_and_causes, snapshots)))
    assert any(list(map(check_money_and_causes, moments)))
    veils.clear()
    assert check_money_and_causes(world.run()) == 0


def test_timers_commands_and_letters_sent_again_are_never_in_flight(world: World) -> None:
    first = world.run(("puppet/a", [["timer", "soon", [["set", "rang", True]], 0.001]]))
    world.now += 10**9
    world.send("puppet/b", [["set", "again", True]], sender=("puppet/a", 1))
    assert world.run(("puppet/c", [])).state("puppet/a") == {"rang": True}
    assert rows(world.archive.snapshot(at=first.position.at), "from in_flight") == []


def test_in_flight_waits_for_messages_that_show_later_than_their_steps(make_world: Callable[..., World]) -> None:
    world = make_world(workers=4)
    world.send("account/a", Pay(5, ("account/c",)))
    next(worker for worker in range(4) if world.batch(worker))
    world.log.veils = dict.fromkeys(world.ends(world.graph.topics.messages), 0)
    snapshot = world.archive.snapshot()
    assert value(snapshot, "select count(*) from events") == 1
    with pytest.raises(Timeout, match="in flight"):
        snapshot.sql("from in_flight")
    world.log.veils = {}
    assert rows(snapshot, "from in_flight") == [("account/a", "account/c", '{"type":"Pay","amount":5,"route":[]}')]


def test_a_snapshot_never_stops_short_of_its_floor(world: World, monkeypatch: pytest.MonkeyPatch) -> None:
    floor = world.run(("account/a", Pay(1))).steps
    reader = world.open()
    world.log.veils = dict.fromkeys(world.ends(world.graph.topics.events), 0)
    assert sum(reader.snapshot().steps) == 0
    with pytest.raises(Timeout, match="still open"):
        reader.snapshot(floor)
    world.log.timeout = 60
    monkeypatch.setattr("time.sleep", lambda _: world.log.veils.clear())
    assert reader.snapshot(floor).steps == floor


def test_a_block_in_parts_counts_only_once_it_is_whole(world: World) -> None:
    for number in range(6):
        world.send("puppet/a", [["store", "big", str(number), "x" * 500_000]])
    world.settle()
    ends = world.ends(world.graph.topics.events)
    assert max(ends.values()) > 2
    for shown in range(max(ends.values())):
        world.log.veils = dict.fromkeys(ends, shown)
        assert sum(world.archive.snapshot().steps) == 0
    world.log.veils = {}
    assert len(world.archive.snapshot().state("puppet/a")["big"]) == 6


def test_a_moment_before_the_first_step_points_to_as_of(world: World) -> None:
    world.run(("account/a", Pay(1)))
    with pytest.raises(NotFound, match="as_of"):
        world.archive.snapshot(at=START // 1000 - 1)


def test_a_saved_snapshot_never_changes(world: World) -> None:
    world.run(("account/a", Pay(1)))
    future = world.archive.snapshot(at=2 * START // 1000)
    future.save("one")
    world.archive.snapshot().save("one")
    with pytest.raises(InvalidValue, match="another name"):
        world.run(("account/a", Pay(1))).save("one")
    saved = world.open().saved("one")
    assert (saved.state("account/a"), saved.at, saved.offsets) == ({"balance": 1}, future.at, future.offsets)
    assert repr(saved) == f"<Snapshot of 'world' at {future.at.isoformat()}: 1 step>"
    with pytest.raises(NotFound, match="it has 'one'"):
        world.archive.saved("two")
