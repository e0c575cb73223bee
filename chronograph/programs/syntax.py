"""Small questions about syntax trees, and a way to build them."""

import ast
from collections.abc import Iterator
from typing import Any

COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp

_MUTATORS = frozenset(
    """add append appendleft clear difference_update discard extend extendleft fill insert intersection_update
    move_to_end pop popitem popleft remove reverse rotate setdefault sort subtract symmetric_difference_update
    update""".split()  # noqa: SIM905
)


def code(template: str, at: ast.AST, **parts: ast.AST) -> list[ast.stmt]:
    """Statements with the names in `parts` filled in. A traceback through them shows the place of `at`."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            return parts.get(node.id, node)

    tree = ast.parse(template)
    for node in ast.walk(tree):
        ast.copy_location(node, at)
    return Fill().visit(tree).body  # type: ignore[no-any-return]


def expression(template: str, at: ast.AST, **parts: ast.AST) -> Any:
    (statement,) = code(template, at, **parts)
    assert isinstance(statement, ast.Expr)
    return statement.value


def parameters(arguments: ast.arguments) -> list[str]:
    every = *arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg
    return [each.arg for each in every if each]


def stored(node: ast.AST) -> set[str]:
    """The names that are bound anywhere in it."""
    names = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
            names.add(each.id)
        elif isinstance(each, ast.alias):
            names.add(each.asname or each.name.partition(".")[0])
        elif name := getattr(each, "name", None) or getattr(each, "rest", None):
            names.add(name)
    return names


def used(node: ast.AST) -> set[str]:
    """The names that it needs from the scope that it is in."""
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    names = set().union(*map(used, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        return names | {node.target.id}
    if isinstance(node, COMPREHENSIONS):
        return names.difference(*(stored(each.target) for each in node.generators)) | used(node.generators[0].iter)
    if isinstance(node, ast.Lambda | ast.FunctionDef):
        return names.difference(parameters(node.args)) | used(node.args)
    return names


def changes(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions in it that evidently change an object in place."""
    for each in ast.walk(node):
        match each:
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
                yield each
            case ast.Call(func=ast.Attribute(attr=name)) if name in _MUTATORS:
                yield each
