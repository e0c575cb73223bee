import gc
import io
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

import chronograph as cg
from chronograph.history.archive import Archive
from chronograph.history.rows import from_blocks
from chronograph.history.scope import Scope
from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import ChronographError
from chronograph.model.types import Link
from chronograph.wire.records import Record
from chronograph.wire.steps import StepBlock

from .world import Pay, World, rows, standard, value

TOTAL = "select (select sum(balance) from account), (select count(*) from edges)"


def fill(world: World, rounds: int = 1, amount: int = 1) -> None:
    for _ in range(rounds):
        world.run(*[(f"account/{n}", msg) for n in range(20) for msg in (Pay(amount), Link("account/0"))])


def files(cache: Path, pattern: str = "*") -> list[Path]:
    return sorted(cache.glob(f"*/{pattern}"))


def flip(path: Path, rng: random.Random) -> None:
    with path.open("r+b") as file:
        offset = rng.randrange(path.stat().st_size)
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)


def test_the_cache_is_private_and_a_new_reader_only_checks_it(stored: World, cache: Path) -> None:
    fill(stored, 3)
    stored.archive.close()
    assert (cache / stored.graph.uuid).stat().st_mode & 0o777 == 0o700
    before = {path: path.stat().st_ino for path in files(cache)}
    stored.log.readers = 0
    reader = stored.open()
    assert rows(reader.snapshot(), TOTAL) == [(60, 20)]
    reader.close()
    assert stored.log.readers == 1
    assert {path: path.stat().st_ino for path in files(cache)} == before


def test_small_snapshots_do_not_pile_up_files(stored: World, cache: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for number in range(300):
        stored.run((f"account/{number}", Pay(1)))
    assert files(cache) == []
    monkeypatch.setattr("chronograph.history.cache.RESTING_BYTES", 0)
    readers = [stored.open(), stored.open()]
    for number in range(40):
        stored.run((f"account/{number}", Pay(1)))
        assert sum(readers[number % 2].snapshot().steps) == 301 + number
    assert len(files(cache)) == 3 * stored.graph.partitions


HARMS: dict[str, Callable[[Path, random.Random], object]] = {
    "flipped": flip,
    "deleted": lambda path, _: path.unlink(),
    "emptied": lambda path, _: path.write_bytes(b""),
}


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("harm", HARMS)
def test_damage_at_any_time_is_mended_from_the_log(stored: World, cache: Path, harm: str) -> None:
    rng = random.Random(harm)
    fill(stored)
    early = stored.archive.snapshot()
    fill(stored, 4)
    for pattern in "*.steps.parquet", "*.edges.parquet", "*.marks.parquet", "*.json":
        unopened = stored.open().snapshot()
        for path in rng.sample(files(cache, pattern), 3):
            HARMS[harm](path, rng)
        assert rows(early, TOTAL) == [(20, 20)]
        assert len(unopened.history("account/3")) == 10
        assert rows(unopened, TOTAL) == [(100, 20)]
        assert stored.open().snapshot(at=early.position.at).states(["account/7"]) == [{"balance": 1}]


@pytest.mark.usefixtures("eager")
def test_a_relation_outlives_its_files_snapshot_and_archive(stored: World, cache: Path) -> None:
    fill(stored)
    relation = stored.archive.snapshot().sql("select count(*) from events")
    fill(stored, 3)
    shutil.rmtree(cache)
    assert rows(stored.archive.snapshot(), TOTAL) == [(80, 20)]
    assert files(cache, "*.parquet")
    stored.close()
    gc.collect()
    assert relation.fetchall() == [(40,)]


@pytest.mark.usefixtures("eager")
def test_a_relation_whose_file_changes_under_it_refuses_to_answer(stored: World, cache: Path) -> None:
    fill(stored)
    snapshot = stored.archive.snapshot()
    relation = snapshot.sql("select count(*) from events")
    flip(files(cache, "*.steps.parquet")[0], random.Random(0))
    with pytest.raises(duckdb.Error, match="ask again"):
        relation.fetchall()
    assert value(snapshot, "select count(*) from events") == 40


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("rounds", [1, 2, 3], ids=["shorter", "as long", "longer"])
def test_a_restored_backup_that_diverged_gets_its_own_answers(
    make_world: Callable[..., World], tmp_path: Path, rounds: int
) -> None:
    make_world(url=str(tmp_path / "original")).close()
    shutil.copy(tmp_path / "original", tmp_path / "restored")
    original, restored = make_world(url=str(tmp_path / "original")), make_world(url=str(tmp_path / "restored"))
    assert original.graph.uuid == restored.graph.uuid
    fill(original, 2)
    for _ in range(rounds):
        for number in range(20):
            restored.send(f"account/{number}", Pay(7))
        restored.settle()
    for _ in range(2):
        assert rows(restored.archive.snapshot(), TOTAL) == [(140 * rounds, 0)]
        assert rows(original.archive.snapshot(), TOTAL) == [(40, 20)]


@pytest.mark.usefixtures("eager")
def test_a_graph_in_memory_leaves_nothing_on_disk(
    world: World, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fill(world, 2)
    spill = value(world.archive.snapshot(), "select current_setting('temp_directory') from events limit 1")
    assert Path(spill).parent == tmp_path
    assert Path(spill).stat().st_mode & 0o777 == 0o700
    world.close()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.usefixtures("eager")
def test_a_cache_that_cannot_be_written_costs_only_a_warning(
    stored: World, cache: Path, caplog: pytest.LogCaptureFixture
) -> None:
    cache.write_text("in the way")
    fill(stored, 2)
    assert rows(stored.archive.snapshot(), TOTAL) == [(40, 20)]
    assert caplog.text.count("CHRONOGRAPH_CACHE") == 1


def test_after_close_a_snapshot_answers_what_needs_no_log(stored: World) -> None:
    fill(stored)
    snapshot = stored.archive.snapshot()
    stored.close()
    assert rows(snapshot, TOTAL) == [(20, 20)]
    with pytest.raises(ChronographError, match="closed"):
        snapshot.save("late")


@pytest.mark.usefixtures("eager")
def test_threads_and_readers_share_a_cache_that_keeps_being_deleted(stored: World, cache: Path) -> None:
    def ask(archive: Archive) -> None:
        for _ in range(6):
            snapshot = archive.snapshot()
            assert value(snapshot, "select count(*) from events") == sum(snapshot.steps)
            assert len(snapshot.history("account/1")) == sum(snapshot.steps) // 20

    with ThreadPoolExecutor() as pool:
        asked = [pool.submit(ask, archive) for archive in [stored.archive, stored.open()] * 2]
        for _ in range(6):
            fill(stored)
            shutil.rmtree(cache, ignore_errors=True)
        for future in asked:
            future.result()


def test_processes_fill_one_cache_at_once_without_importing_pandas(stored: World, cache: Path) -> None:
    for number in range(50):
        stored.send(f"account/{number}", Pay(2))
    stored.settle()
    program = """if True:
        import sys
        from chronograph.history.archive import Archive
        from chronograph.log.embedded.log import EmbeddedLog
        from chronograph.log.stored import StoredGraph

        archive = Archive(StoredGraph(EmbeddedLog(sys.argv[1], "world", 30), "world"), None)
        archive.snapshot()
        archive.close()
        print(Archive(archive._graph, None).snapshot().sql("select sum(balance) from account").fetchall())
        print("pandas" in sys.modules)
    """
    command = [sys.executable, "-c", program, stored.log.address]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [child.communicate()[0] for child in children] == ["[(100,)]\nFalse\n"] * 2
    assert len(files(cache)) == 3 * stored.graph.partitions


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_copy_shows_progress_only_on_a_terminal(
    world: World, terminal: bool, monkeypatch: pytest.MonkeyPatch
) -> None:
    class Stream(io.StringIO):
        def isatty(self) -> bool:
            return terminal

    monkeypatch.setattr("chronograph.history.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream := Stream())
    monkeypatch.setenv("TERM", "xterm")
    fill(world)
    assert ("Copying the history of world" in stream.getvalue()) == terminal


def test_coded_links_are_shared_checked_and_few(stored: World, cache: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("chronograph.history.cache.SHARED_LINKS_BYTES", 0)
    for number in range(6):
        assert Scope(stored.run(("puppet/a", Link(f"twin/{number}")))).topology.count_edges() == number + 1
    files = list(cache.glob("*/derived-*"))
    assert len(files) == 4
    with monkeypatch.context() as patch:
        patch.delattr("chronograph.history.coding.code")
        assert Scope(stored.open().snapshot()).topology.count_edges() == 6
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"twin/5", b"twin/6"))
    assert Scope(stored.open().snapshot()).arrays().ids[-1].as_py() == "twin/5"


def test_packed_links_become_the_rows_of_the_steps_they_stand_for(
    make_world: Callable[..., World], tmp_path: Path
) -> None:
    rng, world = random.Random(1), make_world(standard(partitions=1))
    world.run(("node/1", cg.Put({"kept": 1})))
    for _ in range(2):
        lines = ['{},"é""{}",{},{}'.format(*rng.choices(range(9), k=3), rng.choice(["", 1])) for _ in range(99)]
        (tmp_path / "edges.csv").write_text("\n".join(["a,b,t,w", *lines]))
        with cg.Graph("loaded", partitions=1).connect(":memory:") as g:
            g.load(tmp_path / "edges.csv", source="a", target="b", time="t")
            (bulk,) = [record for record in records(g.stored(), "commands") if record.key()]
        world.log.append(world.graph.topics.commands, 0, bulk.value(), bulk.key(), bulk.headers())
        world.run(("puppet/a", [["link", "node/1"], ["store", "table", "key", 1]]))
        world.run(("node/2", Link("node/3")))
    blocks = [StepBlock.decode(record.value()) for record in records(world.graph, "events")]
    assert sum(0 < len(block.links) < len(block.turns) for block in blocks) == 2
    assert from_blocks(blocks, 3, 7) == from_blocks([block.unpacked() for block in blocks], 3, 7)


def records(graph: StoredGraph, topic: str) -> list[Record]:
    bounds = graph.log.bounds(graph.places(getattr(graph.topics, topic)))
    return list(read(graph.log, dict(bounds)))


def test_an_algorithm_on_cached_links_imports_only_what_it_needs(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr("chronograph.history.cache.SHARED_LINKS_BYTES", 0)
    url = str(tmp_path / "log")
    with cg.connect("town", url) as g:
        g.link("node/a", "node/b")
        g.settle()
        g.snapshot()
    with cg.connect("town", url) as g:
        assert g.snapshot().count_edges() == 1
    script = f"""if True:
        import sys, chronograph as cg
        print(len(cg.algorithms.degrees(cg.connect("town", {url!r}).snapshot())))
        print(*{{"confluent_kafka", "duckdb", "fastavro", "pyarrow.parquet"}} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["2"]
