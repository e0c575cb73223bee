"""A method as blocks of plain statements with cuts between them, and the variables that are live at each cut."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from chronograph.programs import syntax

NEXT = "_cg_next"
"""The variable that holds the number of the block to run."""


@dataclass(eq=False)
class Cut:
    """A place where a method may have to go on at another vertex."""

    sort: Literal["key", "partial", "call", "everywhere"]
    name: str
    """The field or the method."""
    node: ast.expr | ast.stmt
    operand: ast.expr | None
    """The key, or a call with the method's arguments."""
    next: int
    result: str | None = None
    place: str = ""
    """The state, as the source names it. All partial fields have the same."""
    live: tuple[str, ...] = ()


@dataclass
class Block:
    """Unless it ends in a cut, its statements jump or return."""

    body: list[ast.stmt] = field(default_factory=list)
    cut: Cut | None = None

    def jumps(self) -> Iterator[int]:
        for statement in self.body:
            yield from _jumps(statement)


def jump(target: int, at: ast.AST) -> list[ast.stmt]:
    return syntax.code(f"{NEXT} = {target}; continue", at)


def target_of(node: ast.AST) -> int | None:
    match node:
        case ast.Assign([ast.Name(id=name)], ast.Constant(int() as target)) if name == NEXT:
            return target
    return None


def _jumps(node: ast.AST) -> list[int]:
    return [target for target in map(target_of, ast.walk(node)) if target is not None]


def assigned_from(blocks: list[Block], start: int) -> set[str]:
    """The variables that some path from this block assigns."""
    numbers = [start]
    for number in numbers:
        block = blocks[number]
        numbers += {*block.jumps(), *([block.cut.next] if block.cut else ())}.difference(numbers)
    return set().union(*(syntax.stored(statement) for number in numbers for statement in blocks[number].body))


def mark_live(blocks: list[Block], variables: set[str]) -> None:
    """Set each cut's `live`: the variables that some path after it reads before it assigns them."""
    live: list[set[str]] = [set() for _ in blocks]

    def before(body: list[ast.stmt], after: set[str], loop: set[str]) -> set[str]:
        for node in reversed(body):
            match node:
                case ast.Assign() if (target := target_of(node)) is not None:
                    after = live[target]
                case ast.Assign(targets):
                    after = after.difference(*map(_bound, targets)) | syntax.used(node)
                case ast.Return() | ast.Raise():
                    after = syntax.used(node)
                case ast.Break() | ast.Continue():
                    after = loop
                case ast.If(test, then, otherwise):
                    after = syntax.used(test) | before(then, after, loop) | before(otherwise, after, loop)
                case ast.For(item, items, inner, otherwise):
                    after = after | before(otherwise, after, loop)
                    after |= (before(inner, after, after) - _bound(item)) | syntax.used(item) | syntax.used(items)
                case ast.While(test, inner, otherwise):
                    after = after | before(otherwise, after, loop) | syntax.used(test)
                    after |= before(inner, after, after)
                case ast.FunctionDef(name):
                    after = (after | syntax.used(node)) - {name}
                case _:
                    leaves = any(isinstance(each, ast.Break | ast.Continue) for each in ast.walk(node))
                    after = after.union(syntax.used(node), loop if leaves else (), *(live[to] for to in _jumps(node)))
        return after

    changed = True
    while changed:
        changed = False
        for number, block in reversed(list(enumerate(blocks))):
            after: set[str] = set()
            if cut := block.cut:
                cut.live = tuple(sorted(live[cut.next] & variables - {cut.result}))
                after = set(cut.live) | (syntax.used(cut.operand) if cut.operand else set())
            if (found := before(block.body, after, set())) != live[number]:
                live[number], changed = found, True


def _bound(target: ast.expr) -> set[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return set().union(*map(_bound, target.elts))
    return {target.id} if isinstance(target, ast.Name) else set()
