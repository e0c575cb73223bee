"""Transfers money on three real brokers while workers and brokers fail, then checks that none was lost or doubled.

Each fault is printed as it ends, and a table of recovery times after every tenth. Unless all is well, the brokers'
data and all logs are kept.
"""

import argparse
import math
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from chronograph.broker import LocalKafka
from chronograph.client.connection import Connection
from scripts.faults import FAULTS, HANG_SECONDS, PARTITIONS, Cluster, Failure, schedule
from scripts.traffic import Traffic
from tests.support.bank import balances, bank
from tests.support.workers import Workers

SECONDS_A_FAULT = 8
"""A first guess, for the pace of the traffic."""
TARGETS = {"kill a worker": 15.0, "stop a worker": 3.0}

Recoveries = dict[str, list[float]]

CHECKS = {
    "money is conserved": """select (select coalesce(sum(balance), 0) from account)
        + (select coalesce(sum((message->>'amount')::bigint), 0) from in_flight)""",
    "versions have no gap": """select count(*) from (select 1 from events group by vertex
        having count(*) != max(version) or count(distinct version) != max(version))""",
    "each pair keeps its order": """select count(*) from (select sender_version <= lag(sender_version)
        over (partition by vertex, sender order by version) as back from events where sender is not null) where back""",
    "no effect lacks its cause": """select count(*) from events effect anti join events cause
        on cause.vertex = effect.sender and cause.version = effect.sender_version where effect.sender is not null""",
}


def check(g: Connection) -> None:
    snapshot = g.snapshot()
    for promise, query in CHECKS.items():
        if snapshot.sql(query).fetchall() != [(0,)]:
            raise Failure(f"it is not true that {promise}")


def print_table(recoveries: Recoveries) -> None:
    print("\nSeconds until every shard ran again:")
    for name, times in recoveries.items():
        target = f" (target {TARGETS[name]:g})" if name in TARGETS else ""
        print(
            f"{name:28} {len(times):3} times, median {statistics.median(times):4.1f}, worst {max(times):4.1f}{target}"
        )
    print(flush=True)


def inflict(cluster: Cluster, names: list[str], traffic: Traffic, deadline: float) -> Recoveries:
    recoveries: Recoveries = defaultdict(list)
    start = time.monotonic()
    for number, name in enumerate(names, 1):
        began = time.monotonic()
        if began > deadline:
            break
        # The transfers are to last as long as the faults.
        each = (began - start + 5 * SECONDS_A_FAULT) / (number + 4)
        traffic.spread_over(min((len(names) - number + 1) * each, deadline - began))
        print(f"{number:3}/{len(names)} at {began - start:4.0f} s, {name}: ", end="", flush=True)
        recoveries[name].append(seconds := cluster.suffer(name))
        traffic.require_well()
        print(
            f"{seconds:.1f} s (over after {time.monotonic() - began:.1f} s; {len(cluster.alive)} running; "
            f"{traffic.sent:,} transfers sent)",
            flush=True,
        )
        if number % 10 == 0 and number < len(names):
            print_table(recoveries)
        if number % 30 == 10:
            check(cluster.g)
    print_table(recoveries)
    return recoveries


def run(
    folder: Path,
    transfers: int,
    faults: int,
    seed: int,
    sorts: Collection[str] = FAULTS,
    minutes: float = math.inf,
) -> Recoveries:
    """Returns the recovery times, or raises `Failure`."""
    deadline, rng = time.monotonic() + 60 * minutes, random.Random(seed)
    names = schedule(faults, sorts, rng)
    with (
        LocalKafka(folder / "kafka", nodes=3) as kafka,
        Workers(folder) as workers,
        bank("bank", PARTITIONS).connect(kafka.url, timeout=HANG_SECONDS) as g,
    ):
        events = g.stored().log.describe(["bank.events"])["bank.events"]
        if (events.replicas, events.config["min.insync.replicas"]) != (3, "2"):
            raise Failure("the topics do not have three replicas with two in sync")
        cluster = Cluster(kafka, workers, g, rng)
        with Traffic(kafka.url, transfers, seed) as traffic:
            recoveries = inflict(cluster, names, traffic, deadline)
            traffic.finish(HANG_SECONDS)
        cluster.settle()
        check(g)
        if balances(g) != traffic.expected or sum(g.snapshot().steps) != 2 * transfers:
            raise Failure("a transfer was lost, or ran twice")
        print(f"All {transfers:,} transfers ran exactly once.", flush=True)
        return recoveries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--transfers", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no fault after so long")
    parser.add_argument("--skip", action="append", default=[], choices=FAULTS, help="leave out a sort of fault")
    parser.add_argument("--keep", action="store_true", help="keep the data and logs even if all is well")
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="fault-run-"))
    os.environ["CHRONOGRAPH_CACHE"] = str(folder / "cache")
    print(f"The data and logs are in {folder}", flush=True)
    sorts = [name for name in FAULTS if name not in arguments.skip]
    recoveries = run(folder, arguments.transfers, arguments.faults, arguments.seed, sorts, arguments.minutes)
    if (done := sum(map(len, recoveries.values()))) < arguments.faults:
        sys.exit(f"Only {done} of {arguments.faults} faults were made.")
    if missed := [name for name, seconds in TARGETS.items() if max(recoveries[name], default=0) > seconds]:
        sys.exit(f"A recovery missed its target: {', '.join(missed)}.")
    if not arguments.keep:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
