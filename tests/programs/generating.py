"""Random programs that always end and never raise. A partial field is only added to, so its parts can be summed."""

from contextlib import suppress
from textwrap import indent

METHODS = 4
_HEAD = """
@graph.program
class {name}:
    n = cg.Partitioned(int)
    m = cg.Partitioned(int)
    d = cg.Partitioned(dict[int, int])
    l = cg.Partitioned(list[int])
    s = cg.Partitioned(set[int])
    total = cg.Partial(int)
    tally = cg.Partial(Counter[int])

    def note(self, key, amount=1):
        self.tally[key] += amount
        return key

    def part(self, key):
        return self.total + self.tally[key]

    def dump(self):
        keyed = [(self.n[k], self.m[k], dict(self.d[k]), self.l[k], sorted(self.s[k])) for k in range(3)]
        return keyed, [sum(cg.everywhere(self.part, k)) for k in range(3)]
"""


class Writer:
    def __init__(self, rng):
        self.rng = rng
        self.method = 0

    def program(self, name):
        methods = []
        for self.method in range(METHODS):
            methods.append(self.valid_method())
        return _HEAD.format(name=name) + "\n" + indent("\n".join(methods), "    ")

    def valid_method(self):
        while True:
            body = f"c, acc = 1, [a]\nsame = acc\n{self.block(2, False)}\nreturn ({self.number(2)} + len(same)) % 97"
            source = f"def f{self.method}(self, a, b=2, *, out=None):\n{indent(body, '    ')}\n"
            with suppress(SyntaxError):  # Python does not allow := in every place.
                compile(source, "", "exec")
                return source

    def fill(self, templates, depth, loop=False):
        """E is a number, K a key, V a variable, T a place to assign, B a block and L a loop's block."""
        parts = {
            "E": lambda: self.number(depth - 1),
            "K": lambda: f"{self.number(depth - 2)} % 3",
            "V": lambda: self.rng.choice("abc"),
            "T": lambda: self.fill(["«V»", "self.n[«K»]", "self.m[«K»]", "self.d[«K»][«K»]"], depth),
            "B": lambda: indent(self.block(depth - 2, loop), "    "),
            "L": lambda: indent(self.block(depth - 2, True), "    "),
            "C": lambda: indent(self.block(depth - 2, loop), "        "),
        }
        first, *rest = self.rng.choice(templates).split("«")
        return first + "".join(parts[each[0]]() + each[2:] for each in rest)

    def number(self, depth):
        if depth <= 0:
            return self.rng.choice(["a", "b", "c", "a", "b", "1", "2", "5", "len(acc)", "self.n[a % 3]", "self.m[1]"])
        templates = [
            *("self.n[«K»]", "self.m[«K»]", "self.d[«K»].get(«K», «E»)", "self.d[«K»].pop(«K», 0)", "len(self.d[«K»])"),
            *("self.d[«K»].setdefault(«K», «E» % 97)", "sum(self.l[«K»][-2:])", "int(«K» in self.s[«K»])"),
            *("(«E» + «E»)", "(«E» - «E»)", "(«E» * «E» % 11)", "(«E» and «E»)", "(«E» or «E»)", "int(not «E»)"),
            *(
                "(«E» if «E» % 2 else «E»)",
                "int(«E» < «E» <= «E»)",
                "max(«E», «E», *[«E», 3])",
                "len(f'{«E»}-{«E»:>3}')",
            ),
            *("sum(«E» + a for a in range(«K») if «E» % 2)", "int(any(«E» > 3 for c in (0, 1, b)))"),
            *("int(all(«E» for _ in range(2)))", "len({«K»: «E» for b in range(2) for c in range(b, 2)})"),
            *("len({«E» for a in list(self.d[«K»])})", "sum({1: «E», «K»: «E»}.values())", "(c := «E» % 97)"),
            *("self.note(«K», amount=«E» % 97)", "sum(cg.everywhere(self.part, «K»))", "[«E», «E», 4][«K»]"),
            *(f"self.f{other}(«K», b=«E» % 97, out=acc)" for other in range(self.method)),
        ]
        return self.fill(templates, depth)

    def block(self, depth, loop):
        return "\n".join(self.statement(depth, loop) for _ in range(self.rng.randint(1, 3)))

    def statement(self, depth, loop):
        templates = [
            *("«T» = «E» % 97", "«T» = «T» = «E» % 97", "«T», «T» = «E» % 97, «E» % 97", "«V» += «E» % 7"),
            *("self.n[«K»] += «E» % 7", "self.m[«K»] -= «E» % 7", "self.total += «V» % 7", "self.tally[«V» % 3] += 1"),
            *(
                "self.l[«K»].append(«E» % 97)",
                "self.s[«K»].add(«K»)",
                "self.s[«K»].discard(«K»)",
                "acc.append(«E» % 97)",
            ),
            *("del self.d[«K»]", "del self.n[«K»], self.l[«K»]", "self.l[«K»] = sorted(self.l[«K»])[:3]", "«E»"),
            *("acc[0] += «E» % 7", "if out:\n    out.append(«E» % 97)", "if «E» % 4 == 0:\n    return «E» % 97"),
            "row = self.d[«K»]\nrow[a % 3] = b % 97\nc = len(row)",
            "copied = dict(self.d[«K»])\n«T» = 3\nc = sum(copied.values()) % 97",
            "try:\n    c = 6 // (a % 2)\nexcept ZeroDivisionError:\n    " + ("continue" if loop else "c = 0"),
            *["if «E» % 3 == 0:\n    break", "if «E» % 2:\n    continue"] * 2 * loop,
        ]
        nested = [
            *("if «E» % 2:\n«B»", "if «E» > 2:\n«B»\nelif «E»:\n«B»\nelse:\n«B»", "for «V» in range(«K» + 1):\n«L»"),
            *(
                "for b, c in enumerate(self.l[«K»][:2]):\n«L»\nelse:\n«B»",
                "for a, b in zip([1, «K»], reversed([3, 4])):\n«L»",
            ),
            f"left{depth} = 2\nwhile (left{depth} := left{depth} - 1) >= 0 and «E» != 3:\n«L»\nelse:\n«B»",
            "match «K»:\n    case 0:\n«C»\n    case c if c > 1:\n«C»",
        ]
        return self.fill(templates + nested * 4 * (depth > 0), depth + 1, loop)
