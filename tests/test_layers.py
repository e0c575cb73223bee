"""Each package imports only those beneath it."""

import ast

import pytest

import chronograph as cg
from tests.support.workers import ROOT

MAY_IMPORT = {
    "model": set(),
    "wire": {"model"},
    "engine": {"model", "wire"},
    "log": {"model", "wire"},
    "runtime": {"model", "wire", "engine", "log", "gateway"},
    "history": {"model", "wire", "log"},
    "analytics": {"model", "wire", "history"},
    "gateway": {"model", "wire", "log"},
    "triggers": {"model", "wire", "engine"},
    "programs": {"model", "wire", "engine"},
    "bases": {"model", "wire", "engine", "log", "runtime", "history"},
    "replaying": {"model", "wire", "engine", "log", "runtime", "history", "gateway", "bases"},
    "broker": {"model"},
}


def imports(package):
    for path in (ROOT / "chronograph" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield node.module.split(".")
            elif isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_layers(package):
    used = {parts[1] for parts in imports(package) if parts[0] == "chronograph"}
    assert used - {package} <= MAY_IMPORT[package]


def test_the_engine_has_no_io_threads_or_clock():
    forbidden = {"time", "threading", "asyncio", "os", "socket", "logging", "sqlite3", "confluent_kafka"}
    assert not {parts[0] for parts in imports("engine")} & forbidden


def test_no_package_hides_a_public_name():
    """Importing `chronograph.x` sets the attribute `x`."""
    modules = {path.stem for path in (ROOT / "chronograph").iterdir()}
    assert modules & set(cg.__all__) <= {"algorithms", "controllers"}
