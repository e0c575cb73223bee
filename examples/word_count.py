"""Word count with a trigger and an accumulator. The counts follow the text as its lines are changed or removed.

    python examples/word_count.py ANY.txt

runs it in memory. For Kafka, start any number of `chronograph worker examples/word_count.py --url URL`, and add that
--url.
"""

import argparse
import os
import re
from collections import Counter
from pathlib import Path

import chronograph as cg

graph = cg.Graph("words")


def words_of(text: str) -> Counter[str]:
    return Counter(re.findall("[a-z]+", text.lower()))


@graph.trigger("line", field="text")
def split(v, old: str | None, new: str) -> None:
    before, after = words_of(old or ""), words_of(new)
    for word, times in after.items():
        if word not in before:
            v.link(f"word/{word}")
        if times != before[word]:
            v.contribute(f"word/{word}", "count", times)
    for word in before:
        if word not in after:
            v.unlink(f"word/{word}")  # This takes the contribution back.


@graph.accumulator("word", "count")
def count(v, parts) -> None:
    # Adding up all the parts would give the same, at a cost that grows with the number of lines.
    change = sum((new or 0) - (old or 0) for old, new in parts.changed.values())
    v.state["count"] = v.state.get("count", 0) + change


def put_lines(g, lines: list[str]) -> None:
    for number, line in enumerate(lines, 1):
        g.put(f"line/{number}", {"text": line})
    g.settle()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path, help="a text in UTF-8")
    parser.add_argument("--url", default=os.environ.get("CHRONOGRAPH_URL", ":memory:"))
    arguments = parser.parse_args()
    lines = arguments.path.read_text("utf-8-sig").splitlines()
    with graph.connect(arguments.url) as g:
        put_lines(g, lines)
        counts = "(select key as word, (state->>'count')::int as count from vertices where kind = 'word')"
        snap = g.snapshot()
        print(snap.sql(f"select sum(count) as words, count(*) as different from {counts} where count > 0"))
        print(snap.sql(f"from {counts} order by count desc, word limit 10"))


if __name__ == "__main__":
    try:
        main()
    except (cg.ChronographError, OSError, UnicodeDecodeError) as error:
        raise SystemExit(f"error: {error}") from None
