"""The examples in the README and the docs run, and print what they are said to."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import chronograph as cg
from tests.support.workers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def run(command, folder, **options):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, env=os.environ | {"PATH": path}, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if {"python", "console"} & dict(blocks(page)).keys()], ids=lambda page: page.name
)
def test_examples(page, tmp_path):
    """A page's Python blocks form one script, and its text blocks that script's output. `# name.py` starts a file."""
    files = [code for language, code in blocks(PAGES[0]) + blocks(page) if re.match(r"# \w+\.py\n", code)]
    for code in files:
        (tmp_path / code.split()[1]).write_text(code)
    script = "".join(code for language, code in blocks(page) if language == "python" and code not in files)
    printed = "".join(text for language, text in blocks(page) if language == "text")
    assert run([sys.executable, "-c", script], tmp_path) == printed
    for language, session in blocks(page):
        for command, output in re.findall(
            r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session if language == "console" else "", re.MULTILINE
        ):
            assert run(command, tmp_path, shell=True) == output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_public_names_are_listed():
    public = {name for name, value in vars(cg).items() if not name.startswith("_") and callable(value)}
    assert public <= set(cg.__all__)
    assert all(getattr(cg, name).__doc__ for name in cg.__all__)
