from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from .world import World


@pytest.fixture(autouse=True)
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("CHRONOGRAPH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def eager(monkeypatch: pytest.MonkeyPatch) -> None:
    """Make a few steps behave like millions: every snapshot writes segments, which are small and have many groups."""
    monkeypatch.setattr("chronograph.history.cache.RESTING_BYTES", 0)
    monkeypatch.setattr("chronograph.history.shard.SEGMENT_BYTES", 8192)
    monkeypatch.setattr("chronograph.history.segment._GROUP_ROWS", 7)
    monkeypatch.setattr("chronograph.history.segment._GROUP_MARKS", 3)
    monkeypatch.setattr("chronograph.history.files._GROUP_BYTES", 2048)
    monkeypatch.setattr("chronograph.history.views._SORTED_BYTES", 1)


@pytest.fixture
def make_world() -> Iterator[Callable[..., World]]:
    worlds: list[World] = []

    def make(*args: Any, **options: Any) -> World:
        worlds.append(World(*args, **options))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()


@pytest.fixture
def world(make_world: Callable[..., World]) -> World:
    return make_world()


@pytest.fixture
def stored(make_world: Callable[..., World], tmp_path: Path) -> World:
    """A world in a file, which therefore has a cache on disk."""
    return make_world(url=str(tmp_path / "graph.chronograph"))
