"""The ready-made HTTP functions, against local servers."""

import asyncio
import gzip
import json
import logging
import time
from email.utils import formatdate

import pytest

import chronograph as cg
from chronograph.io import Http, Request, Response
from tests.calls.conftest import got, recording
from tests.calls.web import Web

SECRET = "s3cret"
OK = 200, {}, b"fine"


@pytest.fixture(scope="module")
def web():
    with Web() as server:
        yield server


@pytest.fixture(scope="module")
def stranger():
    with Web() as server:
        yield server
    assert not server.seen


@pytest.fixture(scope="module")
def g(web):
    graph, quick = recording("web"), {"retries": 2, "backoff": 0}
    graph.io(cg.io.http(f"{web.origin}/v1/", headers={"Authorization": SECRET}, max_bytes=1000), kind="api", **quick)
    graph.io(cg.io.webhook(f"{web.origin}/hooks/{SECRET}?token={SECRET}"), **quick)
    graph.io(cg.io.webhook(web.origin, headers={"Authorization": f"{SECRET}\n"}), kind="typo", **quick)
    with graph.connect(":memory:") as g:
        yield g


def test_a_request_and_its_response(g, web):
    web.play((201, {"Content-Type": "text/plain; charset=latin-1", "Set-Cookie": "a=b"}, "été".encode("latin-1")))
    request = Request("things?a=1", "post", {"X-Mine": "1", "authorization": "forged"}, json={"b": 2}, context=7)
    g.send("node/client", {"to": "api/a", "message": request})
    g.settle()
    headers = {"content-type": "text/plain; charset=latin-1"}
    assert got(g, "node/client") == [
        {"type": "Response", "url": "things?a=1", "status": 201, "headers": headers, "text": "été", "context": 7}
    ]
    g.ask("api/a", Request())
    first, second = web.seen
    assert (first.method, first.path, json.loads(first.body)) == ("POST", "/v1/things?a=1", {"b": 2})
    assert (first.headers.get_all("Authorization"), first.headers["X-Mine"]) == ([SECRET], "1")
    assert "Cookie" not in second.headers
    assert first.headers["Idempotency-Key"] != second.headers["Idempotency-Key"]
    assert Response("", 200, {}, "[1]").json() == [1]


@pytest.mark.parametrize("trouble", [(408, {}, b""), (429, {"Retry-After": "soon"}, b""), (503, {}, b""), None])
def test_passing_trouble_is_tried_again_under_one_key(g, web, trouble):
    web.play(trouble, trouble, OK)
    assert g.ask("api/a", Request())["text"] == "fine"
    assert len(web.seen) == 3
    assert len({request.headers["Idempotency-Key"] for request in web.seen}) == 1


@pytest.mark.parametrize("status", [400, 401, 404, 501])
def test_other_statuses_are_an_answer_but_fail_a_webhook(g, web, status):
    web.play((status, {}, b""))
    assert g.ask("api/a", Request())["status"] == status
    with pytest.raises(cg.StepFailed, match=f"answered {status}"):
        g.ask("webhook/a", 1)
    assert len(web.seen) == 2


def test_retry_after_in_seconds_and_as_a_date(web):
    client = Http(web.origin)
    for header in "120", formatdate(time.time() + 121, usegmt=True):
        web.play((429, {"Retry-After": header}, b""))
        with pytest.raises(cg.RetryAfter, match="answered 429") as raised:
            asyncio.run(client.request("GET"))
        assert 60 < raised.value.seconds <= 121
    web.play((503, {"Retry-After": "9" * 400}, b""))
    with pytest.raises(cg.NoRetry, match="retry_after_max"):
        asyncio.run(client.request("GET"))


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((200, {}, b"x" * 1001), "more than 1,000 bytes"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(10**5))), "compressed"),
    ],
    ids=["large", "compressed"],
)
def test_an_answer_is_bounded(g, web, answer, words):
    web.play(answer)
    with pytest.raises(cg.StepFailed, match=words):
        g.ask("api/a", Request())
    assert len(web.seen) == 1


def test_neither_a_message_nor_a_redirect_leads_to_another_origin(g, web, stranger):
    there, here = (server.origin.removeprefix("http://") for server in (stranger, web))
    for url in stranger.origin, f"//{there}/", f"http://{here}@{there}/", f"https://{here}/":
        web.play((307, {"Location": url}, b""))
        for request, what in (Request(url), "the request"), (Request(), "a redirect"):
            with pytest.raises(cg.StepFailed, match=f"{what} leads to"):
                g.ask("api/a", request)
        assert len(web.seen) == 1
    with pytest.raises(cg.StepFailed, match="may not set the header host"):
        g.ask("api/a", Request(headers={"Host": there}))
    assert not stranger.seen


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (Request("http://127.0.0.1:port/"), "no valid URL"),
        (Request(method="GET /"), "not valid in HTTP"),
        (Request(headers={"A": "b\r\nC: d"}), "not valid in HTTP"),
        (Request(json=1, text="1"), "either json or text"),
    ],
)
def test_a_bad_request_is_never_sent(g, web, request_, words):
    web.play(OK)
    with pytest.raises(cg.StepFailed, match=words):
        g.ask("api/a", request_)
    assert not web.seen


def test_redirects_are_followed_unless_they_would_drop_a_body(g, web):
    web.play((302, {"Location": "/moved"}, b""), OK)
    assert (g.ask("api/a", Request())["text"], web.seen[1].path) == ("fine", "/moved")
    web.play((308, {"Location": "/moved"}, b""), OK)
    assert g.ask("webhook/a", {"a": None}) is None
    assert [(request.method, request.body) for request in web.seen] == [("POST", b'{"a":null}')] * 2
    web.play((302, {"Location": "/again"}, b""))
    with pytest.raises(cg.StepFailed, match="answered 302"):
        g.ask("webhook/a", 1)
    with pytest.raises(cg.StepFailed, match="more than 5 times"):
        g.ask("api/a", Request())


def test_no_secret_enters_history_letters_or_logs(g, web, caplog):
    caplog.set_level(logging.INFO)
    for answer in (500, {}, SECRET.encode()), (403, {}, SECRET.encode()), None, (307, {"Location": "?again"}, b""):
        web.play(answer)
        for target in "webhook/a", "typo/a":
            g.send("node/discreet", {"to": target, "message": None})
        g.settle(strict=False)
        assert (web.seen[0].path, web.seen[0].body) == (f"/hooks/{SECRET}?token={SECRET}", b"null")
    assert len(got(g, "node/discreet")) == 8
    assert SECRET not in f"{g.snapshot().sql('select command, patch from events').fetchall()}{g.dead_letters()}"
    assert SECRET not in caplog.text


@pytest.mark.parametrize("origins", [[], ["127.0.0.1"], ["ftp://127.0.0.1"], [f"http://me:{SECRET}@127.0.0.1"], [None]])
def test_bad_origins_are_refused(origins):
    with pytest.raises(cg.DefinitionError, match="origin") as raised:
        cg.io.http(*origins)
    assert SECRET not in str(raised.value)
