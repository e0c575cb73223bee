"""The page, in Chromium."""

import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.connect.programs import require
from tests.support.bank import Deposit, Transfer, bank
from tests.ui.browsing import answered, chromium, served
from tests.ui.town import HOSTILE, MARKUP

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    """Only for this module: while Playwright runs, its thread can run no other event loop."""
    with chromium(require("chromium", "apt-get install chromium")) as started:
        yield started


@pytest.fixture
def page(browser):
    """A test fails if its page throws or breaks its own content security policy."""
    problems = []
    with browser.new_context(viewport={"width": 1100, "height": 760}, reduced_motion="reduce") as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.add_init_script(
            "addEventListener('securitypolicyviolation', (event) => reportError(event.violatedDirective))"
        )
        yield page
    assert problems == []


def vertex(page, address):
    return page.locator(f"circle[data-address={json.dumps(address, ensure_ascii=False)}]")


def shows(page, *keys):
    page.wait_for_function(
        "(keys) => [...document.querySelectorAll('#labels text')].map((one) => one.textContent).sort().join() === keys",
        arg=",".join(sorted(keys)),
    )


def balance(page):
    return page.locator("#state [value='/balance'] code")


def test_search_expand_trace_and_share(town, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(town.address)
    expect(page.locator("#labels .root")).to_have_text("big +960")
    page.keyboard.press("/")
    page.keyboard.type("alic")
    page.keyboard.press("Enter")
    shows(page, "alice", "bob", "dave")
    expect(balance(page)).to_have_text("50")
    expect(page.locator("#history .change").first).to_have_text("balance70→50")
    expect(page.locator("#series .line:not(.later)")).to_have_attribute("d", re.compile("V.*V"))

    vertex(page, "account/bob").dblclick()
    shows(page, "alice", "bob", "carol", "dave")
    page.select_option("#size", "/balance")
    expect(page.locator("#legend")).to_contain_text("balance 5 to 50")
    page.locator("#history li", has_text="from account/alice").click()
    expect(page.locator("#trace .head b")).to_have_text(["account/alice", "account/bob"])
    page.locator("#trace li").first.click()
    expect(page.locator("#trace .traced")).to_contain_text("account/alicev2")
    page.get_by_text("Go to this moment").click()
    expect(balance(page)).to_have_text("70")

    link = page.evaluate("location.href")
    page.go_back()
    expect(balance(page)).to_have_text("50")
    page.goto("about:blank")
    page.goto(link)
    shows(page, "alice", "bob")
    expect(balance(page)).to_have_text("70")
    expect(page.locator("#size")).to_have_value("/balance")
    expect(page.locator("#trace h3")).to_have_text(["Causes", "This step", "Effects"])
    assert all(url.startswith(town.address) for url in asked)


def test_the_slider_the_clocks_and_play(town, page):
    page.goto(f"{town.address}#vertex=account/alice&clock=event")
    expect(page.locator("#live")).to_have_attribute("aria-pressed", "true")
    page.locator("#slider").fill("500")
    shows(page, "alice", "bob")
    expect(page.locator("#moment")).to_have_value(re.compile("2024-01-12"))
    expect(page).to_have_url(re.compile("at=2024-01-12"))
    page.locator("#moment").fill("2024-01-02")
    page.keyboard.press("Enter")
    expect(balance(page)).to_have_text("100")

    page.click("#narrower")
    expect(page.locator("#activity text").last).to_have_text(re.compile(r"^[89] Jan"))
    page.click("#whole")
    expect(page.locator("#activity text").last).to_have_text("18 Jan")
    page.select_option("#saved", label="early")
    expect(page.locator("#clocks [aria-pressed=true]")).to_have_text("Recording time")
    expect(balance(page)).to_have_text("70")

    page.goto(f"{town.address}#vertex=account/alice&clock=event&at=2024-01-20T12:00:00Z")
    expect(page.locator("#moment")).to_have_value("2024-01-20 12:00:00")
    page.dblclick("#speed")
    page.click("#play")
    expect(page.locator("#live")).to_have_attribute("aria-pressed", "true")
    shows(page, "alice", "bob", "dave")


def test_live_follows_new_steps_from_the_first(name, tmp_path, page):
    url = str(tmp_path / "log")
    with bank(name).connect(url) as g, served(name, url) as address:
        page.goto(address)
        expect(page.locator("#nothing")).to_have_text("This graph has taken no step yet.")
        g.ask("account/a", Deposit(5))
        expect(balance(page)).to_have_text("5")
        g.ask("account/a", Transfer("account/b", 2))
        shows(page, "a", "b")
        expect(balance(page)).to_have_text("3")
    expect(page.locator("#problem")).to_contain_text("The server does not answer")


def test_text_stays_text_and_a_hubs_edges_can_be_walked(town, page):
    page.goto(f"{town.address}#vertex={quote(HOSTILE)}")
    expect(page.locator("#address")).to_have_text(HOSTILE)
    expect(page.locator("#state .name").first).to_have_text(MARKUP)
    expect(page.locator("#state")).to_contain_text(str(2**70 + 1))
    page.click("#lists [value=edges]")
    expect(page.locator("#edge-list .sent span")).to_have_text([MARKUP])
    page.fill("#search", "onerror")
    expect(page.locator("#matches .address")).to_have_text([HOSTILE])
    assert page.evaluate("[window.broken ?? 0, document.querySelectorAll('img').length]") == [0, 1]
    expect(page).to_have_url(re.compile("list=edges"))
    page.reload()
    expect(vertex(page, HOSTILE)).to_be_visible()

    page.goto(f"{town.address}#vertex=hub/big&list=edges&limit=1")
    page.click("#pages >> text=Next")
    expect(page.locator("#pages span")).to_have_text("31 to 60 of 1,000")
    page.fill("#filter", "spoke/123")
    page.locator("#edge-list li", has_text="spoke/123").click()
    shows(page, "big +998", "123", "700")


def test_sql_and_health(town, page):
    page.goto(f"{town.address}#tab=sql&sql={quote('select max(hash(range)) from range(1_000_000_000_000_000)')}")
    answered(page)
    expect(page.locator("#outcome")).to_be_empty()
    page.click("#run")
    page.click("#stop")
    expect(page.locator("#outcome")).to_have_text("Stopped")
    page.fill("#query", "select id as '<i>' from vertices where key like '%img%'")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#result th, #result td")).to_have_text(["<i>varchar", HOSTILE])

    page.click("#tabs [value=health]")
    expect(page.locator("#shards tbody tr")).to_have_count(3)
    expect(page.locator("#workers")).to_have_text("Nothing runs this graph now.")
    page.click("#letters summary")
    expect(page.locator("#letters pre")).to_contain_text('raise ValueError("insufficient funds")')
    page.get_by_text("Trace this step").click()
    expect(page.locator("#trace .traced .error")).to_have_text("ValueError: insufficient funds")


def test_the_token_is_asked_for_and_leaves_the_address(town, page):
    token = "0123456789abcdef"
    with served("town", town.url, token) as address:
        page.goto(f"{address}#vertex=account/carol")
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(balance(page)).to_have_text("5")
        page.evaluate("localStorage.clear()")
        page.goto("about:blank")
        page.goto(f"{address}#token={token}&vertex=account/dave")
        expect(balance(page)).to_have_text("20")
        assert token not in page.evaluate("location.href")


def test_another_site_can_neither_ask_nor_frame_it(town, page, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        threading.Thread(target=other.serve_forever, args=[0.02], daemon=True).start()
        (tmp_path / "index.html").write_text(f'<iframe src="{town.address}"></iframe>')
        try:
            page.goto(f"http://127.0.0.1:{other.server_port}/")
        finally:
            other.shutdown()
    attempt = """(to) => fetch(to, {method: "POST", headers: {"Content-Type": "application/json"}, body: "{}"})
        .then(() => "answered", () => "refused")"""
    assert page.evaluate(attempt, f"{town.address}api/search") == "refused"
    assert not page.frames[1].url.startswith(town.address)
