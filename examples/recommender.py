"""Collaborative filtering on MovieLens (GroupLens; Harper and Konstan, 2015), as an ordinary class.

Each user's ratings are kept by user. How often two films were rated by one person is kept in parts, one a partition. A
recommendation multiplies the user's ratings by every part, and adds up the products.

    python examples/recommender.py ratings.csv.gz --user 7

runs it in memory. For Kafka, start `chronograph worker examples/recommender.py --url URL`, and add that --url.
"""

import argparse
import heapq
import os
from collections import Counter

import duckdb

import chronograph as cg

graph = cg.Graph("recommender")


@graph.program
class Recommender:
    ratings = cg.Partitioned(dict[int, float])
    together = cg.Partial(dict[int, dict[int, int]])

    def rate(self, user: int, film: int, rating: float) -> None:
        row = self.ratings[user]
        others = [] if film in row else list(row)
        row[film] = rating
        if others:
            self._pair(film, others)

    def _pair(self, film: int, others: list[int]) -> None:
        for other in others:
            for one, two in ((film, other), (other, film)):
                counts = self.together.setdefault(one, {})
                counts[two] = counts.get(two, 0) + 1

    def recommend(self, user: int, count: int = 10) -> list[tuple[int, float]]:
        row = self.ratings[user]
        parts = cg.everywhere(self._score, row)
        return best(parts, count)

    def _score(self, row: dict[int, float]) -> dict[int, float]:
        scores: dict[int, float] = {}
        for film, rating in row.items():
            for other, count in self.together.get(film, {}).items():
                if other not in row:
                    scores[other] = scores.get(other, 0) + rating * count
        return scores


def best(parts: list[dict[int, float]], count: int) -> list[tuple[int, float]]:
    total: Counter[int] = Counter()
    for part in parts:
        total.update(part)
    return heapq.nsmallest(count, total.items(), key=lambda entry: (-entry[1], entry[0]))


def ratings(path: str, films: int) -> list[tuple[int, int, float]]:
    """User, film and rating, in the order of time, for the films that were rated most."""
    query = """
        with ratings as (from read_csv($path)),
             popular as (select movieId from ratings group by 1 order by count(*) desc, 1 limit $films)
        select userId, movieId, rating from ratings semi join popular using (movieId) order by timestamp, 1, 2
    """
    return duckdb.sql(query, params={"path": path, "films": films}).fetchall()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="MovieLens's ratings.csv, gzipped or not")
    parser.add_argument("--user", type=int, default=7)
    parser.add_argument("--films", type=int, default=50, help="how many of the most rated films to take")
    parser.add_argument("--url", default=os.environ.get("CHRONOGRAPH_URL", ":memory:"))
    arguments = parser.parse_args()
    with graph.connect(arguments.url) as g:
        for user, film, rating in ratings(arguments.path, arguments.films):
            g.submit(Recommender.rate, user, film, rating)
        g.settle()
        for film, score in g.call(Recommender.recommend, arguments.user):
            print(f"film {film}: {score:,.1f}")


if __name__ == "__main__":
    try:
        main()
    except (cg.ChronographError, duckdb.Error) as error:
        raise SystemExit(f"error: {error}") from None
