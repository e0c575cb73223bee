"""The stated limits. Past one, the command or step is refused at once."""

from typing import Final

MIB: Final = 1024 * 1024

ADDRESS_BYTES_MAX: Final = 8192
"""Also the limit on labels, table keys, ids and the names of tables and timers."""

VALUE_BYTES_MAX: Final = MIB
"""One message, state, table value, set of edge properties or reply, as JSON."""

DEPTH_MAX: Final = 100
"""Levels of nested objects and arrays in a value."""

SHALLOW_BYTES: Final = 2 * DEPTH_MAX
"""JSON of at most this length can break neither limit on values, so hot paths skip the check."""

STEP_BYTES_MAX: Final = 256 * MIB
"""All that one step sends, links, emits and writes to tables."""

CALL_BYTES_MAX: Final = 32 * MIB
"""All that one call of an I/O function sends, or a source between two assignments of its cursor."""

LOOP_ROUNDS_MAX: Final = 1_000_000
"""Rounds of an epoch before it goes quiet. Those after that count on from the next multiple."""

QUIET_WAITS_MAX: Final = 1000
"""How often one epoch may go quiet and go on."""

TRIGGER_WAVES_MAX: Final = 100
"""How often triggers may set off triggers within one step."""

PARTITIONS_MAX: Final = 512

BATCH_SECONDS_MIN: Final = 0.001
BATCH_SECONDS_MAX: Final = 1.0
