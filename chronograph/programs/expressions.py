"""Takes an expression apart at each place where it reaches state, keeping the order of evaluation."""

import ast
import copy
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from chronograph.programs import syntax
from chronograph.programs.fields import SITE
from chronograph.programs.flow import Block, Cut, jump
from chronograph.programs.source import Method
from chronograph.programs.syntax import code, expression

_READ_TO_THE_END = {
    *("Counter", "dict", "frozenset", "fsum", "list", "max", "mean", "min", "prod", "set", "sorted", "sum", "tuple"),
    *("extend", "join", "nlargest", "nsmallest", "update"),
}


class Slot(NamedTuple):
    """Where an operand sits in its tree."""

    holder: Any
    place: str | int

    def get(self) -> Any:
        return self.holder[self.place] if isinstance(self.place, int) else getattr(self.holder, self.place)

    def put(self, node: ast.AST) -> None:
        if isinstance(self.place, int):
            self.holder[self.place] = node
        else:
            setattr(self.holder, self.place, node)


def slots(node: ast.AST) -> Iterator[Slot]:
    """Its operands, in the order in which Python evaluates them."""
    if isinstance(node, ast.Dict):
        for index, key in enumerate(node.keys):
            yield from [Slot(node.keys, index)] * (key is not None)
            yield Slot(node.values, index)
        return
    for name, part in ast.iter_fields(node):
        if isinstance(part, ast.expr) and name != "target":
            yield Slot(node, name)
        for index, each in enumerate(part) if isinstance(part, list) else ():
            if isinstance(each, ast.expr | ast.keyword):
                yield Slot(each, "value") if isinstance(each, ast.keyword) else Slot(part, index)


def _is_on(root: ast.expr, node: ast.AST) -> bool:
    """Whether the node indexes the root itself, or calls one of its methods."""
    match node:
        case ast.Subscript(value) | ast.Call(ast.Attribute(value)):
            return value is root
    return False


class Expressions:
    def __init__(self, method: Method) -> None:
        self.method = method
        self.blocks = [Block()]
        self.current = 0
        self.variables = (syntax.stored(method.tree) | set(syntax.parameters(method.tree.args))) - {method.me}
        self.temporaries: dict[str, str] = {}
        """The variables that the translation adds, and what the source calls their values."""
        self.walks: set[str] = set()
        """Those of them that are the iterators of loops with cuts."""
        self.cuts: list[Cut] = []
        self._unsteady: set[str] = set()
        """The variables that may be assigned in the middle of an expression."""
        for node in ast.walk(method.tree):
            match node:
                case ast.NamedExpr(ast.Name(id=name)):
                    self._unsteady.add(name)
                case ast.Nonlocal(names):
                    self._unsteady.update(names)

    def emit(self, *statements: ast.stmt) -> None:
        self.blocks[self.current].body += statements

    def new_block(self) -> int:
        self.blocks.append(Block())
        return len(self.blocks) - 1

    def go(self, target: int, at: ast.AST, then: int | None = None) -> None:
        """Jump to a block, and go on writing that one or `then`."""
        self.emit(*jump(target, at))
        self.current = target if then is None else then

    def go_unless(self, test: ast.expr, target: int) -> None:
        self.emit(ast.copy_location(ast.If(expression("not x", test, x=test), jump(target, test), []), test))

    def temporary(self, meaning: str) -> str:
        name = f"_cg_{len(self.temporaries) + 1}"
        self.temporaries[name] = self.spelled(meaning)
        self.variables.add(name)
        return name

    def spelled(self, text: str) -> str:
        """In the source's own words."""
        return re.sub(r"_cg_\d+", lambda found: self.temporaries.get(found[0], found[0]), text)

    def store(self, name: str, node: ast.expr) -> ast.expr:
        self.emit(*code(f"{name} = x", node, x=node))
        return expression(name, node)  # type: ignore[no-any-return]

    def keep(self, node: Any, meaning: str | None = None) -> Any:
        """Evaluate it now, and return what stands for its value after a cut."""
        match node:
            case ast.Constant() | ast.Lambda():
                return node
            case ast.Name(id=name) if name not in self._unsteady:
                return node
            case ast.Attribute() if not syntax.used(node) & {*self.variables, SITE} and not self.method.reach(node):
                return node  # As `np.float32`: every worker has it.
            case ast.Starred(value):
                node.value = self.keep(expression("[*x]", node, x=value))
            case ast.FormattedValue():
                whole = self.keep(ast.copy_location(ast.JoinedStr([node]), node))
                return ast.copy_location(ast.FormattedValue(whole, -1), node)
            case ast.Slice() | ast.Tuple():
                for slot in slots(node):
                    slot.put(self.keep(slot.get()))
            case _:
                return self.store(self.temporary(meaning or ast.unparse(node)), node)
        return node

    def kept(self, node: ast.expr) -> Any:
        meaning = ast.unparse(node)
        return self.keep(self.value(node), meaning)

    def cut(self, sort: Any, name: str, at: Any, operand: ast.expr | None = None, **more: Any) -> None:
        cut = self.blocks[self.current].cut = Cut(sort, name, at, operand, self.new_block(), **more)
        self.cuts.append(cut)
        self.current = cut.next

    def go_to_partial(self, at: ast.expr | ast.stmt) -> None:
        self.cut("partial", ", ".join(sorted(self.method.reach(at) - self.method.source.moving)), at, place="partial")

    def value(self, node: Any) -> Any:
        """Emit all up to the node's last cut. What is returned MUST be evaluated or kept before the next cut."""
        method = self.method
        if not method.reach(node):
            return node
        match node:
            case ast.Call(args=[first, *rest]) if method.is_everywhere(node):
                return self._call("everywhere", first.attr, node, rest)  # type: ignore[attr-defined]
            case ast.Call(func=ast.Attribute(attr=name)) if method.member(node.func) and method.moves(node.func):
                return self._call("call", name, node, node.args)
            case ast.Call(func=ast.Name(id="any" | "all" as name), args=[ast.GeneratorExp() as items]) if (
                self._moves_inside(items)
            ):
                return self._comprehension(items, name)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _READ_TO_THE_END:
                for index, each in enumerate(node.args):
                    if isinstance(each, ast.GeneratorExp) and self._moves_inside(each):
                        node.args[index] = ast.copy_location(ast.ListComp(each.elt, each.generators), each)
            case ast.BoolOp() | ast.IfExp() | ast.Compare(ops=[_, _, *_]):
                return self._choice(node)
            case ast.Lambda() if method.moves(node):
                method.refuse(node, "a lambda cannot move between vertices; read the values into a dict first")
            case ast.Lambda():
                self.go_to_partial(node)
                return node
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node)
        return self._access(node) or self.in_order(node)

    def in_order(self, node: Any, operands: list[Slot] | None = None) -> Any:
        operands = list(slots(node)) if operands is None else operands
        for index, slot in enumerate(operands):
            if not self.method.reach(*(later.get() for later in operands[index + 1 :])):
                slot.put(self.value(slot.get()))
            elif slot.place == "func" and isinstance(function := slot.get(), ast.Attribute):
                function.value = self.kept(function.value)  # The object can travel, and its bound method cannot.
            else:
                slot.put(self.kept(slot.get()))
        return node

    def path(self, node: Any) -> tuple[Any, list[Slot]]:
        """For `self.field[key][i].method(x)`: the state at its root, and the operands after that. Else None."""
        operands: list[Slot] = []
        while not (self.method.keyed(node) or self.method.member(node)):
            if not isinstance(node, ast.Subscript | ast.Attribute | ast.Call) or self.method.is_everywhere(node):
                return None, []
            inner, *rest = slots(node)
            node, operands = inner.get(), rest + operands
        own = self.method.source.methods.get(self.method.member(node) or "")
        return (node, operands) if self.method.reach(node) and not (own and own.travels) else (None, [])

    def interferes(self, root: ast.expr, node: ast.AST, operands: list[ast.expr]) -> bool:
        """Whether it could matter if the operands were evaluated before the state at the root is read."""
        method = self.method
        if not method.reach(root.value if isinstance(root, ast.Subscript) else root) & method.reach(*operands):
            return False
        own = node.target if isinstance(node, ast.AugAssign) else node
        trees = [(method, node), *((callee, callee.tree) for callee in method.callees(*operands))]
        # If no part of the state is taken out beforehand, it only matters which object the state is.
        whole = _is_on(root, node)
        return any(
            change is not own and (not whole or where.keyed(change) or where.member(change))
            for where, tree in trees
            for change in syntax.changes(tree)
        )

    def _access(self, node: Any) -> Any:
        """Operands that reach other state go first, so that `self.a[i].append(self.b[j])` ends up at `a`."""
        root, operands = self.path(node)
        if root is None:
            return None
        holder = Slot(top := [node], 0)
        while holder.get() is not root:
            holder = next(slots(holder.get()))
        if self.method.reach(*(values := [slot.get() for slot in operands])):
            if self.method.member(root) not in self.method.source.methods and self.interferes(root, node, values):
                if not _is_on(root, node):
                    return None
                self.pin(root, [])  # Take the object along, and come back with it.
                holder.put(self.kept(copy.deepcopy(root)))
            self.pin(root, operands)
        if (field := self.method.keyed(root)) is None:
            self.go_to_partial(root)
            return node
        written = copy.deepcopy(root)
        self.cut("key", field, written, self.value(root.slice), place=self.spelled(ast.unparse(written)))
        if holder.get() is root:
            holder.put(here := expression(f"{SITE}.value", root))
            here.ctx = root.ctx
        return top[0]

    def pin(self, root: ast.expr, operands: list[Slot]) -> None:
        for slot in [Slot(root, "slice")] * isinstance(root, ast.Subscript) + operands:
            slot.put(self.kept(slot.get()))

    def _call(self, sort: str, name: str, node: ast.Call, arguments: list[ast.expr]) -> Any:
        result = self.temporary(ast.unparse(node))
        call = expression(f"{SITE}.arguments()", node)
        call.args, call.keywords = arguments, node.keywords
        self.cut(sort, name, node, self.in_order(call, list(slots(call))[1:]), result=result)
        return expression(result, node)

    def _choice(self, node: ast.BoolOp | ast.IfExp | ast.Compare) -> Any:
        """Only the operands that Python would evaluate are."""
        result, end = self.temporary(ast.unparse(node)), self.new_block()
        if isinstance(node, ast.IfExp):
            self.go_unless(self.value(node.test), otherwise := self.new_block())
            self.store(result, self.value(node.body))
            self.go(end, node, then=otherwise)
            self.store(result, self.value(node.orelse))
        elif isinstance(node, ast.BoolOp):
            for operand in node.values[:-1]:
                found = self.store(result, self.value(operand))
                self.go_unless(found if isinstance(node.op, ast.And) else expression("not x", node, x=found), end)
            self.store(result, self.value(node.values[-1]))
        else:
            left = self.kept(node.left)
            for count, (operator, operand) in enumerate(zip(node.ops, node.comparators, strict=True)):
                if count:
                    self.go_unless(expression(result, node), end)
                right = self.kept(operand)
                self.store(result, ast.copy_location(ast.Compare(copy.deepcopy(left), [operator], [right]), node))
                left = right
        self.go(end, node)
        return expression(result, node)

    def _inside(self, node: Any) -> list[ast.AST]:
        first = node.generators[0]
        return [first.target, *first.ifs, *(each for each in ast.iter_child_nodes(node) if each is not first)]

    def _moves_inside(self, node: Any) -> bool:
        return self.method.moves(*self._inside(node))

    def _comprehension(self, node: Any, test: str | None = None) -> Any:
        """As loops, if its inside moves. `test` is "any" or "all", which stop early."""
        first = node.generators[0]
        if not self._moves_inside(node):
            if self.method.reach(*self._inside(node)):
                first.iter = self.kept(first.iter) if self.method.moves(first.iter) else first.iter
                self.go_to_partial(node)
            else:
                first.iter = self.value(first.iter)
            return node
        if isinstance(node, ast.GeneratorExp) and test is None:
            self.method.refuse(node, "a generator cannot move between vertices; write it as a list, in [ ]")
        result = self.temporary(ast.unparse(node))
        bound = sorted(set().union(*(syntax.stored(each.target) for each in node.generators)))
        own = {name: self.temporary(name) for name in bound}
        for each in (each for part in self._inside(node) for each in ast.walk(part)):
            if isinstance(each, ast.Name):
                each.id = own.get(each.id, each.id)
            elif isinstance(each, ast.arg):
                each.arg = own.get(each.arg, each.arg)
        starts = {ast.ListComp: "[]", ast.SetComp: "{*()}", ast.DictComp: "{}"}
        self.store(result, expression(starts.get(type(node), str(test == "all")), node))
        end = self.new_block()
        loops: list[int] = []
        for generator in node.generators:
            loops.append(self.begin_loop(generator.target, generator.iter, loops[-1] if loops else end))
            for condition in generator.ifs:
                self.go_unless(self.value(condition), loops[-1])
        if isinstance(node, ast.DictComp):
            key = self.kept(node.key)
            self.emit(*code(f"{result}[k] = x", node, k=key, x=self.value(node.value)))
        elif test is None:
            add = "append" if isinstance(node, ast.ListComp) else "add"
            self.emit(*code(f"{result}.{add}(x)", node, x=self.value(node.elt)))
        else:
            self.go_unless(expression("x" if test == "any" else "not x", node, x=self.value(node.elt)), loops[-1])
            self.store(result, expression(str(test == "any"), node))
        self.go(end if test else loops[-1], node, then=end)
        return expression(result, node)

    def iterator(self, items: ast.expr) -> Any:
        name = self.temporary(f"the rest of {ast.unparse(items)}")
        return self.store(name, expression(f"{SITE}.iter(x)", items, x=self.value(items)))

    def begin_loop(self, target: ast.expr, items: ast.expr, exhausted: int) -> int:
        """Emit a loop's head, and return its block."""
        self.walks.add(rest := self.iterator(items).id)
        self.go(head := self.new_block(), items)
        item = self.store(self.temporary(ast.unparse(target)), expression(f"{SITE}.next({rest}, {SITE})", items))
        self.go_unless(expression(f"x is not {SITE}", items, x=item), exhausted)
        self.assign(target, copy.copy(item))
        return head

    def assign(self, target: Any, value: ast.expr) -> None:
        """`value` must be kept already."""
        later = []
        if isinstance(target, ast.Tuple | ast.List) and self.method.reach(target):
            for slot in slots(target):
                slot = Slot(slot.get(), "value") if isinstance(slot.get(), ast.Starred) else slot
                later.append((slot.get(), name := self.temporary(ast.unparse(slot.get()))))
                slot.put(ast.copy_location(ast.Name(name, ast.Store()), target))
        self.emit(ast.copy_location(ast.Assign([self.value(target)], value), target))
        for inner, name in later:
            self.assign(inner, expression(name, inner))
