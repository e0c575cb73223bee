"""Filling in connector files, and hiding secrets."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import chronograph as cg
from chronograph.gateway.connectors import read_connectors
from chronograph.gateway.masking import masked, secrets_of
from tests.support.workers import ROOT

SINK = ROOT / "connectors" / "changes-file.json"


@pytest.mark.parametrize("path", sorted((ROOT / "connectors").glob("*.json")), ids=lambda path: path.name)
def test_the_files_hold_no_secret_or_path(path):
    config = json.loads(path.read_text())["config"]
    assert not secrets_of(config)
    assert not [value for value in config.values() if "/" in value]


@given(st.text() | st.sampled_from(['", "topics": "other', "{{graph}}", r"C:\1\g<0>"]))
def test_a_value_stays_text(value):
    (plain,) = read_connectors([SINK], {"graph": "shop", "file": "x"})
    (filled,) = read_connectors([SINK], {"graph": "shop", "file": value})
    assert filled.config == plain.config | {"file": value}


def test_defaults_overrides_and_numbers(tmp_path):
    config = {"connector.class": "C", "port": "{{port|5432}}", "tasks.max": 2, "on": True, "file": "{{file}}"}
    (tmp_path / "c.json").write_text(json.dumps({"name": "c", "config": config}))
    (found,) = read_connectors([tmp_path / "c.json"], {}, {"file": "f", "name": "d"})
    assert found.name == "d"
    assert found.config == config | {"port": "5432", "tasks.max": "2", "on": "true", "file": "f", "name": "d"}


@pytest.mark.parametrize(
    ("paths", "values", "complaint"),
    [
        ([SINK], {}, r"needs values: --set file=\.\.\. --set graph=\.\.\."),
        ([SINK], {"graph": "g", "file": "f", "fiel": "f"}, "no blank 'fiel'; the blanks are: file, graph"),
        ([SINK, SINK], {"graph": "g", "file": "f"}, "two files name their connector 'g-changes'"),
        ([ROOT / "absent.json"], {}, "cannot read"),
        ([ROOT / "README.md"], {}, "is no connector"),
    ],
)
def test_mistakes_are_named(paths, values, complaint):
    with pytest.raises(cg.ChronographError, match=complaint):
        read_connectors(paths, values)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("database.password", "s3cr.t"),
        ("aws.secret.access.key", "s3cr.t"),
        ("connection.uri", "mongodb://user:s3cr.t@db/shop"),
        ("connection.url", "jdbc:postgresql://db/shop?password=s3cr.t&ssl=true"),
        ("producer.override.sasl.jaas.config", 'Module required username="u" password="s3cr.t";'),
    ],
)
def test_secrets_are_hidden_whole_or_alone(name, value):
    text = masked(f"db refused {value}, that is s3cr.t", {name: value, "host": "db"})
    assert text.startswith("db refused ")
    assert "s3cr.t" not in text
