"""Peers run in environments of their own, so that their pins and licences never touch Chronograph's."""

import sys
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks.relay.systems.base import run_tool


def python_with(package: str, version: str, *beside: str) -> Path:
    """The interpreter of an environment that has this package and those `beside` it, installed the first time."""
    environment = user_cache_path("chronograph") / "benchmarks" / f"{package}-{version}-{sys.implementation.cache_tag}"
    python, complete = environment / "bin" / "python", environment / "complete"
    if not (complete.exists() and python.exists()):
        print(f"Installing {package} {version} in {environment} (needed only once)", file=sys.stderr)
        run_tool(f"create an environment for {package}", sys.executable, "-m", "venv", "--clear", environment)
        run_tool(f"install {package}", python, "-m", "pip", "install", f"{package}=={version}", *beside)
        complete.touch()
    return python
