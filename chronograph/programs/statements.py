"""Takes a method's statements apart into blocks. A statement that needs no cut inside it stays as it is."""

import ast
import copy
from typing import Any

from chronograph.programs import syntax
from chronograph.programs.expressions import Expressions, slots
from chronograph.programs.flow import jump, mark_live
from chronograph.programs.source import Method
from chronograph.programs.syntax import code, expression

_NAMES = {ast.Try: "try", ast.TryStar: "try", ast.With: "with", ast.FunctionDef: "def", ast.ClassDef: "class"}


class Translation(Expressions):
    def __init__(self, method: Method) -> None:
        super().__init__(method)
        self._loops: list[dict[type, int]] = []
        """Where `break` and `continue` lead, in the loops that were taken apart."""
        self._body(copy.deepcopy(method.tree.body))
        self.emit(*code("return None", method.tree))
        mark_live(self.blocks, self.variables)

    def _body(self, body: list[ast.stmt]) -> None:
        for statement in body:
            if self.method.reach(statement):
                self._statement(statement)
            else:
                self._whole(statement)

    def _whole(self, statement: ast.stmt) -> None:
        self.emit(*self._with_jumps([statement]))

    def _with_jumps(self, body: list[Any]) -> list[Any]:
        changed = []
        for node in body:
            if isinstance(node, ast.Break | ast.Continue):
                changed += jump(self._loops[-1][type(node)], node)
                continue
            own_loop = isinstance(node, ast.For | ast.While | ast.FunctionDef | ast.AsyncFunctionDef)
            for part in ("orelse",) if own_loop else ("body", "orelse", "finalbody", "handlers", "cases"):
                if hasattr(node, part):
                    setattr(node, part, self._with_jumps(getattr(node, part)))
            changed.append(node)
        return changed

    def _statement(self, node: ast.stmt) -> None:
        method = self.method
        match node:
            case ast.Expr() | ast.Return() | ast.Raise():
                self.emit(self.in_order(node))
            case ast.AnnAssign(target, _, value):
                self._body([ast.copy_location(ast.Assign([target], value), node)] if value else [])
            case ast.Assign(targets, value) if method.reach(*targets):
                value = self.kept(value)
                if len(targets) > 1:
                    value = self.store(self.temporary(ast.unparse(value)), value)
                for target in targets:
                    self.assign(target, copy.deepcopy(value))
            case ast.Assign():
                node.value = self.value(node.value)
                self.emit(node)
            case ast.AugAssign():
                self._update(node)
            case ast.Delete(targets):
                for target in targets:
                    if isinstance(target, ast.Tuple | ast.List):
                        self._body([ast.copy_location(ast.Delete(target.elts), node)])
                    else:
                        self.emit(ast.copy_location(ast.Delete([self.value(target)]), node))
            case ast.Assert(test, message):
                failure = f"raise AssertionError({'m' if message else ''})"
                self._body(code(f"if __debug__ and not x: {failure}", node, x=test, m=message or test))
            case ast.If():
                self._if(node)
            case ast.For(target, items, body, otherwise) if not method.moves(target, *body, *otherwise):
                if method.reach(target, *body, *otherwise):
                    node.iter = self.iterator(items) if method.moves(items) else items
                    self.go_to_partial(node)
                else:
                    node.iter = self.value(items)
                self._whole(node)
            case _ if not method.moves(node):
                self.go_to_partial(node)
                self._whole(node)
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Match():
                self._match(node)
            case _:
                moving = next(each for each in ast.walk(node) if isinstance(each, ast.expr) and method.moves(each))
                method.refuse(
                    moving,
                    f"a method cannot move to other state inside `{_NAMES.get(type(node), 'this statement')}`; "
                    "take the value into a variable before it",
                )

    def _update(self, node: ast.AugAssign) -> None:
        target: Any = node.target
        root, operands = self.path(target)
        if not self.method.reach(node.value):
            node.target = self.value(target)
        elif isinstance(target, ast.Name) and target.id not in syntax.stored(node.value):
            node.value = self.value(node.value)
        elif root is not None and not self.interferes(root, node, [node.value]):
            self.pin(root, operands)
            node.value = self.kept(node.value)
            node.target = self.value(target)
        else:  # Read, evaluate and write, each in its turn.
            if root is None:
                for slot in slots(target):
                    slot.put(self.kept(slot.get()))
            else:
                self.pin(root, operands)
            if any(isinstance(each, ast.Call) for each in ast.walk(target)):
                self.method.refuse(node, "the right side may change the left; take it into a variable first")
            reading = copy.deepcopy(target)
            reading.ctx = ast.Load()
            self.store(name := self.temporary(ast.unparse(target)), self.value(reading))
            node.target, node.value = ast.copy_location(ast.Name(name, ast.Store()), node), self.value(node.value)
            self.emit(node)
            self.assign(target, expression(name, node))
            return
        self.emit(node)

    def _if(self, node: ast.If) -> None:
        node.test = self.value(node.test)
        if not self.method.reach(*node.body, *node.orelse):
            self._whole(node)
            return
        otherwise, end = self.new_block(), self.new_block()
        self.go_unless(node.test, otherwise)
        self._body(node.body)
        self.go(end, node, then=otherwise)
        self._body(node.orelse)
        self.go(end, node)

    def _loop(self, node: ast.For | ast.While) -> None:
        otherwise, end = self.new_block(), self.new_block()
        if isinstance(node, ast.For):
            head = self.begin_loop(node.target, node.iter, otherwise)
        else:
            self.go(head := self.new_block(), node)
            self.go_unless(self.value(node.test), otherwise)
        self._loops.append({ast.Break: end, ast.Continue: head})
        self._body(node.body)
        self._loops.pop()
        self.go(head, node, then=otherwise)
        self._body(node.orelse)
        self.go(end, node)

    def _match(self, node: ast.Match) -> None:
        for case in node.cases:
            if case.guard and self.method.reach(case.guard):
                self.method.refuse(case.guard, "a guard cannot reach state; take the value into a variable first")
        node.subject = self.value(node.subject)
        branches = [(self.new_block(), case.body) for case in node.cases]
        for case, (block, _) in zip(node.cases, branches, strict=True):
            case.body = jump(block, node)
        self.emit(node)
        end = self.new_block()
        for block, body in branches:
            self.go(end, node, then=block)
            self._body(body)
        self.go(end, node)
