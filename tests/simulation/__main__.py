"""`python -m tests.simulation FIRST [LAST]` runs those seeds. One seed alone replays its run, with the traceback."""

import argparse
import logging
import sys
from collections import Counter

from rich.progress import track

from tests.simulation.worlds import WORLDS

parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("last", type=int, nargs="?")
parser.add_argument("--world", choices=WORLDS, default="money")
options = parser.parse_args()
logging.getLogger("chronograph").setLevel(logging.ERROR)
seeds = range(options.first, (options.first if options.last is None else options.last) + 1)
faults, failed = Counter(), 0
for seed in track(seeds, "Simulating"):
    try:
        faults += WORLDS[options.world](seed).run()
    except Exception as error:
        if len(seeds) == 1:
            raise
        failed += 1
        print(f"seed {seed}: {error!r}")
print(f"{len(seeds) - failed} passed, {failed} failed")
print(", ".join(f"{fault}: {count:,}" for fault, count in faults.most_common()))
sys.exit(bool(failed))
