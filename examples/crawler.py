"""A web crawler whose pages are vertices and whose links are edges.

    python examples/crawler.py START [START ...]

keeps to the sites (scheme, host and port) of those pages, obeys their robots.txt, and asks each for one page at a time.
With --url FILE an interrupted crawl goes on where it was. For Kafka, start any number of
`chronograph worker examples/crawler.py --url URL`, and add that --url.
"""

import argparse
import asyncio
import os
import sys
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from html.parser import HTMLParser
from urllib.parse import quote, urljoin, urlsplit
from urllib.robotparser import RobotFileParser

import chronograph as cg

AGENT = "chronograph-crawler"
URL_CHARACTERS_MAX = 2000

graph = cg.Graph("crawler")


class Site(cg.State):
    open: bool = False
    delay: float = 1.0
    limit: int = 0
    asked: int = 0
    done: int = 0
    robots: str | None = None


class Page(cg.State):
    status: int | None = None
    title: str = ""
    error: str | None = None


class Open(cg.Message):
    delay: float
    limit: int


class Found(cg.Message):
    urls: list[str]


class Get(cg.Message):
    url: str
    delay: float


class GetRobots(cg.Message):
    pass


class Robots(cg.Message):
    text: str


class Fetched(cg.Message):
    url: str
    status: int
    title: str
    links: list[str]


@graph.behavior
def site(v: cg.Vertex[Site], msg: Open | Found | Robots | Fetched | cg.CallFailed) -> None:
    """Decides what is fetched. Its I/O vertex takes calls in order, so that one's pending calls are the frontier."""
    seen = v.table("seen", bool)  # True once the page is dealt with.
    match msg:
        case Open(delay, limit):
            v.state.open, v.state.delay, v.state.limit = True, delay, limit
            v.send(f"fetch/{v.key}", GetRobots())
        case Found(urls) if v.state.open:
            for url in urls:
                if url not in seen:
                    seen[url] = consider(v, url)
        case Robots(text):
            v.state.robots = text
            for url in [url for url, dealt_with in seen.items() if not dealt_with]:
                seen[url] = consider(v, url)
        case Fetched(url):
            v.state.done += 1
            v.send(f"page/{url}", msg)
        case cg.CallFailed(error, {"url": url}):
            v.state.done += 1
            v.send(f"page/{url}", cg.Put({"error": error}))
        # If robots.txt cannot be had, nothing is known to be allowed, and nothing is fetched.


def consider(v: cg.Vertex[Site], url: str) -> bool:
    """Returns False if the page must wait, for robots.txt or for a higher limit."""
    if v.state.robots is None or v.state.asked >= v.state.limit:
        return False
    if (robots := rules(v.state.robots)).can_fetch(AGENT, url):
        v.state.asked += 1
        v.send(f"fetch/{v.key}", Get(url, max(v.state.delay, float(robots.crawl_delay(AGENT) or 0))))
    return True


@graph.behavior
def page(v: cg.Vertex[Page], msg: Fetched) -> None:
    v.state = Page(msg.status, msg.title)
    by_site = defaultdict(list)
    for url in msg.links:
        v.link(f"page/{url}", "redirect" if 300 <= msg.status < 400 else "link")
        by_site[site_of(url)].append(url)
    for origin, urls in by_site.items():
        v.send(f"site/{origin}", Found(urls))


@graph.io(retries=3, backoff=1.0, timeout=None)
async def fetch(io: cg.Call, msg: Get | GetRobots) -> None:
    if isinstance(msg, GetRobots):
        answer = await asyncio.wait_for(client(io.key, redirects=5).request("GET", "/robots.txt"), 20)
        io.reply(Robots(answer.text if answer.is_success else ""))
        return
    await asyncio.sleep(msg.delay)
    # A redirect is not followed but treated as a link, so it too keeps to the sites, the rules and the delay.
    answer = await asyncio.wait_for(client(io.key, redirects=0).request("GET", msg.url), 20)
    html = Html()
    if answer.has_redirect_location:
        html.hrefs.append(answer.headers["location"])
    elif answer.is_success and "html" in answer.headers.get("content-type", ""):
        html.feed(answer.text)
    links = filter(None, (absolute(href, msg.url) for href in html.hrefs))
    io.reply(Fetched(msg.url, answer.status_code, html.title.strip()[:200], list(dict.fromkeys(links))))


@lru_cache(256)
def client(origin: str, redirects: int) -> "cg.io.Http":
    return cg.io.Http(origin, headers={"User-Agent": AGENT}, max_bytes=4 * 2**20, redirects=redirects)


@lru_cache(256)
def rules(robots: str) -> RobotFileParser:
    parser = RobotFileParser()
    parser.parse(robots.splitlines())
    return parser


class Html(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.title, self.hrefs, self._in_title = "", [], False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._in_title = tag == "title" and not self.title
        if tag == "a" and (href := dict(attrs).get("href")):
            self.hrefs.append(href)

    def handle_endtag(self, tag: str) -> None:
        self._in_title = False

    def handle_data(self, data: str) -> None:
        if self._in_title:
            self.title += data


def absolute(href: str, base: str = "") -> str | None:
    """One spelling for each web page, or None for anything else."""
    with suppress(ValueError):
        parts = urlsplit(urljoin(base, href.strip()))
        usual_port = {"http": ":80", "https": ":443"}.get(parts.scheme)
        if usual_port and parts.hostname and "@" not in parts.netloc:
            rest = quote((parts.path or "/") + (parts.query and f"?{parts.query}"), "%/?:@!$&'()*+,;=")
            url = f"{parts.scheme}://{parts.netloc.lower().removesuffix(usual_port)}{rest}"
            return url if len(url) <= URL_CHARACTERS_MAX else None
    return None


def site_of(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])


def start(g, urls: list[str], delay: float, limit: int) -> list[str]:
    """Returns the sites' addresses. All are open before any page can lead to one."""
    sites = list(dict.fromkeys(f"site/{site_of(url)}" for url in urls))
    for address in sites:
        g.ask(address, Open(delay, limit))
    for url in urls:
        g.send(f"site/{site_of(url)}", Found([url]))
    return sites


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("start", nargs="+", help="a page to start from, with http:// or https://")
    parser.add_argument("--delay", type=float, default=1.0, help="seconds between requests to a site (1)")
    parser.add_argument("--pages", type=int, default=100, help="the most pages to fetch from a site (100)")
    parser.add_argument("--url", default=os.environ.get("CHRONOGRAPH_URL", ":memory:"), help="where the graph is kept")
    arguments = parser.parse_args()
    if None in (urls := list(map(absolute, arguments.start))):
        parser.error("a page to start from needs http:// or https:// and a host")
    with graph.connect(arguments.url) as g:
        sites = start(g, urls, arguments.delay, arguments.pages)
        while True:
            try:
                g.settle(timeout=5, strict=False)
                break
            except cg.Timeout:
                states = g.get(sites)
                print(f"{sum(s.done for s in states):,} of {sum(s.asked for s in states):,} pages", file=sys.stderr)
        for letter in g.dead_letters()[:5]:
            print(f"failed: {letter.vertex}: {letter.error}", file=sys.stderr)
        snap = g.snapshot()
        print(snap.sql("select (select count(*) from page) as pages, (select count(*) from edges) as links"))
        print("The most linked:")
        most = "select key, title, count(*) as links from page join edges on id = target group by all"
        print(snap.sql(f"{most} order by links desc, key limit 5"))


if __name__ == "__main__":
    try:
        main()
    except cg.ChronographError as error:
        raise SystemExit(f"error: {error}") from None
