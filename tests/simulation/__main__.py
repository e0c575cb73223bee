"""`python -m tests.simulation FIRST [LAST]` runs those seeds. One seed alone replays its run, with the traceback."""

import logging
import sys
from collections import Counter

from rich.progress import track

from tests.simulation.world import simulate

logging.getLogger("chronograph").setLevel(logging.ERROR)
first, last = int(sys.argv[1]), int(sys.argv[-1])
faults, failed = Counter(), 0
for seed in track(range(first, last + 1), "Simulating"):
    try:
        faults += simulate(seed)
    except Exception as error:
        if first == last:
            raise
        failed += 1
        print(f"seed {seed}: {error!r}")
print(f"{last + 1 - first - failed} passed, {failed} failed")
print(", ".join(f"{fault}: {count:,}" for fault, count in faults.most_common()))
sys.exit(bool(failed))
