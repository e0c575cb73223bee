"""The behaviour of a program's vertices: run a call until it ends or must be elsewhere, and send it on."""

from functools import partial, update_wrapper
from typing import Any

from msgspec.structs import replace

from chronograph.engine.vertex import LiveVertex
from chronograph.model.addresses import check_address
from chronograph.model.behavior import Behavior
from chronograph.model.errors import InvalidValue
from chronograph.programs import parking
from chronograph.programs.ahead import ReadAhead
from chronograph.programs.emit import Resumable
from chronograph.programs.fields import SITE
from chronograph.programs.flow import Cut
from chronograph.programs.messages import Detour, Frame, Hop, dump, read_hop
from chronograph.programs.packing import ATOMS, Packer, explained
from chronograph.programs.program import Program
from chronograph.programs.site import Leaving, Site
from chronograph.programs.unpacking import Unpacker

Stack = list[tuple[Resumable, int, dict[str, Any]]]

_DEPTH_MAX = 1000
_WAITING = "waiting"
"""Among the parts of an `everywhere`, which go by their instances: the frames that wait."""


def behaviors(program: Program) -> list[Behavior]:
    kinds = {program.kind: None} | {kind: field for field, kind in program.kinds.items()}
    made = []
    for kind, field in kinds.items():
        # Under the class's name, which tells a class that is defined again from another that wants the same kind.
        step = update_wrapper(partial(_step, program, field), program.cls, updated=())
        made.append(Behavior(kind, step, decode_message=read_hop, accepts=frozenset()))
    return made


def _step(program: Program, field: str | None, v: LiveVertex, hop: Hop) -> None:
    if v._effects is not None:
        hop.token = v._put_off_reply() or hop.token
    if hop.token is not None:
        v._more().answerable = hop.token
    if hop.gather is not None:
        _gather(program, v, hop, hop.gather)
    elif hop.detour is not None:
        parking.pass_on(v, hop, hop.detour)
    elif hop.park:
        parking.keep(v, hop.park)
    else:
        site = Site(v, program, field, hop.home)
        try:
            _run(program, site, v, hop)
        except parking.RanOut as short:
            again = replace(read_hop(v._row[1]), detour=Detour(v.id, short.wanted))  # The method has changed `hop`.
            v._post([site.instance()], dump(again, "a loop's variables"), None)
            v._more().inert = v._cell.state is None


def _run(program: Program, site: Site, v: LiveVertex, hop: Hop) -> None:
    me: Any = object.__new__(program.on_graph)
    me.__dict__[SITE] = site
    if hop.frames:
        stack = _resume(program, site, hop)
    else:
        name, unpacker = hop.call or "", Unpacker(program.classes)
        if name not in program.source.methods:
            raise InvalidValue(f"{program.cls.__name__} has no method {name[:80]!r}")
        args = unpacker.each(hop.args)
        kwargs = {keyword: unpacker.unpack(each) for keyword, each in hop.kwargs.items()}
        if (method := program.resumable.get(name)) is None:
            _finish(program, site, v, hop, getattr(me, name)(*args, **kwargs))
            return
        stack = [(method, 0, method.bind(me, *args, **kwargs))]
    while True:
        method, block, variables = stack.pop()
        outcome = method.run(me, site, block, variables)
        if type(outcome) is not Leaving:
            if not stack:
                _finish(program, site, v, hop, outcome)
                return
            _give(stack, outcome)
            continue
        cut, variables = method.cuts[outcome.block], outcome.variables
        stack.append((method, outcome.block, {name: variables[name] for name in cut.live if name in variables}))
        if cut.sort != "call":
            _leave(program, site, v, hop, stack, cut, outcome.to)
            return
        if len(stack) >= _DEPTH_MAX:
            raise RecursionError(f"{program.cls.__name__}.{cut.name} is {_DEPTH_MAX:,} calls deep")
        method, (args, kwargs) = program.resumable[cut.name], outcome.to
        stack.append((method, 0, method.bind(me, *args, **kwargs)))


def _give(stack: Stack, result: Any) -> None:
    method, block, variables = stack[-1]
    variables[method.cuts[block].result or ""] = result


def _resume(program: Program, site: Site, hop: Hop) -> Stack:
    stack, unpacker = [], site.unpacker()
    for frame in hop.frames:
        method = program.resumable.get(frame.method)
        if method is None or method.version != frame.version:
            raise InvalidValue(
                f"{program.cls.__name__}.{frame.method} has changed since this call began, so the call cannot go on. "
                "Its earlier steps stand. Send this dead letter again under the old code, or discard it; "
                "and settle before changing a method"
            )
        variables = dict(zip(frame.variables, unpacker.each(frame.variables.values()), strict=True))
        for name, rest in frame.parked.items():
            variables[name] = parking.Parked(rest, hop.fetched, program.classes)
        stack.append((method, frame.block, variables))
    if hop.results is not None:
        _give(stack, [Unpacker(program.classes).unpack(each) for each in hop.results])
    return stack


def _leave(program: Program, site: Site, v: LiveVertex, hop: Hop, stack: Stack, cut: Cut, to: Any) -> None:
    what = f"what travels from line {cut.node.lineno} of {stack[-1][0].title}"
    # Packing arguments reads iterators to their end, which may change the state. So that comes before it is saved.
    branch = program.call(cut.name, *to) if cut.sort == "everywhere" else None
    frames, packer = _save_and_pack(program, site, v, hop, stack, what)
    parked = parking.loops_of(frames)
    parking.release(v, hop, parked)
    onward = Hop(frames=frames, token=hop.token, home=site.home, join=hop.join, lenders=hop.lenders)
    if branch is None:
        check_address(to)
        if parked and parked - parking.loops_of(
            hop.frames
        ):  # Only by following the items is it sure to find them there.
            onward.detour, to = Detour(to), site.instance()
        v._post([to], dump(onward, what), None)
        return
    home, onward.gather = site.instance(), f"{v.version} {v.id}"
    branch.token, branch.join = hop.token, (home, onward.gather)
    branch.lenders = sorted({*hop.lenders, *packer.lenders})
    waiting, sent = dump(onward, what), dump(branch, what)
    v._post([home], waiting, None)
    v._post(program.instances(v._store.first_partitions), sent, None)


def _save_and_pack(
    program: Program, site: Site, v: LiveVertex, hop: Hop, stack: Stack, what: str
) -> tuple[list[Frame], Packer]:
    frames, objects = [], []
    for method, block, variables in stack:
        frames.append(frame := Frame(method.name, method.version, block, variables.copy()))
        for name, value in variables.items():
            if type(value) is parking.Parked:
                frame.parked[name] = frame.variables.pop(name).rest()
            elif type(value) not in ATOMS:
                frame.variables[name] = site.real(value)
                objects.append((method, frame, name))
    ahead = ReadAhead(program.classes, partial(_assigned_later, stack))
    packer = site.packer(site.save(hop.lenders), ahead.drain)
    for number, (method, frame, name) in enumerate(objects):
        if name in method.translation.walks and parking.is_long(iterator := frame.variables[name]):
            others = [each.variables.get(other) for _, each, other in objects[:number] + objects[number + 1 :]]
            if parking.is_private(iterator, others, packer):
                frame.variables[name] = iter(items := list(iterator))
                if rest := parking.park(v, site.instance(), number, items, program.classes):
                    frame.parked[name] = rest
                    del frame.variables[name]
    for method, frame, name in objects:
        if name in frame.parked:
            continue
        ahead.variable = method, name
        try:
            frame.variables[name] = packer.pack(frame.variables[name])
        except (InvalidValue, RecursionError) as error:
            raise _blamed(ahead.variable, error, what) from None
    if sharing := ahead.find_sharing(packer):
        raise _blamed(*sharing, what)
    return frames, packer


def _assigned_later(stack: Stack) -> set[str]:
    return set().union(*(method.assigned_from(block) for method, block, _ in stack))


def _blamed(variable: tuple[Resumable, str], error: Exception, what: str) -> InvalidValue:
    method, name = variable
    return explained(f"`{method.translation.temporaries.get(name, name)}`, in {what},", error)


def _finish(program: Program, site: Site, v: LiveVertex, hop: Hop, result: Any) -> None:
    if hop.join is not None or hop.token is not None:  # A submitted call's result goes nowhere.
        result = Packer(program.classes).named("the result", result)
    site.save(hop.lenders)
    if hop.frames:
        parking.release(v, hop)
    if hop.join is not None:
        address, gather = hop.join
        v._post([address], dump(Hop(result=result, gather=gather, token=hop.token, home=site.home), "the result"), None)
    elif hop.token is not None:
        v._more().answers.append((hop.token, dump(result, "the result"), None))


def _gather(program: Program, v: LiveVertex, hop: Hop, gather: str) -> None:
    """Parts wait in the vertex's memos, which are logged like state and are no part of it."""
    own, memo = hop.home if hop.home and not hop.frames else _WAITING, f"everywhere {gather}"
    earlier = v._memos().get(memo, {})
    if len(earlier) < v._store.first_partitions or own in earlier:
        v._remember(memo, own, v._row[1].decode())
        return

    def joined() -> Hop:
        parts = {name: read_hop(text) for name, text in earlier.items()} | {own: read_hop(v._row[1])}
        results = [parts[instance].result for instance in program.instances(v._store.first_partitions)]
        return replace(parts[_WAITING], gather=None, results=results)

    site = Site(v, program, None, None)
    try:
        _run(program, site, v, joined())
    except Exception as error:
        # To fail here would leave the parts waiting for ever. So the call fails in a step of its own.
        site.unsave()
        v._unsend(v.id, v.version)
        try:
            v._post([v.id], dump(joined(), "the results"), None)
        except InvalidValue:
            raise error from None
    for name in earlier:
        v._remember(memo, name, None)
