"""The crawler, on local sites."""

import gzip
import itertools
import os
import subprocess
import sys
import threading
from collections import Counter
from urllib.parse import unquote

import networkx as nx

from examples import crawler
from tests.calls.web import Web
from tests.support.workers import ROOT, eventually

SCRIPT = ROOT / "examples" / "crawler.py"
ARTICLES = int(os.environ.get("CHRONOGRAPH_CRAWL_ARTICLES", 400))
"""The site has this many of the articles with the most links. There are 4,589."""


def html(title, *hrefs):
    links = "".join(f'<a href="{href}">link</a>' for href in hrefs)
    return 200, {"Content-Type": "text/html"}, f"<title>{title}</title>{links}".encode()


def site(pages):
    return Web(lambda request: pages.get(request.path, (404, {}, b"")))


def test_wikispeedia_on_kafka_with_a_kill_half_way(kafka, workers, data):
    with gzip.open(data / "snap-wikispeedia" / "links.tsv.gz", "rt") as file:
        whole = nx.DiGraph(line.split() for line in file if line.strip() and not line.startswith("#"))
    wiki = whole.subgraph(sorted(whole, key=lambda name: (-whole.degree(name), name))[:ARTICLES]).copy()
    pages = {f"/wiki/{name}": html(unquote(name), *(f"/wiki/{to}" for to in wiki[name])) for name in wiki}
    pages["/robots.txt"] = 200, {}, b"User-agent: *\nDisallow: /wiki/S"
    allowed = wiki.subgraph(name for name in wiki if not name.startswith("S"))
    reached = {"Europe", *nx.descendants(allowed, "Europe")}
    killed = threading.Event()

    def answer(request):
        if len(web.seen) > len(reached) // 2:
            killed.wait(60)
        return pages.get(request.path, (404, {}, b""))

    with Web(answer) as web, crawler.graph.connect(kafka.url) as g:
        victim = workers.process(SCRIPT, kafka.url)
        eventually(g.is_running)
        crawler.start(g, [f"{web.origin}/wiki/Europe"], delay=0, limit=10_000)
        g.flush()
        eventually(lambda: len(web.seen) > len(reached) // 2, timeout=200)
        victim.end()
        killed.set()
        assert len(web.seen) < len(reached)
        workers.process(SCRIPT, kafka.url)
        g.settle(timeout=200)
        snap, prefix = g.snapshot(), f"page/{web.origin}/wiki/"
        assert set(snap.sql("select id, status, title, version from page join vertices using (id)").fetchall()) == {
            (prefix + name, 200, unquote(name), 1) for name in reached
        }
        assert set(snap.sql("select source, target, count from edges").fetchall()) == {
            (prefix + source, prefix + target, 1) for source, target in wiki.out_edges(reached)
        }
    requests = Counter(request.path for request in web.seen)
    assert requests.keys() == {"/robots.txt", *(f"/wiki/{name}" for name in reached)}
    assert requests["/robots.txt"] == requests["/wiki/Europe"] == 1
    print(f"{len(reached)} pages, {len(wiki.out_edges(reached))} links, {requests.total()} requests")


def test_it_keeps_to_its_sites_their_rules_and_the_delay():
    first, second = {}, {}
    with site(first) as one, site(second) as two, site({}) as stranger, Web() as down:
        down.play((503, {"Retry-After": "86400"}, b""))
        junk = "mailto:a", "http://[", "#top", "/" + "x" * 9000
        first |= {
            "/robots.txt": (200, {}, b"User-agent: *\nDisallow: /private"),
            "/": html(
                "One", "away", "sneak", "é", "/private", "gone", "huge", two.origin + "/b", stranger.origin, *junk
            ),
            "/away": (302, {"Location": f"{stranger.origin}/there"}, b""),
            "/sneak": (301, {"Location": "/private/too"}, b""),
            "/%C3%A9": (200, {"Content-Type": "text/plain"}, b'<a href="/no-link">'),
            "/huge": (200, {}, bytes(5 * 2**20)),
        }
        second |= {"/": html("Two"), "/b": html("B")}
        with crawler.graph.connect(":memory:") as g:
            crawler.start(g, [f"{web.origin}/" for web in (one, two, down)], delay=0.02, limit=100)
            g.settle(strict=False)
            assert "max_bytes" in g.get(f"page/{one.origin}/huge").error
            assert g.get(f"page/{one.origin}/gone").status == 404
            assert set(g.snapshot().sql("select target from edges where label = 'redirect'").fetchall()) == {
                (f"page/{stranger.origin}/there",),
                (f"page/{one.origin}/private/too",),
            }
            assert len(g.dead_letters()) == 2
    paths = {web: [request.path for request in web.seen] for web in (one, two, stranger, down)}
    assert paths[one] == ["/robots.txt", "/", "/away", "/sneak", "/%C3%A9", "/gone", "/huge"]
    assert (sorted(paths[two]), paths[stranger], paths[down]) == (["/", "/b", "/robots.txt"], [], ["/robots.txt"])
    assert all(later.at - earlier.at >= 0.02 for earlier, later in itertools.pairwise(one.seen))


def test_the_script_stops_at_its_limit_and_goes_on_with_a_higher_one(tmp_path):
    with site({f"/{number}": html(number, f"/{number + 1}") for number in range(9)}) as web:
        for pages in 3, 5:
            options = f"--delay 0 --pages {pages} --url graph".split()
            command = [sys.executable, SCRIPT, f"{web.origin}/0", *options]
            printed = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stdout
            assert f" {pages} {pages} " in " ".join(printed.replace("│", " ").split())
    assert [request.path for request in web.seen if "robots" not in request.path] == ["/0", "/1", "/2", "/3", "/4"]
