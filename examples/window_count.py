"""Counts words in windows of lines, here of Alice's Adventures in Wonderland (Lewis Carroll; Project Gutenberg).

    python examples/window_count.py 11-0.txt

runs it in memory. For Kafka, start `chronograph worker examples/window_count.py --url URL`, and add that --url.
"""

import argparse
import os
import re
from collections import Counter
from pathlib import Path

import chronograph as cg

graph = cg.Graph("window_count")

LINES = 100
"""In a window."""


@graph.program
class WindowCount:
    counts = cg.Partitioned(Counter[str])

    def add(self, number: int, line: str) -> None:
        self.counts[number // LINES].update(words(line))

    def top(self, windows: range, count: int = 5) -> list[tuple[str, int]]:
        """The commonest words of some windows together, so that a window can slide."""
        total: Counter[str] = Counter()
        for window in windows:
            total += self.counts[window]
        return sorted(total.items(), key=lambda entry: (-entry[1], entry[0]))[:count]

    def trend(self, word: str, windows: range) -> list[int]:
        return [self.counts[window][word] for window in windows]


def words(line: str) -> list[str]:
    return re.findall("[a-z]+", line.lower())


def read_lines(path: str | Path) -> list[str]:
    return Path(path).read_text(encoding="utf-8-sig").splitlines()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="a text in UTF-8")
    parser.add_argument("--word", default="alice", help="the word to follow through the windows")
    parser.add_argument("--url", default=os.environ.get("CHRONOGRAPH_URL", ":memory:"))
    arguments = parser.parse_args()
    lines = read_lines(arguments.path)
    windows = range(-(-len(lines) // LINES))
    with graph.connect(arguments.url) as g:
        for number, line in enumerate(lines):
            g.submit(WindowCount.add, number, line)
        g.settle()
        print("Commonest:", ", ".join(f"{word} {count}" for word, count in g.call(WindowCount.top, windows)))
        print(f"{arguments.word}, every {LINES} lines:", *g.call(WindowCount.trend, arguments.word.lower(), windows))


if __name__ == "__main__":
    try:
        main()
    except (cg.ChronographError, OSError, UnicodeDecodeError) as error:
        raise SystemExit(f"error: {error}") from None
