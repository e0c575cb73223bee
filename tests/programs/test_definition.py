"""What is translated, and what is refused as the class is defined."""

import functools
from textwrap import indent

import nbformat
import pytest
from nbclient import NotebookClient

import chronograph as cg
from tests.programs.support import agree, define

HEAD = """@graph.program
class Bad:
    a = cg.Partitioned(list)
    n = cg.Partitioned(int)
    p = cg.Partial(dict)
    CACHE = {}
    def hop(self, k):
        return self.n[k]
"""
IN_A_METHOD = [
    ("return len(self.a)  # here", "only by key"),
    ("if k in self.a:  # here\n    pass", "only by key"),
    ("self.count = 1  # here", "self.count is not a field"),
    ("return self.missing  # here", "self.missing is not a field"),
    ("self.CACHE[k] = 1  # here", "each worker would change its own"),
    ("del self.p  # here", "cannot be deleted"),
    ("print(self)  # here", "cannot be passed on"),
    ("global total  # here", "global variable"),
    ("try:\n    k = 1\n    return self.n[k]  # here\nexcept KeyError:\n    pass", "inside `try`"),
    ("with open(k):\n    self.hop(k)  # here", "inside `with`"),
    ("def inner():\n    return self.n[k]  # here", "inside `def`"),
    ("return sorted(k, key=lambda each: self.n[each])  # here", "lambda cannot move"),
    ("return list(map(self.hop, k))  # here", "can only be called"),
    ("return next(self.n[each] for each in k)  # here", "generator cannot move"),
    ("return cg.everywhere(len, k)  # here", "own methods first"),
    ("return super().hop(k)  # here", "super"),
    ("match k:\n    case 1 if self.n[k]:  # here\n        pass", "guard"),
    ("f = lambda: k\nself.n[k] += 1  # here\nreturn f()", "function `f` cannot travel"),
    (
        "row = self.a[k]\nself.n[k] += 1\nrow.append(1)  # here",
        "`row` refers into state that the method left on line 11",
    ),
    ("row = self.a[k][0]\nfor x in k:\n    row[0] = 1  # here\n    self.n[x] = 1", "`row` refers into state"),
    ("mine = self.p.get(k)\nk = self.n[k]\ndel mine[k]  # here", "`mine` refers into state"),
]
IN_THE_CLASS = [
    ("def __init__(self):  # here\n    pass", "only state is its"),
    ("def f(self):  # here\n    yield self.n[0]", "neither yield nor be async"),
    ("async def f(self):  # here\n    return self.p", "neither yield nor be async"),
    ("@property\ndef f(self):  # here\n    return self.n[0]", "decorator"),
]


@pytest.mark.parametrize(
    ("member", "words"),
    [(f"def f(self, k):\n{indent(body, '    ')}", words) for body, words in IN_A_METHOD] + IN_THE_CLASS,
)
def test_it_is_refused_with_its_line(member, words):
    graph, source = cg.Graph("bad"), HEAD + indent(member, "    ") + "\n"
    line = source[: source.index("# here")].count("\n") + 1
    with pytest.raises(cg.DefinitionError, match=rf"<cell \d+>, line {line}, in Bad\.\w+: .*{words}"):
        define(graph, source)
    assert not graph.behaviors


def test_declarations_are_checked():
    graph = cg.Graph("bad")
    with pytest.raises(cg.DefinitionError, match="has no state"):
        graph.program(type("Empty", (), {}))
    with pytest.raises(cg.DefinitionError, match="goes on a class"):
        graph.program(len)
    with pytest.raises(cg.DefinitionError, match="no empty value"):
        cg.Partial(range)
    with pytest.raises(cg.DefinitionError, match="starts empty"):
        cg.Partial(list, start=list)
    with pytest.raises(cg.DefinitionError, match="a file or a notebook cell"):
        exec(HEAD, {"graph": graph, "cg": cg})
    graph.behavior(lambda v, msg: None, kind="bad_n")
    with pytest.raises(cg.DefinitionError, match="'bad_n' collides"):
        define(graph, HEAD)
    assert list(graph.behaviors) == ["bad_n"]


def test_a_cell_may_run_again():
    graph = cg.Graph("again")
    define(graph, HEAD)
    cls = define(graph, HEAD.replace("self.n[k]", "self.n[k] + 1").replace("a = cg", "b = cg"))["Bad"]
    assert set(graph.behaviors) == {"bad", "bad_b", "bad_n"}
    with graph.test() as g:
        assert g.call(cls.hop, 1) == 1


def test_a_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = [
        "import chronograph as cg\ngraph = cg.Graph('cells')",
        f"%xmode plain\n{HEAD}",
        "with graph.test() as g:\n    print(g.call(Bad.hop, 1))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=60).execute()
    assert notebook.cells[-1].outputs[0].text == "0\n"


def test_the_rest_of_python_works():
    graph, step = cg.Graph("rich", 2), 3

    def doubled(function):
        return functools.wraps(function)(lambda *args: 2 * function(*args))

    class Base:
        n = cg.Partitioned(int)

        def add(self, key, amount=step):
            self.n[key] += amount
            return self.n[key]

    @graph.program(kind="other")
    class Sibling(Base):
        pass

    @graph.program
    class Rich(Base):
        LIMIT = 2
        __names = cg.Partial(list)

        @property
        def size(self):
            return len(self.__names)

        @doubled
        def twice(self):
            return self.size

        def fib(me, n):
            if n < me.LIMIT:
                return n
            if not me.n["fib", n]:
                me.n["fib", n] = me.fib(n - 1) + me.fib(n - 2)
            return me.n["fib", n]

        def mixed(self, first, /, *rest, scale=1, **named):
            """A docstring,
        oddly indented."""  # fmt: skip
            next, iter, locals = self.add(first), self.add("b", amount=step), 0
            if rest:
                maybe = rest[0]
            head, *self.n["list"] = 1, 2, 3
            total: int = self.add("c") * scale
            assert self.n["c"], self.add("never")
            try:
                self.__names.append(first)
                order = sorted(self.__names, key=lambda name: -self.__names.count(name))
            finally:
                self.__names.clear()
            return next, iter, locals, rest and maybe, named, total, head, order, self.twice(), self.n["never"]

        def nested(self):
            return {each for part in cg.everywhere(self._inner) for each in part}

        def _inner(self):
            return cg.everywhere(self.fib, 5)

    plain = Rich()
    with graph.test() as g:
        assert agree(g, plain, "fib", 30) == 832_040
        assert agree(g, plain, "nested") == {5}
        agree(g, plain, "mixed", "a")
        agree(g, plain, "mixed", "a", 4, 5, scale=2, more=(1,))
        with pytest.raises(cg.InvalidValue, match="several programs inherit"):
            g.call(Rich.add, "a")
        assert (g.call(Sibling().add, "a"), g.call(plain.add, "a")) == (3, 9)
