import pytest

from tests.support.scripted import Scripted


@pytest.fixture
def step(tmp_path):
    """Runs functions as steps of an embedded graph. `step.restart()` makes it restore from its log."""
    scripted = Scripted()

    def restart():
        if scripted.g is not None:
            scripted.g.close()
        scripted.g = scripted.graph.connect(tmp_path / "scripted.chronograph")

    scripted.restart = restart
    restart()
    yield scripted
    scripted.g.close()
