"""The command, and who may ask its server."""

import signal
import socket
import subprocess
import sys
import threading

import pytest
from typer.testing import CliRunner

import chronograph as cg
from chronograph.cli import app
from chronograph.ui.server import choose_token
from tests.support.workers import ROOT
from tests.ui.browsing import served
from tests.ui.town import Api

TOKEN = "0123456789abcdef"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_only_its_own_page_is_answered(town, headers, status):
    response = town.api.post("api/search", json={}, headers=headers)
    assert response.status_code == status
    assert ("hub/big" in response.text) == (status == 200)


def test_every_response_is_fenced_and_only_the_page_is_served(town):
    responses = [town.api.get(path) for path in ("", "main.js", "api/search", "%2e%2e/server.py")]
    responses += [town.api.options("api/search"), town.api.get("", headers={"Host": "rebound.example"})]
    assert [response.status_code for response in responses] == [200, 200, 405, 404, 415, 403]
    for response in responses:
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
        assert not any(name.startswith("access-control") for name in response.headers)


def test_beyond_loopback_there_is_always_a_token():
    assert [choose_token(host, None) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    assert len({choose_token(host, "") for host in ("0.0.0.0", "::", "", "box.example")} - {None}) == 4
    with pytest.raises(cg.InvalidValue, match="at least 16") as error:
        choose_token("0.0.0.0", "hunter2")
    assert "hunter2" not in str(error.value)


def test_a_token_opens_the_server_under_any_name(town):
    with served("town", town.url, TOKEN) as address, Api(address) as api:
        assert TOKEN not in address
        statuses = [
            api.post("api/search", json={}, headers={"Host": "box.example", "Authorization": given}).status_code
            for given in ("", f"Bearer {TOKEN[:-1]}", b"Bearer \xff", f"Bearer {TOKEN}")
        ]
        assert statuses == [401, 401, 401, 200]


def test_no_background_work_outlives_the_server(town):
    def makers():
        return {thread for thread in threading.enumerate() if thread.name.startswith("chronograph-excerpts")}

    others = makers()
    with served("town", town.url) as address, Api(address) as api:
        api.ask("draw", roots=["hub/big"])
        (maker,) = makers() - others
    assert not maker.is_alive()


def test_the_command_serves_on_loopback_opens_a_browser_and_writes_nothing(tmp_path, monkeypatch):
    def ends():
        return g.stored().log.bounds((topic, 0) for topic in g.stored().log.describe(g.stored().topics.all))

    monkeypatch.setenv("BROWSER", "echo opened %s")
    url = str(tmp_path / "log")
    with cg.connect("bank", url) as g:
        g.put("account/a", {"balance": 1})
        g.settle()
    command = [sys.executable, "-m", "chronograph", "ui", "tests/support/bank.py", "--url", url, "--port", "0"]
    with cg.connect("bank", url) as g:
        before = ends()
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().strip()
                assert address.startswith("http://127.0.0.1:")
                assert server.stdout.readline() == f"opened {address}\n"
                with Api(address) as api:
                    assert api.ask("search") == [["account/a", 1]]
                    assert api.ask("health")["letter_count"] == 0
            finally:
                server.send_signal(signal.SIGTERM)
        assert server.returncode == 0
        assert ends() == before


def test_a_missing_graph_and_a_taken_port_are_named(town, tmp_path):
    missing = CliRunner().invoke(app, ["ui", "nothing", "--url", str(tmp_path / "none"), "--no-open"])
    assert isinstance(missing.exception, cg.NotFound)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        refused = CliRunner().invoke(app, ["ui", "town", "--url", town.url, "--port", port, "--no-open"])
    assert "pass another --host or --port" in str(refused.exception)
