"""The step loop. Everything else in the engine exists to hand it long lists of rows."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from chronograph.engine import failures, outcome
from chronograph.engine.answering import answer_get
from chronograph.engine.before import Before
from chronograph.engine.builtins import BUILTINS
from chronograph.engine.clock import Clock
from chronograph.engine.draft import Draft
from chronograph.engine.failures import Overrun
from chronograph.engine.migrating import unmigrated
from chronograph.engine.store import Store
from chronograph.engine.vertex import Effects, LiveVertex
from chronograph.model.behavior import UnknownKind
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue, NeedsCode
from chronograph.model.limits import SHALLOW_BYTES
from chronograph.model.values import CODEC_ERRORS, encode
from chronograph.wire.commands import LAYER_OPS
from chronograph.wire.messages import Options, Row, options_of
from chronograph.wire.records import Outgoing
from chronograph.wire.steps import NO_COPY, REMOVED, SMALL_STATE_BYTES, Change, TimerEvent

Refusal = Callable[[Outgoing], str | None]
"""Why an emitted record could not be written, if it could not."""


_TARGET = itemgetter(0)
_CONTRIBUTION = Options("contribute")


class NoStep(Exception):
    """The row is dealt with, and adds nothing to history."""


class Stepper:
    def __init__(self, definition: Definition, clock: Clock, refusal: Refusal, has_code: bool) -> None:
        self.vertex = LiveVertex(definition, clock.wall)
        self.running: object = None
        """The row, or record of ingress, whose work may be interrupted right now."""
        self.condemned: Callable[[Row], bool] | None = None
        """Tells a row that has killed workers, and is not to run again. It is asked about the first of each turn."""
        self.before: Before | None = None
        """That of the shard whose turn it is."""
        self._clock = clock
        self._refusal = refusal
        self._has_code = has_code
        self._overran: set[tuple[Any, ...]] = set()

    def run(self, store: Store, draft: Draft, rows: list[Row], sources: list[int]) -> tuple[int, dict[int, list[Row]]]:
        """Handle rows in order until the vertex's deadline has passed.

        Returns how many were handled, and what they sent, by target shard.
        """
        v, ticks, find = self.vertex, self._clock.ticks, store.cells.get
        states, versions = draft.states, draft.versions
        first = len(states)
        skipped: set[int] = set()
        resent: dict[int, Row] = {}
        v._enter(store)
        hook = store.definition.hook
        shortcut_bytes = 0 if store.outdated else SMALL_STATE_BYTES
        if self.condemned and self.condemned(rows[0]):
            rows = [(*rows[0][:5], replace(options_of(rows[0]), condemned=True))]
        # Fetched together, the cache misses of the vertices and of their states overlap.
        cells = list(map(find, map(_TARGET, rows)))
        [cell.state for cell in cells if cell is not None]
        for row, cell in zip(rows, cells, strict=True):
            if cell is None:
                cell = find(row[0]) or store.add_cell(row[0])
            v._cell = cell
            behavior = cell.behavior
            function = behavior.function
            read = behavior.decode_state
            stored = cell.state
            msg = row[5]
            try:
                v._row = self.running = row
                if msg is None:
                    msg = behavior.decode_message(row[1])
                elif type(msg) not in behavior.accepts:
                    if hook and stored and len(stored) <= shortcut_bytes and (change := hook.shortcut(v)):
                        self._finish_short(change, stored, store, draft)
                        if ticks() > v._deadline:
                            break
                        continue
                    options = msg if type(msg) is Options else Options()
                    try:
                        function, msg, stored = self._prepare(options, store, draft)
                    finally:
                        if v._row is not row:
                            resent[len(states)] = v._row
                    if hook and options.op == "link" and row[3] is None:
                        record = sources[len(states) - first + len(skipped)], row[4]
                        v._more().loaded, store.last_link = record == store.last_link, record
                v.state = read(stored or b"{}")
                if hook:
                    hook(v, function, msg)
                else:
                    function(v, msg)
                try:
                    data = encode(v.state)
                    exact = read(data) == v.state
                except CODEC_ERRORS:
                    exact = False
                if exact and v._effects is None and cell.extras is None and len(data) <= SHALLOW_BYTES:
                    change = None
                else:
                    data, change = outcome.check(v, data if exact else None)
                    self.running = None
            except BaseException as error:
                self.running = None
                if self._gets_second_chance(error, row):
                    self._undo(store)
                    break
                index = len(states) - first + len(skipped)
                if not self._fail(error, store, draft, sources[index]):
                    skipped.add(index)
            else:
                if change is None:
                    cell.state = data
                else:
                    data = self._finish(data, change, store, draft, sources[len(states) - first + len(skipped)])
                if data:
                    cell.version = version = cell.version + 1
                    versions.append(version)
                    states.append(data)
            if ticks() > v._deadline:
                break
        self.running = None
        handled = len(states) - first + len(skipped)
        if skipped:
            draft.rows += [rows[index] for index in range(handled) if index not in skipped]
            draft.sources += [sources[index] for index in range(handled) if index not in skipped]
        else:
            draft.rows += rows[:handled]
            draft.sources += sources[:handled]
        for step, row in resent.items():
            if step < len(draft.rows) and draft.rows[step][5] is row[5]:
                draft.rows[step] = row
        return handled, v._boxes

    def _prepare(self, options: Options, store: Store, draft: Draft) -> tuple[Callable[..., object], Any, bytes | None]:
        """The function to run for a row that is no plain message, its argument, and the state that it starts from."""
        v = self.vertex
        target, body, time, _, cause, _ = v._row
        if options == _CONTRIBUTION and not store.outdated and (op := store.definition.ops.get("contribute")):
            v._effects = Effects(options)  # The commonest of these rows, and none of the questions below concern it.
            return op, body, v._cell.state
        if options.condemned:
            raise Overrun("the process died each time it ran this step")
        if options.op == "get":
            if options.reply is not None:
                draft.replies.append((options.reply, *answer_get(store, body, options.bare)))
            raise NoStep
        if options.timer is not None and not (store.timers if options.op == "timer" else store.notes).is_set(
            target, options.timer, cause
        ):
            raise NoStep  # An earlier step of this turn cancelled or replaced it.
        if target in store.outdated and options.op not in ("migrate", "remove"):
            raise InvalidValue(unmigrated(target))
        if options.id is not None and options.op != "result":
            if call := v._calls.by_id.get((target, options.id)):
                if options.reply is not None:
                    v._calls.join(call, options.reply)
                raise NoStep
            seen = store.seen.get((target, options.id))
            if seen is not None and seen.until > self._clock.wall() // 1000:
                if options.reply is not None:
                    draft.replies.append((options.reply, bytes(seen.reply), None))
                raise NoStep
        v._effects = Effects(options)
        if options.op in BUILTINS:
            # These three do not look at `v.state`, so they can mend or drop a state that no longer fits its type.
            return BUILTINS[options.op], body, None if options.op in ("put", "migrate", "remove") else v._cell.state
        if options.timer is not None:
            (v._effects.timers if options.op == "timer" else v._effects.notes)[options.timer] = TimerEvent(
                options.timer
            )
        if options.sender is not None:
            v._row = target, body, time, *options.sender, options
        if options.op in LAYER_OPS:
            if options.op not in store.definition.ops:
                raise InvalidValue(f"this graph has no accumulators, so it cannot {options.op}")
            return store.definition.ops[options.op], body, v._cell.state
        return v._cell.behavior.function, v._cell.behavior.decode_message(body), v._cell.state

    def _finish(self, state: bytes, change: Change, store: Store, draft: Draft, source: int) -> bytes:
        """Apply a checked step and return its state entry, or fail it and return nothing."""
        v = self.vertex
        # Asking the log may take long or raise, and neither is the step's fault. So it happens out here.
        if v._effects and not store.settings.effects:
            v._effects.emitted.clear()
        for record in v._effects.emitted if v._effects else ():
            if refusal := self._refusal(record):
                self._fail(InvalidValue(f"cannot emit to {record.topic!r}: {refusal}"), store, draft, source)
                return b""
        if v._cell.behavior.io:
            v._calls.note(v._row[0], change, state is REMOVED)
        if self.before is not None and change.tables:
            self.before.keep_tables(v._row[0], v._cell, change)
        if change.notes and change.notes[-1].due is not None:
            store.ledger.notified = max(store.ledger.notified, v.epoch)
        logged = outcome.apply(v, state, change, store, draft)
        if store.outdated:
            store.outdated.pop(v._row[0], None)
        if logged is NO_COPY:
            self._keep_state(store, draft)
        v._effects = None
        return logged

    def _finish_short(self, change: Change, state: bytes, store: Store, draft: Draft) -> None:
        """Apply and log a step that took the hook's shortcut."""
        self.running = None
        v, states = self.vertex, draft.states
        cell = v._cell
        cell.version = version = cell.version + 1
        store.apply_memos(cell, change.memos)
        if change.notes:
            store.notes.apply(v._row[0], version, change.notes)
            store.ledger.notified = max(store.ledger.notified, v.epoch)
        change.step = draft.packed + len(states)
        draft.changes.append(change)
        draft.versions.append(version)
        states.append(state)

    def _keep_state(self, store: Store, draft: Draft) -> None:
        """The change feed has every step's state, though the block has no copy of this one."""
        if store.definition.change_feed:
            state = draft.uncopied[draft.steps] = self.vertex._cell.state or b"null"
            self.vertex._room -= len(state)

    def _gets_second_chance(self, error: BaseException, row: Row) -> bool:
        """The first time a step overruns, the whole process may just have been slow."""
        if not isinstance(error, Overrun) or options_of(row).condemned:
            return False
        self._overran ^= {row[:5]}
        return row[:5] in self._overran

    def _undo(self, store: Store) -> None:
        v = self.vertex
        address = v._row[0]
        v._unsend(address, v.version)
        v._effects = v.state = None
        if v._cell.version == 0:
            del store.cells[address]

    def _fail(self, error: BaseException, store: Store, draft: Draft, source: int) -> bool:
        """Leave nothing of the step but its dead letter. Returns whether it stands in history, as a failed step."""
        v = self.vertex
        row, cell, answerable = v._row, v._cell, v._effects and v._effects.answerable
        if isinstance(error, UnknownKind) and not self._has_code:
            raise NeedsCode(f"a message for {row[0]} waits for a behaviour")
        self._undo(store)
        if isinstance(error, NoStep):
            return False
        options = options_of(row)
        letter = failures.for_step(error, row, cell, source, self._clock.wall() // 1000)
        draft.letters.append(letter)
        if token := options.reply or answerable:
            draft.replies.append((token, b"null", f"{letter.error}\n{letter.traceback}".strip()))
        if letter.version is None or options.op == "get":
            return False
        change = Change(draft.steps, outcome.logged_op(options), letter.error)
        if hook := store.definition.hook:
            change.memos = hook.failed(v, options) or ()
        if options.timer is not None:
            setattr(change, "timers" if options.op == "timer" else "notes", [TimerEvent(options.timer)])
        cell.version += 1
        store.cells[row[0]] = cell
        store.apply_change(row[0], cell, cell.version, change)
        self._keep_state(store, draft)
        draft.changes.append(change)
        draft.versions.append(cell.version)
        draft.states.append(NO_COPY)
        return True
