"""The local broker: a real Kafka that needs nothing installed by hand."""

import importlib.util
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from chronograph.broker import LocalKafka, classes
from chronograph.broker.directory import Directory
from chronograph.broker.java import LOG4J, jars, java_command, kafka_artifact
from chronograph.broker.ports import free_ports
from chronograph.model.errors import ChronographError


def create_topic(kafka: LocalKafka) -> None:
    admin = AdminClient({"bootstrap.servers": kafka.servers})
    admin.create_topics([NewTopic("notes", 1)])["notes"].result()


def commit(kafka: LocalKafka, value: bytes) -> None:
    producer = Producer({"bootstrap.servers": kafka.servers, "transactional.id": "writer"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce("notes", value)
    producer.commit_transaction(30)
    producer.close()


def read(kafka: LocalKafka, count: int) -> list[bytes]:
    consumer = Consumer({"bootstrap.servers": kafka.servers, "group.id": "reader"})
    consumer.assign([TopicPartition("notes", 0, 0)])
    values = [record.value() for record in consumer.consume(count, timeout=30)]
    consumer.close()
    return values


def jvms(folder: Path) -> list[psutil.Process]:
    children = psutil.Process().children()
    return [child for child in children if child.status() != "zombie" and str(folder) in " ".join(child.cmdline())]


def test_a_broker_serves_on_loopback_keeps_its_data_and_reports_its_death(tmp_path):
    folder = tmp_path / "données de test"
    with LocalKafka(folder) as kafka:
        assert kafka.url == f"kafka://127.0.0.1:{kafka.ports[0]}"
        [jvm] = jvms(folder)
        assert {each.laddr.ip for each in jvm.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
        create_topic(kafka)
        commit(kafka, b"kept")
    assert not jvms(folder)

    with LocalKafka(folder, frugal=True) as on_another_port:
        assert read(on_another_port, 1) == [b"kept"]
        jvms(folder)[0].kill()
        with pytest.raises(ChronographError, match="node 0 ended with status -9"):
            on_another_port.wait()


def test_three_nodes_outlive_the_loss_of_one(tmp_path):
    with LocalKafka(tmp_path, nodes=3) as kafka:
        create_topic(kafka)
        commit(kafka, b"before")
        kafka.kill(0)
        kafka.wait_ready()
        commit(kafka, b"after")
        assert read(kafka, 2) == [b"before", b"after"]
        kafka.kill(1)
        with pytest.raises(ChronographError, match="majority"):
            kafka.wait_ready()
        kafka.restart(0)
        kafka.restart(1)
        kafka.wait_ready()
        assert read(kafka, 2) == [b"before", b"after"]


def test_a_failed_start_quotes_its_cause_and_frees_the_folder(tmp_path):
    with pytest.raises(ChronographError, match=r"Invalid value many for configuration num\.io\.threads"):
        LocalKafka(tmp_path, settings={"num.io.threads": "many"}).start()
    Directory(tmp_path, nodes=1).release()


def test_a_busy_port_is_refused(tmp_path):
    [port] = free_ports(1)
    with socket.create_server(("127.0.0.1", port)), pytest.raises(ChronographError, match=f"listen on .*:{port}"):
        LocalKafka(tmp_path, port).start()


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(ChronographError, match="not empty"):
        LocalKafka(tmp_path).start()
    assert os.listdir(tmp_path) == ["thesis.tex"]


def test_a_folder_serves_one_cluster_of_one_size(tmp_path):
    claim = Directory(tmp_path, nodes=1)
    with pytest.raises(ChronographError, match="Another broker"):
        LocalKafka(tmp_path).start()
    claim.release()
    with pytest.raises(ChronographError, match=r"1 node\(s\), not 3"):
        LocalKafka(tmp_path, nodes=3).start()


def test_a_child_dies_with_its_killed_parent(tmp_path):
    script = (
        "import pathlib, sys, time; from chronograph.broker.process import Tethered;"
        "child = Tethered(['sleep', '60'], pathlib.Path(sys.argv[1])); print(child.pid, flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "log"], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 10
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if child.status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(child.pid)
            time.sleep(0.02)


def test_jars_are_of_one_kafka_version_and_need_no_resolver_the_second_time(monkeypatch):
    coordinates = [kafka_artifact("kafka_2.13"), LOG4J]
    first = jars(coordinates)
    assert {jar.parent.name for jar in first if jar.name.startswith("kafka")} == {coordinates[0].split(":")[2]}
    monkeypatch.setitem(sys.modules, "chronograph.broker.maven", None)
    assert jars(coordinates) == first


def test_classes_are_archived_once_and_java_accepts_the_archive(tmp_path, monkeypatch):
    def version(*options):
        command = java_command([LOG4J], "-version", options=[*archive.options(), *options])
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    monkeypatch.setattr(classes, "cache_file", lambda key, suffix: tmp_path / f"archive{suffix}")
    archive = classes.ClassArchive([LOG4J], [], tmp_path / "listed")
    assert "sharing" not in version()
    archive.build()
    made = (tmp_path / "archive.jsa").stat()
    archive.build()
    assert (tmp_path / "archive.jsa").stat().st_ino == made.st_ino
    assert "sharing" in version("-Xshare:on")

    (tmp_path / "archive.jsa").unlink()
    (tmp_path / "archive.jsa").write_bytes(bytes(made.st_size))
    assert "sharing" not in version()


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ChronographError, match=r'pip install "\.\[broker\]"'):
        java_command(kafka_artifact("kafka-tools"), "org.apache.kafka.tools.ConsoleProducer")
