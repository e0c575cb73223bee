"""Settings of the whole process that suit a worker. An embedded connection leaves its user's process alone."""

import ctypes
import gc
import platform
import sys

from chronograph.model.limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # Steps make many small tuples and no cycles.
    gc.set_threshold(200_000, 20, 100)
    # The committing thread needs the interpreter lock often, and briefly.
    sys.setswitchinterval(0.001)
    if platform.libc_ver()[0] == "glibc":
        # Else each batch's buffers go back to the system, and the next batch faults them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 32 * MIB)
        libc.mallopt(_M_MMAP_THRESHOLD, 4 * MIB)
