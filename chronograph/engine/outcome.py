"""The end of a step that did more than the plainest thing: first check all of it, then apply all of it."""

import msgspec
from msgspec import Raw

from chronograph.engine.draft import Draft
from chronograph.engine.store import Cell, Store
from chronograph.engine.vertex import Effects, LiveVertex
from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import SHALLOW_BYTES
from chronograph.wire import patches
from chronograph.wire.messages import Options
from chronograph.wire.steps import NO_COPY, REMOVED, SMALL_STATE_BYTES, Change, Seen

ID_MICROS = 24 * 3600 * 10**6
"""How long a command's id is remembered."""

_read_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_NOTHING = Effects()
_NO_CHANGE = Change(0)


def check(v: LiveVertex, state: bytes | None) -> tuple[bytes, Change]:
    """Return the new state and the rest of the step's record, or raise. Changes nothing.

    `state` is the encoded state if it is known to read back the same under the current behaviour.
    """
    cell, effects = v._cell, v._effects or _NOTHING
    change = Change(0)
    if options := effects.options:
        change.op = options.op if options.sender is None else logged_op(options)
        if options.id is not None:
            change.seen = Seen(options.id, v._wall() // 1000 + ID_MICROS, Raw(effects.reply))
    if effects.removed:
        return REMOVED, change
    change.memos = effects.memos or ()
    if effects.inert:
        return NO_COPY, change
    if effects.behavior is not None and effects.behavior is not cell.behavior:
        state = _state_for_next(v, state, effects)
        change.behavior = effects.behavior.name
    elif state is None:
        state = values.dump_exact(v.state, cell.behavior.decode_state, "the state")
    if len(state) > SHALLOW_BYTES:
        values.check_json(state, "the state")
    if effects.tables:
        change.tables = tuple([event for table in effects.tables.values() for event in table.events()])
    if change.tables:
        v._spend(sum(len(event.value) + len(event.key or "") + 32 for event in change.tables))
    if change.tables or (cell.extras and cell.extras.tables):
        _check_table_names(cell, state, change)
    if effects.timers:
        change.timers = tuple(effects.timers.values())
    if effects.notes:
        change.notes = tuple(effects.notes.values())
    old = cell.state or b"{}"
    if (len(old) > SMALL_STATE_BYTES or len(state) > SMALL_STATE_BYTES) and old != state:
        change.patch = Raw(patches.diff(old, state))
    return state, change


def logged_op(options: Options) -> str | None:
    """A vertex's message that is sent again was never in flight a second time, and history must be able to tell."""
    return "resent" if options.sender and options.op in (None, "contribute", "retract") else options.op


def _state_for_next(v: LiveVertex, state: bytes | None, effects: Effects) -> bytes:
    """After `become` the state may be of either behaviour's type, so long as the new one can read it."""
    assert effects.behavior is not None
    read = effects.behavior.decode_state
    if state is None:
        return values.dump_exact(v.state, read, "the state")
    try:
        read(state)
    except msgspec.ValidationError as error:
        raise InvalidValue(
            f"the state does not fit {effects.behavior.name!r}: {error}; assign v.state in the step that calls become"
        ) from None
    return state


def _check_table_names(cell: Cell, state: bytes, change: Change) -> None:
    """History shows a table as a field of the state, so the two cannot share a name."""
    resting = cell.extras.tables if cell.extras else None
    added = [event.table for event in change.tables if event.key is None]
    if added or (resting and state != cell.state):
        for field in _read_fields(state):
            if field in added or (resting and field in resting):
                raise InvalidValue(f"{field!r} names both a table and a field of the state; rename one")


def apply(v: LiveVertex, state: bytes, change: Change, store: Store, draft: Draft) -> bytes:
    """Carry out a checked step, and return its entry for the state column."""
    address, cell, effects = v._row[0], v._cell, v._effects or _NOTHING
    step = draft.packed + len(draft.states)
    if state is not REMOVED and effects.edges is not None and (events := effects.edges.events):
        if state is not NO_COPY:
            store.apply_edges(cell, events)
        draft.edges += events
        draft.edge_steps += [step] * len(events)
    if effects.emitted or effects.answers:
        draft.emitted += effects.emitted
        draft.replies += effects.answers
    if effects.options and effects.options.reply is not None:
        draft.replies.append((effects.options.reply, effects.reply, None))
    logged = state if len(state) <= SMALL_STATE_BYTES else _logged_state(cell, state, change)
    if change != _NO_CHANGE:
        store.apply_change(address, cell, cell.version + 1, change)
        change.step = step
        draft.changes.append(change)
    if state is not NO_COPY:
        store.set_state(address, cell, state)
    return logged


def _logged_state(cell: Cell, state: bytes, change: Change) -> bytes:
    """A large state is copied only once its patches since the last copy outweigh it."""
    extras = cell.more()
    extras.credit -= len(change.patch)
    if extras.credit > 0 and cell.state is not None and len(cell.state) > SMALL_STATE_BYTES:
        return NO_COPY
    extras.credit = len(state)
    return state
