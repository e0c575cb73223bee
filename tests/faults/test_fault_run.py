"""The fault run, with each sort of fault once."""

import pytest

from scripts import fault_run


@pytest.mark.timeout(600)
def test_the_short_fault_run(tmp_path):
    recoveries = fault_run.run(tmp_path, transfers=30_000, faults=7, seed=1)
    assert len(recoveries) == 7
