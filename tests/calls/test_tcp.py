"""JSON lines over TCP, in both directions."""

import json
import random
import socket
import threading
from contextlib import contextmanager, suppress

import psutil
import pytest

import chronograph as cg
from chronograph.broker.ports import free_ports
from tests.calls.conftest import counted, got, recording
from tests.support.workers import eventually

PORTS = {}


def listening(port):
    sockets = psutil.Process().net_connections()
    return [each.laddr.ip for each in sockets if each.status == "LISTEN" and each.laddr.port == port]


def make_graph(name):
    graph = recording(name)
    PORTS["lines"], PORTS["bare"] = free_ports(2)
    graph.source(cg.io.tcp_in(PORTS["lines"], max_line_bytes=200))
    graph.source(cg.io.tcp_in(PORTS["bare"], to="node/bare", max_connections=1), kind="bare")
    graph.io(cg.io.tcp_out(PORTS["lines"]))
    graph.io(cg.io.tcp_out(PORTS["lines"], answers=True), kind="asking")
    return graph


@contextmanager
def client(port):
    eventually(lambda: listening(port))
    with socket.create_connection(("127.0.0.1", port), 30) as connection, connection.makefile("rb") as lines:
        yield connection, map(json.loads, lines)


def converse(port, data):
    with client(port) as (connection, answers):
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return list(answers)


def line(to, message, **more):
    return json.dumps({"to": to, "message": message, **more}).encode() + b"\n"


def test_lines_cut_anywhere_arrive_in_order_and_are_acknowledged_once_committed(g):
    rng, data = random.Random(1), b"".join(line("tally/cut", number) for number in range(500))
    with client(PORTS["lines"]) as (connection, answers):
        assert listening(PORTS["lines"]) == ["127.0.0.1"]
        sent = committed = 0
        while sent < len(data):
            connection.sendall(data[sent : (sent := sent + rng.randrange(1, 8000))])
            while committed < data[:sent].count(b"\n"):
                committed = next(answers)["committed"]
            assert sum(len(step.command.get("sends", ())) for step in g.history("tcp_in/source")) >= committed
    g.settle()
    assert counted(g, "tally/cut") == 500


def test_a_line_sent_again_with_its_id_counts_once(g):
    for _ in range(2):
        data = b"\r\n" + line("node/again", 1, id="a", time="2001-01-01")
        assert converse(PORTS["lines"], data)[-1] == {"committed": 2}
    g.settle()
    assert [(step.command, step.time.year) for step in g.history("node/again")] == [(1, 2001)]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b"POST / HTTP/1.1\r\n\r\n", "malformed"),
        (b'{"to": "node/a", "message": "\xff"}\n', "UTF-8"),
        (line("nowhere", 1), "has no kind"),
        (line("node/a", 1, op="remove"), "unknown field"),
        (line("node/a", 1, time="noon"), "ISO 8601"),
        (b"1" * 10**6, "more than 200 bytes"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_named_and_ends_the_connection(g, name, bad, words):
    good = line(f"node/{name}", "good")
    committed, refusal = converse(PORTS["lines"], good + bad + good)
    assert (committed, refusal["line"]) == ({"committed": 1}, 2)
    assert words in refusal["error"]
    g.settle()
    assert got(g, f"node/{name}") == ["good"]


def test_bare_messages_the_limit_on_connections_and_a_line_cut_short(g):
    with client(PORTS["bare"]) as (connection, answers):
        connection.sendall(b"123\n12")
        assert next(answers) == {"committed": 1}
        assert "connections already" in converse(PORTS["bare"], b"4\n")[0]["error"]
        connection.shutdown(socket.SHUT_WR)
        assert "no line feed" in next(answers)["error"]
    g.settle()
    assert got(g, "node/bare") == [123]


def test_out_and_in_again(g):
    for number in range(300):
        g.send(f"tcp_out/{number % 3}", {"to": f"tally/round{number % 3}", "message": number // 3})
    g.settle()
    eventually(lambda: [counted(g, f"tally/round{lane}") for lane in range(3)] == [100] * 3)
    assert g.ask("asking/a", {"to": "node/asked", "message": "a\nb"}) == {"committed": 1}
    g.settle()
    assert got(g, "node/asked") == ["a\nb"]


def test_a_port_that_is_taken_is_reported_and_a_port_is_let_go_on_closing():
    graph = recording("g")
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        graph.source(cg.io.tcp_in(port := squatter.getsockname()[1]))
        with graph.connect(":memory:") as g:
            assert "in use" in eventually(g.dead_letters)[0].error
            squatter.close()
            assert converse(port, line("node/a", 1)) == [{"committed": 1}]
    eventually(lambda: not listening(port))


def test_out_connects_again_after_a_refusal_a_hang_up_and_a_bad_answer():
    graph, heard = recording("g"), []

    def serve(server, answers):
        for answer in answers:
            with server.accept()[0] as connection, connection.makefile("rb") as lines, suppress(ConnectionError):
                heard.append(json.loads(lines.readline()))
                connection.sendall(answer)
                connection.shutdown(socket.SHUT_WR)

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        graph.io(cg.io.tcp_out(server.getsockname()[1], answers=True), retries=2, backoff=0)
        with graph.connect(":memory:") as g:
            with pytest.raises(cg.StepFailed, match="ConnectionRefusedError"):
                g.ask("tcp_out/a", "early")
            server.listen()
            answers = [b'"cut sh', b"1\n", b"2\n", b"what?\n", b"1" * 2**21]
            threading.Thread(target=serve, args=(server, answers), daemon=True).start()
            assert [g.ask("tcp_out/a", message) for message in "ab"] == [1, 2]
            for words in "not JSON", "the limit":
                with pytest.raises(cg.StepFailed, match=words):
                    g.ask("tcp_out/a", "c")
    assert heard == list("aabcc")


@pytest.mark.parametrize("port", [0, 70_000, "80"])
def test_bad_ports_are_refused(port):
    for make in cg.io.tcp_in, cg.io.tcp_out:
        with pytest.raises(cg.DefinitionError, match="port"):
            make(port)
