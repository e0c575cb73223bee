"""Compiles a translated method into a function that can start at any of its cuts."""

import ast
import copy
import hashlib
from collections.abc import Callable
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

from chronograph.programs import aliases, syntax
from chronograph.programs.fields import SITE
from chronograph.programs.flow import NEXT, Cut, assigned_from
from chronograph.programs.lazy import load_lazily
from chronograph.programs.source import Method
from chronograph.programs.statements import Translation
from chronograph.programs.syntax import code

_HELD = "_cg_variables"


class Resumable:
    def __init__(self, method: Method, kinds: dict[str, str]) -> None:
        self.name, self.title = method.name, method.title
        self.translation = translation = Translation(method)
        aliases.check(translation)
        self.cuts = {cut.next: cut for cut in translation.cuts}
        self.assigned_from = cache(partial(assigned_from, translation.blocks))
        names = syntax.parameters(method.tree.args)[1:]
        tree = _machine(translation, kinds, names)
        self.version = hashlib.blake2b(ast.unparse(tree).encode(), digest_size=6).hexdigest()
        """Changes with whatever gives meaning to a block's number and variables; not with comments or layout."""
        self.run: Callable[[Any, Any, int, dict[str, Any]], Any] = _compile(method, tree)
        """`run(self, site, block, variables)` returns the method's result, or the site's note that it is leaving."""
        as_dict = ", ".join(f"{name!r}: {name}" for name in names)
        self.bind = with_body(method, code(f"return {{{as_dict}}}", method.tree))
        """Takes the method's arguments, and returns its first variables."""
        self.first_key = _first_key(translation, names)
        """The field at which it starts, and a function from its arguments to the key."""


def with_body(method: Method, body: list[ast.stmt]) -> Callable[..., Any]:
    """A function with the method's signature."""
    (tree,) = code("def method(): pass", method.tree)
    assert isinstance(tree, ast.FunctionDef)
    tree.args, tree.body = copy.deepcopy(method.tree.args), body
    function = _compile(method, tree)
    function.__defaults__, function.__kwdefaults__ = method.function.__defaults__, method.function.__kwdefaults__
    return function


def _machine(translation: Translation, kinds: dict[str, str], parameters: list[str]) -> Any:
    method, at = translation.method, translation.method.tree
    tree: Any = code(f"def method({method.me}, {SITE}, {NEXT}, {_HELD}):\n while True: pass", at)[0]
    loop = tree.body.pop()
    loop.body = []
    results = [cut.result for cut in translation.cuts if cut.result]
    for name in sorted({*parameters, *results}.union(*(cut.live for cut in translation.cuts))):
        tree.body += code(f"if {name!r} in {_HELD}: {name} = {_HELD}[{name!r}]", at)
    for number, block in enumerate(translation.blocks):
        branch: Any = code(f"if {NEXT} == {number}: pass", at)[0]
        branch.body = copy.deepcopy(block.body) + (_leaving(block.cut, kinds) if block.cut else [])
        if number == 0 and ast.get_docstring(at) is not None:
            del branch.body[0]
        loop.body.append(branch)
    tree.body.append(loop)
    return tree


def _leaving(cut: Cut, kinds: dict[str, str]) -> list[ast.stmt]:
    """Whether a method really leaves is decided as it runs, so the same key twice is the same step."""
    leave = f"return {SITE}.leave({cut.next}, _cg_to, {SITE}.locals())"
    stay = f"{NEXT} = {cut.next}"
    templates = {
        "key": f"if _cg_to := {SITE}.elsewhere('{kinds.get(cut.name)}/', x): {leave}\n{stay}",
        "partial": f"if {SITE}.field: _cg_to = {SITE}.instance(); {leave}\n{stay}",
    }
    template = templates.get(cut.sort, f"_cg_to = x; {cut.sort!r}, {cut.name!r}; {leave}")
    return code(template, cut.node, x=copy.deepcopy(cut.operand or cut.node))


def _first_key(translation: Translation, parameters: list[str]) -> tuple[str, Callable[..., Any]] | None:
    """Only a key that takes no call to compute: the client runs this, and a wrong guess just costs a step."""
    method, first = translation.method, translation.cuts[0]
    if first.sort != "key" or not isinstance(first.node, ast.Subscript):
        return None
    key = copy.deepcopy(first.node.slice)
    body = code("return x", key, x=key)
    needed = syntax.used(key) & translation.variables
    for statement in reversed([each for each in method.tree.body if each.end_lineno < first.node.lineno]):
        if isinstance(statement, ast.Assign) and needed & syntax.stored(statement):
            body.insert(0, copy.deepcopy(statement))
            needed = (needed - syntax.stored(statement)) | (syntax.used(statement) & translation.variables)
    has_effects = any(
        isinstance(node, ast.Call) or any(syntax.changes(node)) for each in body for node in ast.walk(each)
    )
    if has_effects or method.reach(*body) or not needed <= set(parameters):
        return None
    return first.name, with_body(method, body)


def _compile(method: Method, tree: ast.FunctionDef) -> FunctionType:
    """With the method's own globals, closure, file and lines. Nothing is run, so nothing is evaluated twice."""
    original = method.function
    load_lazily(method, tree)
    cells = dict(zip(original.__code__.co_freevars, original.__closure__ or (), strict=True))
    outer: Any = code(f"def outer({', '.join(cells)}): pass", tree)[0]
    tree.name, outer.body = "_cg_method", [tree]
    module = compile(ast.fix_missing_locations(ast.Module([outer], [])), original.__code__.co_filename, "exec")
    compiled = _inner(_inner(module, "outer"), tree.name).replace(co_name=method.name, co_qualname=method.title)
    return FunctionType(compiled, original.__globals__, closure=tuple(cells[name] for name in compiled.co_freevars))


def _inner(outer: CodeType, name: str) -> CodeType:
    return next(each for each in outer.co_consts if isinstance(each, CodeType) and each.co_name == name)
