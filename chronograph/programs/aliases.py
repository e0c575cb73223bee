"""Refuses a method whose variables evidently cannot cross its cuts. What is not evident, the step finds: see `site`."""

import ast

from chronograph.programs import syntax
from chronograph.programs.fields import SITE
from chronograph.programs.flow import Cut, target_of
from chronograph.programs.statements import Translation

Facts = frozenset[tuple[str, str, Cut | None]]
"""(variable, the state that it may refer into, the cut at which the method left that state)."""

_FUNCTION = "function"
"""In the place of the state: the variable holds a function."""


def check(translation: Translation) -> None:
    known: dict[int, Facts] = {0: frozenset()}
    places = {cut.next: cut.place for cut in translation.cuts}
    unread = [0]

    def flow_to(target: int, facts: Facts) -> None:
        if target not in known or not facts <= known[target]:
            known[target] = known.get(target, frozenset()) | facts
            unread.append(target)

    while unread:
        block, facts = translation.blocks[number := unread.pop()], known[number]
        for statement in block.body:
            facts = _after(translation, statement, facts, places.get(number, ""))
            for target in map(target_of, ast.walk(statement)):
                if target is not None:
                    flow_to(target, facts)
            if isinstance(statement, ast.Return | ast.Raise | ast.Continue):
                break
        else:
            if block.cut:
                flow_to(block.cut.next, _across(translation, block.cut, facts))


def _after(translation: Translation, statement: ast.stmt, facts: Facts, here: str) -> Facts:
    assigned = syntax.stored(statement)
    kept = frozenset(fact for fact in facts if fact[0] not in assigned)
    for change in syntax.changes(statement):
        base = _base(change.func if isinstance(change, ast.Call) else change.value)  # type: ignore[attr-defined]
        for name, _, left in kept:
            if left and isinstance(base, ast.Name) and base.id == name:
                translation.method.refuse(
                    change,
                    f"`{translation.temporaries.get(name, name)}` refers into state that the method left on line "
                    f"{left.node.lineno}, so this would change a copy; change it before that, or reach it anew",
                )
    match statement:
        case ast.FunctionDef(name) | ast.Assign([ast.Name(id=name)], ast.Lambda()):
            return kept | {(name, _FUNCTION, None)}
        case ast.Assign([ast.Name(id=name)], value):
            base = _base(value)
            if isinstance(base, ast.Name) and base.id == SITE:
                return kept | {(name, here, None)}
            if isinstance(base, ast.Name) and base.id == translation.method.me and translation.method.reach(value):
                fields = {translation.method.member(each) for each in ast.walk(value)}
                return kept | {(name, "partial", None)} if fields & translation.method.source.fields.keys() else kept
            if isinstance(base, ast.Name):
                return kept | {(name, place, left) for other, place, left in facts if other == base.id}
    return kept


def _base(node: ast.expr) -> ast.expr:
    """What the expression is a part of."""
    match node:
        case ast.Subscript(inner, index) if not isinstance(index, ast.Slice):
            return _base(inner)
        case ast.Attribute(inner) | ast.Call(ast.Attribute(inner, "get" | "setdefault")):
            return _base(inner)
    return node


def _across(translation: Translation, cut: Cut, facts: Facts) -> Facts:
    facts = frozenset(fact for fact in facts if fact[0] in cut.live)
    for name, place, _ in facts:
        if place == _FUNCTION:
            translation.method.refuse(
                cut.node, f"the function `{name}` cannot travel from here; define it outside the class, or after this"
            )
    if cut.sort == "call":
        return frozenset((name, place, None) for name, place, _ in facts)  # It may end anywhere.
    here = cut.place or "partial"
    return frozenset((name, place, None if place == here else left or cut) for name, place, left in facts)
