"""Spares a method from loading a whole collection where it only indexes it or calls its methods.

There it gets a stand-in from `stored`. Everywhere else it gets the real thing, so no other code ever sees a stand-in.
"""

import ast
from typing import Any

from chronograph.programs.fields import SITE
from chronograph.programs.source import Method
from chronograph.programs.syntax import code, expression


def load_lazily(method: Method, function: ast.FunctionDef) -> None:
    site = f"{method.me}.{SITE}"

    def stand_in(node: ast.AST) -> str | None:
        match node:
            case ast.Attribute(ast.Name(id=base), "value", ast.Load()) if base == SITE:
                return f"{SITE}.lazy({SITE}.field)"
            case ast.Attribute(attr=name, ctx=ast.Load()) if method.member(node) in method.source.fields:
                return f"{site}.lazy({name!r})"
        return None

    sparing: set[ast.AST] = set()
    holders: set[str] = set()
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Name(id=name)], value) if stand_in(value):
                holders.add(name)
                sparing.add(value)
            case (
                ast.Subscript(value=part)
                | ast.Call(func=ast.Attribute(value=part))
                | ast.Call(func=ast.Name(id="len" | "bool"), args=[part])
                | ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[part])
                | ast.UnaryOp(ast.Not(), part)
                | ast.If(test=part)
                | ast.While(test=part)
                | ast.IfExp(test=part)
            ):
                sparing.add(part)

    class Rewrite(ast.NodeTransformer):
        def visit_Attribute(self, node: ast.Attribute) -> Any:
            if node in sparing and (text := stand_in(node)):
                return expression(text, node)
            return self.generic_visit(node)

        def visit_Name(self, node: ast.Name) -> Any:
            if node.id in holders and isinstance(node.ctx, ast.Load) and node not in sparing:
                return expression(f"{site}.real({node.id})", node)
            return node

        def visit_AugAssign(self, node: ast.AugAssign) -> Any:
            self.generic_visit(node)
            if isinstance(node.target, ast.Name) and (name := node.target.id) in holders:
                return [*code(f"{name} = {site}.real({name})", node), node]
            return node

    Rewrite().visit(function)
