import json
import shutil
import subprocess
import sys

import pytest

from tests.support.workers import ROOT


class Shell:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0):
        command = [sys.executable, "-m", "chronograph", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.folder, timeout=120)
        assert done.returncode == status, done.stderr
        return done

    def rows(self, *arguments):
        return [json.loads(line) for line in self(*arguments, "--json").stdout.splitlines()]

    def fails(self, *arguments):
        done = self(*arguments, status=1)
        assert done.stderr.startswith("error: ")
        return done.stderr


@pytest.fixture
def cli(tmp_path):
    """Runs `chronograph` in a folder that holds bank.py."""
    shutil.copy(ROOT / "examples" / "bank.py", tmp_path)
    return Shell(tmp_path)
