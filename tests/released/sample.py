"""A sample is a folder with what one release stored, and what it answered."""

import json
import lzma
import subprocess
import sys

from tests.support.workers import ROOT

GRAPHS, ANSWERS = "graphs.sqlite.xz", "answers.json.xz"


def unpack(sample, folder):
    path = folder / "sample.chronograph"
    path.write_bytes(lzma.decompress((sample / GRAPHS).read_bytes()))
    return str(path)


def released_answers(sample):
    return json.loads(lzma.decompress((sample / ANSWERS).read_bytes()))


def visit(url, names):
    """What this code answers. It takes a process of its own, since it sets the clock."""
    done = subprocess.run([sys.executable, "-m", "tests.released.asking", url, *names], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)
