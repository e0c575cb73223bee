"""Imports that go on beside other work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module


@contextmanager
def importing(*modules: str) -> Iterator[None]:
    """Import these on another core meanwhile. It pays while the block is in C code that frees the interpreter."""

    def run() -> None:
        with suppress(ImportError):  # Whatever needs the module reports it.
            for module in modules:
                import_module(module)

    thread = threading.Thread(target=run, name="chronograph-imports")
    thread.start()
    try:
        yield
    finally:
        thread.join()
