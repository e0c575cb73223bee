"""A class's methods as syntax trees, and which state each part of them reaches."""

import ast
import inspect
from contextlib import suppress
from functools import cached_property
from types import FunctionType
from typing import Any, NoReturn

from chronograph.model.errors import DefinitionError
from chronograph.programs import syntax
from chronograph.programs.fields import Field, Partitioned, everywhere

EVERYWHERE = "*"
"""Among the fields that some code reaches: it calls `cg.everywhere`."""


class Source:
    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.members: dict[str, Any] = {}
        for base in reversed(cls.__mro__[:-1]):
            self.members |= vars(base) if base.__module__ != "typing" else {}
        self.fields: dict[str, Field[Any]] = {
            name: member for name, member in self.members.items() if isinstance(member, Field)
        }
        self.moving = {EVERYWHERE, *(name for name, field in self.fields.items() if isinstance(field, Partitioned))}
        """Code that reaches none of these can run in one go, at a partial instance."""
        self.methods = {
            name: Method(self, name, member, function)
            for name, member in self.members.items()
            if (function := _function(member)) and not name.startswith("__annotate")
        }
        for method in self.methods.values():
            method.check()


def _function(member: Any) -> FunctionType | None:
    """The function behind a member that gets `self`."""
    if isinstance(member, staticmethod | classmethod | type):
        return None
    inner = (
        member.fget if isinstance(member, property) else member.func if isinstance(member, cached_property) else member
    )
    inner = inspect.unwrap(inner) if callable(inner) else inner
    return inner if isinstance(inner, FunctionType) else None


class Method:
    def __init__(self, source: Source, name: str, member: Any, function: FunctionType) -> None:
        self.source = source
        self.name = name
        self.function = function
        self.decorated = member is not function
        self.title = f"{source.cls.__name__}.{name}"
        self.tree = self._parse()
        positional = [*self.tree.args.posonlyargs, *self.tree.args.args]
        if not positional:
            self.refuse(self.tree, "a method takes self first; mark this one @staticmethod")
        self.me = positional[0].arg

    def _parse(self) -> Any:
        """Each method by itself, since a notebook keeps the source of functions and not that of classes."""
        try:
            lines, first = inspect.getsourcelines(self.function)
        except OSError:
            raise DefinitionError(
                f"{self.title} is translated from its source, which Python has not kept; "
                "define the class in a file or a notebook cell"
            ) from None
        if self.function.__name__ == "<lambda>":
            raise DefinitionError(f"{self.function.__code__.co_filename}, line {first}: write {self.title} with def")
        indented = lines[0][0].isspace()
        tree: Any = ast.parse("if True:\n" * indented + "".join(lines)).body[0]
        ast.increment_lineno(tree, first - 1 - indented)
        owner = self.function.__qualname__.rpartition(".")[0].rpartition(".")[2].lstrip("_")
        for node in ast.walk(tree):  # As Python does with private names in a class.
            for part in ("attr", "id", "arg") if not isinstance(node, ast.keyword) else ():
                if (name := getattr(node, part, "")).startswith("__") and not name.endswith("__"):
                    setattr(node, part, f"_{owner}{name}")
        return tree.body[0] if indented else tree

    def refuse(self, node: Any, reason: str) -> NoReturn:
        raise DefinitionError(f"{self.function.__code__.co_filename}, line {node.lineno}, in {self.title}: {reason}")

    def member(self, node: ast.AST) -> str | None:
        """The name, if the node is `self.name`."""
        match node:
            case ast.Attribute(ast.Name(id=base), name) if base == self.me:
                return name
        return None

    def keyed(self, node: ast.AST) -> str | None:
        """The field, if the node is `self.field[key]` of a partitioned one."""
        name = self.member(node.value) if isinstance(node, ast.Subscript) else None
        return name if name in self.source.moving else None

    def is_everywhere(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and self._meaning(node.func) is everywhere

    def _meaning(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            owner = self._meaning(node.value)
            return vars(owner).get(node.attr) if inspect.ismodule(owner) else None
        function = self.function
        if not isinstance(node, ast.Name) or node.id in function.__code__.co_varnames:
            return None
        if node.id in function.__code__.co_freevars and function.__closure__:
            with suppress(ValueError):  # The variable is not assigned yet.
                return function.__closure__[function.__code__.co_freevars.index(node.id)].cell_contents
        return function.__globals__.get(node.id)

    def _named(self, *nodes: ast.AST) -> set[str]:
        """The members of the class that the nodes name."""
        names: set[str] = set()
        for node in (each for tree in nodes for each in ast.walk(tree)):
            if type(node) is ast.Attribute and self.member(node):
                names.add(node.attr)
            elif type(node) is ast.Call and self.is_everywhere(node):
                names.add(EVERYWHERE)
        return names

    @cached_property
    def _own(self) -> set[str]:
        return self._named(self.tree)

    def _needed(self, *nodes: ast.AST) -> set[str]:
        """Those, the members that the methods among them name, and so on."""
        methods, names = self.source.methods, self._named(*nodes)
        while more := set().union(*(methods[name]._own for name in names & methods.keys())) - names:
            names |= more
        return names

    def callees(self, *nodes: ast.AST) -> list["Method"]:
        return [self.source.methods[name] for name in self._needed(*nodes) & self.source.methods.keys()]

    def reach(self, *nodes: ast.AST) -> set[str]:
        """The fields that the nodes reach, also through the methods that they call."""
        return {name for name in self._needed(*nodes) if name == EVERYWHERE or name in self.source.fields}

    def moves(self, *nodes: ast.AST) -> bool:
        return not self.source.moving.isdisjoint(self.reach(*nodes))

    @cached_property
    def travels(self) -> bool:
        """Whether it has to be cut."""
        return self.moves(self.tree)

    def check(self) -> None:
        """Refuse what could reach state unseen, or keep some where the graph does not."""
        if self.name in ("__init__", "__getattr__", "__getattribute__", "__setattr__"):
            self.refuse(
                self.tree, "a program's only state is its cg.Partitioned and cg.Partial fields; drop this method"
            )
        if self.decorated and (self.travels or isinstance(self.source.members[self.name], cached_property)):
            self.refuse(self.tree, "this method cannot be translated with a decorator on it; make it a plain method")
        if self.reach(self.tree) and (
            isinstance(self.tree, ast.AsyncFunctionDef) or inspect.isgeneratorfunction(self.function)
        ):
            self.refuse(self.tree, "a method that reaches state can neither yield nor be async; return a list")
        for parent in ast.walk(self.tree):
            for node in ast.iter_child_nodes(parent):
                if reason := self._objection(node, parent):
                    self.refuse(node, reason)

    def _objection(self, node: ast.AST, parent: ast.AST) -> str | None:
        me = self.me
        match node:
            case ast.Global():
                return "each worker would have its own global variable; keep it in a field"
            case ast.Nonlocal(names) if set(names) & set(self.function.__code__.co_freevars):
                return "each worker would have its own copy of this variable; keep it in a field"
            case ast.Name(id=name) if name == me and self.member(parent) is None:
                return f"{me} cannot be passed on or assigned; pass the values that are needed"
            case ast.Lambda(args=inner) | ast.FunctionDef(args=inner) if me in syntax.parameters(inner):
                return f"this function hides {me}; rename its parameter"
            case ast.Call(func=ast.Name(id="super")):
                return f"super() cannot be translated; give the inherited method another name and call it on {me}"
            case ast.Call(func=ast.Name(id="locals" | "eval" | "exec" as name)) if self.reach(self.tree):
                return f"{name}() hides which variables and fields are used"
            case ast.Call(args=arguments) if self.is_everywhere(node):
                known = arguments and self.source.methods.get(self.member(arguments[0]) or "")
                return None if known else f"cg.everywhere takes one of the class's own methods first, as {me}.method"
            case ast.Attribute(attr=name) if self.member(node):
                return self._member_objection(name, node, parent)
        return None

    def _member_objection(self, name: str, node: ast.Attribute, parent: ast.AST) -> str | None:
        source, text = self.source, f"{self.me}.{name}"
        if name in source.moving:
            if not (isinstance(parent, ast.Subscript) and parent.value is node) or isinstance(parent.slice, ast.Slice):
                return f"{text} is spread over the workers, so it is reached only by key, as {text}[key]"
        elif name in source.fields:
            return f"{text} cannot be deleted; assign it an empty value" if isinstance(node.ctx, ast.Del) else None
        elif not isinstance(node.ctx, ast.Load) or not hasattr(source.cls, name):
            return f"{text} is not a field; declare it in the class with cg.Partitioned or cg.Partial"
        elif name in source.methods and source.methods[name].travels:
            if not isinstance(parent, ast.Call) or node is not (
                parent.args[0] if self.is_everywhere(parent) else parent.func
            ):
                return f"{text} moves between vertices, so it can only be called; write a loop that calls it"
        elif isinstance(source.members.get(name), dict | list | set) and any(
            (each.func if isinstance(each, ast.Call) else each).value is node  # type: ignore[attr-defined]
            for each in syntax.changes(self.tree)
        ):
            return f"each worker would change its own {text}; declare it with cg.Partitioned or cg.Partial"
        return None
