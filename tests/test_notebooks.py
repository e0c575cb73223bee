"""The notebooks run, and so prove what they assert. They are kept with their outputs, to be read without running."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.workers import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def plots(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@each_notebook
def test_it_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(path, 4)
    kept = plots(notebook)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": path.parent}}).execute()
    assert plots(notebook) == kept > 0


@each_notebook
def test_its_kept_outputs_are_clean(path):
    for output in outputs(nbformat.read(path, 4)):
        assert output.output_type != "error" and output.get("name") != "stderr"
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"(?<![\w.])/\w+/", text), "a path of the machine that ran it"


def test_a_progress_bar_is_one_output_that_goes_away(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    code = """
from chronograph.history import progress
progress._QUIET_SECONDS = progress._REDRAW_SECONDS = 0
for end in (False, True):
    bar = progress.Bar("<Loading>", 8)
    bar.show(2)
    bar.show(4)
    if end:
        bar.close()
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    running, ended = outputs(NotebookClient(notebook, timeout=120).execute())
    assert running.data["text/html"] == '&lt;Loading&gt; <progress value="4" max="8"></progress> 50%'
    assert ended.data == {"text/plain": ""}
