"""A live trust network over the Bitcoin OTC ratings (Kumar, Spezzano, Subrahmanian and Faloutsos, 2016; SNAP).

Each rating is a command to the rater, who links to the rated member and tells them.

    python examples/trust.py soc-sign-bitcoinotc.csv.gz

runs it in memory, on that file from SNAP. For Kafka, start any number of
`chronograph worker examples/trust.py --url URL`, and add that --url.
"""

import argparse
import os
from collections.abc import Iterator
from datetime import UTC, datetime

import duckdb

import chronograph as cg

graph = cg.Graph("trust")


class Member(cg.State):
    given: int = 0
    received: int = 0
    total: int = 0


class Rate(cg.Message):
    member: str
    rating: int


class Rated(cg.Message):
    rating: int


@graph.behavior
def member(v: cg.Vertex[Member], msg: Rate | Rated) -> None:
    match msg:
        case Rate(other, rating):
            v.state.given += 1
            v.link(other, "rated", {"rating": rating})
            v.send(other, Rated(rating))
        case Rated(rating):
            v.state.received += 1
            v.state.total += rating


def ratings(path: str) -> Iterator[tuple[str, Rate, datetime]]:
    """The file's rows are rater, rated, rating and epoch seconds."""
    columns = {"rater": "varchar", "rated": "varchar", "rating": "integer", "seconds": "double"}
    for rater, rated, rating, seconds in duckdb.read_csv(path, columns=columns).fetchall():
        yield f"member/{rater}", Rate(f"member/{rated}", rating), datetime.fromtimestamp(seconds, UTC)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="the ratings, as CSV, gzipped or not")
    parser.add_argument("--url", default=os.environ.get("CHRONOGRAPH_URL", ":memory:"))
    arguments = parser.parse_args()
    with graph.connect(arguments.url) as g:
        for rater, rate, time in ratings(arguments.path):
            # With an id, running this again after an interruption counts no rating twice.
            g.send(rater, rate, time=time, id=f"{rate.member} {time.timestamp()}")
        g.settle()
        snap = g.snapshot()
        print(snap.sql("select count(*) as members, sum(received) as ratings from member"))
        print("The most trusted:")
        print(snap.sql("select key, received, total from member order by total desc limit 5"))


if __name__ == "__main__":
    try:
        main()
    except (cg.ChronographError, duckdb.Error) as error:
        raise SystemExit(f"error: {error}") from None
