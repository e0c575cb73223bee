"""TLS, SCRAM and ACLs on a real broker."""

import json
import logging
import ssl
import traceback

import faust
import pytest
from confluent_kafka import Producer
from typer.testing import CliRunner

import chronograph as cg
from chronograph.cli import app as cli
from chronograph.runtime import credentials
from tests.operators.conftest import PASSWORD, certificate
from tests.support.bank import Deposit, balances, bank
from tests.support.workers import eventually
from tests.workers.test_faust import OWN_AGENTS, create_own_topics

WRONG = "wr0ng-h0rse"


def worker_rights(graph):
    """As docs/deployment.md lists them, here and below."""
    return [
        ("TOPIC", f"{graph}.*", "CREATE READ WRITE DESCRIBE_CONFIGS"),
        ("TOPIC", f"{graph}.checkpoints", "DELETE"),
        ("GROUP", f"{graph}.*", "READ"),
        ("TRANSACTIONAL_ID", f"{graph}.*", "WRITE"),
    ]


def reader_rights(graph):
    return [("TOPIC", f"{graph}.*", "READ DESCRIBE_CONFIGS"), ("GROUP", f"{graph}.*", "DESCRIBE")]


def client_rights(graph):
    return reader_rights(graph) + [("TOPIC", f"{graph}.{role}", "WRITE") for role in ("commands", "requests", "epochs")]


def variables(settings):
    return {"CHRONOGRAPH_KAFKA_" + name.upper().replace(".", "_"): value for name, value in settings.items()}


def test_the_documented_rights_are_enough_and_no_secret_shows(secured, name, workers, caplog):
    caplog.set_level(logging.DEBUG)
    graph = bank(name, 2)
    runner = workers.thread(graph, secured.url, kafka=secured.user(f"{name}-w", *worker_rights(name)))
    client = secured.user(f"{name}-c", *client_rights(name))
    with graph.connect(secured.url, kafka=client | {"debug": "conf,security", "log_level": 7}) as g:
        assert g.ask("account/a", Deposit(2)) == 2
        g.settle()
        assert g.get("account/a").balance == 2
        assert all(shard.owner for shard in g.status())
        shown = repr(g) + repr(vars(g.stored().log))
    assert runner.failure is None
    assert "SCRAM" in caplog.text and PASSWORD not in caplog.text + shown

    reader = secured.user(f"{name}-r", *reader_rights(name))
    query = ["sql", name, "select balance from account", "--json", "--url", secured.url]
    assert json.loads(CliRunner().invoke(cli, query, env=variables(reader)).stdout) == {"balance": 2}
    with graph.connect(secured.url, kafka=reader) as g:
        assert balances(g) == {"a": 2}
        with pytest.raises(cg.LogError, match="authorization failed"):
            g.ask("account/a", Deposit(1))


@pytest.mark.parametrize("fault", ["password", "certificate", "host name"])
def test_a_rejection_is_reported_and_not_waited_out(secured, name, fault, caplog):
    changes, url, words = {
        "password": ({"sasl.password": WRONG}, secured.url, "the login failed"),
        "certificate": ({"ssl.ca.location": str(secured.stranger)}, secured.url, "not trusted"),
        "host name": ({"broker.address.family": "v4"}, secured.url.replace("127.0.0.1", "localhost"), "not trusted"),
    }[fault]
    with pytest.raises(cg.LogError, match=words) as caught:
        cg.connect(name, url, kafka=secured.user(name) | changes, timeout=3600)
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert PASSWORD not in shown and WRONG not in shown


def test_a_worker_and_the_command_line_end_on_a_wrong_password(secured, name, workers):
    wrong = variables(secured.user(name) | {"sasl.password": WRONG})
    worker = workers.process("tests.support.bank", secured.url, GRAPH_NAME=name, **wrong)
    command = workers.run("-m", "chronograph", "status", name, "--url", secured.url, **wrong)
    for process in (worker, command):
        assert process.wait(60) == 1
        assert "the login failed" in process.output
        assert WRONG not in process.output and "Traceback" not in process.output


ATTACHED = """
import ssl
trust = ssl.create_default_context(cafile={kafka[ssl.ca.location]!r})
login = faust.SASLCredentials(username=graph.name, password={password!r}, ssl_context=trust, mechanism="SCRAM-SHA-512")
app = faust.App(graph.name, broker={url!r}, broker_credentials=login, web_bind="127.0.0.1")
graph.attach(app)
"""


def test_credentials_pass_between_faust_and_the_graph_both_ways(secured, name, workers, tmp_path):
    started = {}
    for graph, app in {f"{name}a": "app = graph.app(topic_partitions=1)", f"{name}b": ATTACHED}.items():
        rights = [("TOPIC", f"{graph}*", "ALL"), ("GROUP", f"{graph}*", "READ"), *worker_rights(graph)]
        kafka = secured.user(graph, *rights)
        create_own_topics(graph, {"bootstrap.servers": secured.url.removeprefix("kafka://"), **kafka})
        code = OWN_AGENTS.format(app=app.format(kafka=kafka, password=PASSWORD, url=secured.url))
        (tmp_path / f"{graph}.py").write_text(code)
        environment = {"GRAPH_NAME": graph, "CHRONOGRAPH_URL": secured.url} | (
            {} if app is ATTACHED else variables(kafka)
        )
        command = "-m", "faust", "-A", graph, "-l", "debug", "worker", "--without-web"
        started[graph] = kafka, workers.run(*command, **environment)
    for graph, (kafka, worker) in started.items():
        eventually(lambda worker=worker: "task ran" in worker.output or worker.poll() is not None)
        assert worker.poll() is None, worker.output[-3000:]
        producer = Producer({"bootstrap.servers": secured.url.removeprefix("kafka://"), **kafka})
        producer.produce(f"{graph}-words", json.dumps("owl"), "owl")
        producer.flush(30)
        eventually(lambda worker=worker: "counted owl 1" in worker.output)
        with bank(graph).connect(secured.url, kafka=kafka) as g:
            assert g.ask("account/a", Deposit(2)) == 2
        assert PASSWORD not in worker.output


def test_a_setting_that_is_not_valid_is_not_quoted_if_secret(secured):
    with pytest.raises(cg.LogError, match="not valid") as caught:
        cg.connect("bank", secured.url, kafka={"sasl.password": WRONG, "security.protocol": WRONG})
    assert WRONG not in str(caught.value)


def test_faust_verifies_certificates_unless_told_not_to(tmp_path):
    own = {"ssl.certificate.location": str(certificate(tmp_path, "a")), "ssl.key.location": str(tmp_path / "a.key")}
    context = credentials.for_faust({"security.protocol": "ssl", **own}).context
    assert context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED
    lax = credentials.for_faust({"security.protocol": "ssl", "enable.ssl.certificate.verification": "false"})
    assert credentials.from_faust(lax, {})["enable.ssl.certificate.verification"] is False
    assert credentials.for_faust({}) is None


def test_credentials_that_cannot_be_passed_on_say_what_to_do():
    with pytest.raises(cg.InvalidValue, match="broker_credentials"):
        credentials.for_faust({"security.protocol": "sasl_plaintext", "sasl.mechanism": "OAUTHBEARER"})
    with pytest.raises(cg.InvalidValue, match="cannot be read"):
        credentials.for_faust({"security.protocol": "ssl", "ssl.ca.location": "absent.crt"})
    with pytest.raises(cg.InvalidValue, match="pass kafka="):
        credentials.from_faust(faust.auth.OAuthCredentials(oauth_cb=None), {})
