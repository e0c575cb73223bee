"""From the GRAPH argument to code, or to a connection."""

import importlib
import importlib.util
import os
import re
import sys
from contextlib import closing
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from chronograph.graph import Graph, connect
from chronograph.log import urls
from chronograph.model.errors import AlreadyRunning, NotFound

if TYPE_CHECKING:
    from chronograph.client.connection import Connection


def load(spec: str, url: str | None) -> tuple[Graph, ModuleType]:
    """Import `file.py` or `package.module`, optionally followed by `:variable`, and by `@name` for a branch."""
    if branch := re.fullmatch(r"(.+)@([\w-]+)", spec):
        graph, module = load(branch[1], url)
        return graph.under(branch[2]), module
    location, _, variable = spec.rpartition(":")
    if not (location and variable.isidentifier()):
        location, variable = spec, ""
    if url:
        os.environ["CHRONOGRAPH_URL"] = url  # For a module that calls `graph.app()`.
    module = import_code(location)
    graphs = {
        name: value for name, value in vars(module).items() if isinstance(value, Graph) and variable in ("", name)
    }
    if len(set(graphs.values())) == 1:
        return next(iter(graphs.values())), module
    if graphs:
        raise NotFound(f"{location} defines several graphs; name one, like {location}:{next(iter(graphs))}")
    raise NotFound(f"{location} has no {variable or 'variable'} that is a cg.Graph")


def import_code(location: str) -> ModuleType:
    return _import_file(Path(location)) if location.endswith(".py") else _import_module(location)


def _import_file(path: Path) -> ModuleType:
    # A file named like a module that is loaded already, `queue.py` say, must not replace it.
    name = path.stem if path.stem not in sys.modules else f"_graph_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise NotFound(f"there is no file {path}")
    sys.path.append(str(path.resolve().parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    if not name.isidentifier() and os.path.isfile(name):
        raise NotFound(f"{name} is no Python file; if it holds a graph, pass that graph's name, and --url {name}")
    missing = NotFound(f"there is no module {name}; pass the graph's Python file or module")
    if not name.partition(".")[0]:  # Python would take it for a relative import.
        raise missing
    _look_here()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name is None or not f"{name}.".startswith(f"{error.name}."):
            raise
        raise missing from None


def _look_here() -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def _names_code(spec: str, url: str | None, runs: bool, timeout: float) -> bool:
    """A bare word may name a graph and a module. The module is run only if it is about graphs, and is needed."""
    if any(mark in spec for mark in "./\\:@"):
        return True
    _look_here()
    found = importlib.util.find_spec(spec) if spec.isidentifier() else None
    if not (found and found.origin and found.origin.endswith(".py") and b"Graph(" in Path(found.origin).read_bytes()):
        return False
    if spec in sys.stdlib_module_names:
        return False
    with closing(urls.open_log(urls.resolve(url, spec), spec, timeout=timeout)) as log:
        return (runs and log.embedded) or not log.describe([f"{spec}.meta"])


def name_of(spec: str, url: str | None, timeout: float) -> str:
    """For a command that only reads: a connection that had the code would publish it in the log."""
    return load(spec, url)[0].name if _names_code(spec, url, False, timeout) else spec


def open_graph(spec: str, url: str | None, timeout: float, runs: bool = False) -> "Connection":
    """With `runs` and the code at hand, create the graph if it is new, and run it if it is embedded and idle."""
    if not _names_code(spec, url, runs, timeout):
        return connect(spec, url, timeout=timeout)
    graph, _ = load(spec, url)
    try:
        return graph.connect(url, run=runs, timeout=timeout)
    except AlreadyRunning:
        return graph.connect(url, run=False, timeout=timeout)
