"""Programs that pip does not install."""

import os
import shutil

import pytest


def require(program, how, also_in=()):
    """The program's path. Without it the test is skipped, except under `.ci/run`, where it fails."""
    if found := shutil.which(program, path=os.pathsep.join([*map(str, also_in), os.environ["PATH"]])):
        return found
    give_up = pytest.fail if os.environ.get("CHRONOGRAPH_REQUIRE_PROGRAMS") else pytest.skip
    return give_up(f"needs {program}: {how}")
