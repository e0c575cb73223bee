"""A program as tasks, the state at which each runs, and the edges between them."""

from collections.abc import Iterator
from typing import NamedTuple

from chronograph.programs import syntax
from chronograph.programs.emit import Resumable
from chronograph.programs.flow import Cut
from chronograph.programs.program import Program


class StateElement(NamedTuple):
    state: str
    spread: str
    type: str
    kind: str


class Edge(NamedTuple):
    source: str
    task: str
    state: str
    routed: str
    carries: str


def state_elements(program: Program) -> Iterator[StateElement]:
    for name, field in program.fields.items():
        spread = "partitioned" if name in program.kinds else "partial"
        yield StateElement(name, spread, field.described, program.kinds.get(name, program.kind))


def edges(program: Program) -> Iterator[Edge]:
    """A task is named by its method and the line at which it starts."""
    for name, method in program.source.methods.items():
        resumable = program.resumable.get(name)
        first = _entry(resumable)
        if not name.startswith("_") and (reach := method.reach(method.tree)):
            state = first.name if first else "" if resumable else ", ".join(sorted(reach))
            routed = _routing(first) if first and first.sort == "key" else "to any instance"
            yield Edge("client", name, state, routed, ", ".join(syntax.parameters(method.tree.args)[1:]))
        if resumable:
            yield from _Tasks(program, resumable, first).edges()


def _entry(method: Resumable | None) -> Cut | None:
    """The cut at whose state the method's first task runs, if its arguments tell."""
    if method is None:
        return None
    first = method.translation.cuts[0]
    return first if first.sort == "partial" or method.first_key else None


def _routing(cut: Cut) -> str:
    return f"by key {cut.place.partition('[')[2][:-1]}" if cut.sort == "key" else "to the call's instance"


class _Tasks:
    def __init__(self, program: Program, method: Resumable, first: Cut | None) -> None:
        self._program = program
        self._method = method
        self._first = first

    def edges(self) -> Iterator[Edge]:
        tasks: list[Cut | None] = [None]
        for task in tasks:
            for cut in self._following(task):
                yield from self._edges(task, cut)
                if cut not in tasks:
                    tasks.append(cut)

    def _following(self, task: Cut | None) -> list[Cut]:
        """The cuts that can end a task. One that names the same state, by unchanged variables, does not."""
        at = task or self._first
        place = at and ("partial" if at.sort == "everywhere" else at.place)
        key = syntax.used(at.node) if at and at.sort == "key" else set()
        found, visits = [], [(task.next if task else 0, True)]
        for number, unchanged in visits:
            block = self._method.translation.blocks[number]
            unchanged = unchanged and not any(key & syntax.stored(each) for each in block.body)
            onward = [(target, unchanged) for target in block.jumps()]
            if cut := block.cut:
                if (task is None and cut is at) or (unchanged and place and cut.place == place):
                    onward.append((cut.next, True))
                elif cut not in found:
                    found.append(cut)
            visits += [visit for visit in dict.fromkeys(onward) if visit not in visits]
        return found

    def _name(self, task: Cut | None) -> str:
        if task is None:
            return self._method.name
        same_line = [cut for cut in self._method.cuts.values() if cut.node.lineno == task.node.lineno]
        return f"{self._method.name}:{task.node.lineno}" + f".{same_line.index(task) + 1}" * (len(same_line) > 1)

    def _edges(self, task: Cut | None, cut: Cut) -> Iterator[Edge]:
        temporaries = self._method.translation.temporaries
        source, target = self._name(task), self._name(cut)
        live = ", ".join(temporaries.get(name, name) for name in cut.live)
        if cut.result is None:
            yield Edge(source, target, cut.name, _routing(cut), live)
            return
        callee = self._program.source.methods[cut.name]
        arguments = ", ".join(syntax.parameters(callee.tree.args)[1:])
        state = "" if callee.travels else ", ".join(sorted(callee.reach(callee.tree)))
        there, back = ("in place", "in place") if cut.sort == "call" else ("to all instances", "gathered from all")
        if entry := _entry(self._program.resumable.get(cut.name)):
            state, there = entry.name, _routing(entry) if cut.sort == "call" else f"{there}, then {_routing(entry)}"
        yield Edge(source, cut.name, state, there, arguments)
        yield Edge(cut.name, target, "", back, ", ".join(filter(None, ["the result", live])))
