"""The main job on real input: the Bitcoin OTC ratings, two workers, and a kill."""

import subprocess
import sys

import duckdb
import pytest

from examples import trust
from tests.support.workers import ROOT, eventually, owners


@pytest.fixture
def path(data):
    return str(data / "snap-bitcoin-otc" / "soc-sign-bitcoinotc.csv.gz")


def test_every_members_ratings_equal_the_files_after_a_kill(kafka, workers, path):
    ratings = list(trust.ratings(path))
    victim, _ = (workers.process(ROOT / "examples" / "trust.py", kafka.url) for _ in range(2))
    with trust.graph.connect(kafka.url) as g:
        eventually(lambda: len(owners(g)) == 2 and g.get([f"member/{n}" for n in range(100)]))
        for number, (rater, rate, time) in enumerate(ratings):
            g.send(rater, rate, time=time)
            if number == len(ratings) // 2:
                g.flush()
                eventually(lambda: all(shard.steps for shard in g.status()))
                victim.kill()
        g.settle()
        snap = g.snapshot()
        live = snap.sql("select key, received, total from member where received > 0").fetchall()
        assert snap.sql("select count(*) from member").fetchall() == [(5881,)]
        assert snap.sql("select count(*), sum(count) from edges").fetchall() == [(35_592, 35_592)]
    query = "select column1::varchar, count(*), sum(column2) from read_csv(?, header = false) group by 1"
    assert sorted(live) == sorted(duckdb.sql(query, params=[path]).fetchall())


def test_the_script_counts_nothing_twice_when_run_again(path, tmp_path):
    command = [sys.executable, ROOT / "examples" / "trust.py", path, "--url", tmp_path / "trust"]
    for _ in range(2):
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout.replace("│", " ").split()
        assert printed[printed.index("5881") + 1] == "35592"
