import logging
import socket

import pytest

import chronograph as cg
from chronograph.log.kafka.repeats import Repeats


def test_brokers_that_are_down_are_reported_once(caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(cg.Unreachable), cg.connect("bank", f"kafka://{address}", timeout=2) as g:
            g.status()
    refusals = [line for line in caplog.messages if address in line and "Connection refused" in line]
    assert len(refusals) == 1


def test_other_lines_pass_and_so_does_a_later_repeat():
    now = [0.0]
    repeats = Repeats(lambda: now[0])

    def passes(client, broker, level=logging.ERROR):
        words = f"FAIL [rdkafka#producer-{client}] {broker}: Disconnected (after {client}ms in state UP)"
        return repeats.filter(logging.makeLogRecord({"msg": words, "levelno": level}))

    assert [passes(1, "a:1"), passes(2, "a:1"), passes(2, "a:2"), passes(2, "a:1", logging.DEBUG)] == [1, 0, 1, 1]
    now[0] = 31
    assert [passes(3, "a:1"), passes(3, "a:1")] == [1, 0]
