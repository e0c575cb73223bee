"""A graph with a trigger or an accumulator of each sort. Each writes what it was given into the table "seen"."""

import chronograph as cg
from tests.support.scripted import Scripted


class Place(cg.State):
    city: str = ""
    street: str = ""


class Person(cg.State):
    age: int = 0
    home: Place | None = None


def note(v, *what):
    seen = v.table("seen")
    seen[str(len(seen))] = list(what)


class Shop(Scripted):
    def __init__(self, name="shop", **options):
        super().__init__(name, **{"epoch_every": None} | options)
        self.test, self.refused = 0, set()
        graph, run = self.graph, self.graph.behaviors["node"].function
        for kind in ("item", "chain", "hub", "each", "round"):
            graph.behavior(run, kind=kind)

        @graph.behavior
        def person(v: cg.Vertex[Person], msg):
            run(v, msg)

        graph.trigger("person", "age")(lambda v, old, new: note(v, "age", old, new))
        graph.trigger("person", "home")(lambda v, old, new: note(v, "home", type(new).__name__))
        graph.trigger("person", "home.city")(lambda v, old, new: note(v, "city", old, new))
        graph.trigger("whole")(note)
        graph.trigger("item", "box.size")(lambda v, old, new: note(v, "size", old, new))
        graph.trigger("item", ["a.b"])(lambda v, old, new: note(v, "dotted", old, new))
        graph.trigger("item", "stock", when=lambda old, new: new < 3)(lambda v, old, new: note(v, "low", old, new))

        @graph.trigger("item", "price")
        def price(v, old, new):
            note(v, "price", old, new, v.state.get("tax"))
            v.state["gross"] = new + v.state.get("tax", 0)
            v.send(f"node/{v.key}", new)
            self.check(new)

        @graph.trigger("chain", "n", when=lambda old, new: new != 0)
        def down(v, old, new):
            v.state["n"] -= 1

        @graph.trigger("chain", "echo", when=lambda old, new: new != 0)
        def echo(v, old, new):
            v.send(v.id, cg.Put({"echo": new - 1}))

        @graph.trigger("hub", "value", edges=True, when=lambda old, new: new > 0)
        def spread(v, old, new):
            note(v, old, new, len(v.edges))
            for edge in v.edges:
                v.contribute(edge.target, "sum", new)

        def add(v, parts):
            note(v, dict(parts), [v.epoch, v.round])
            v.state["sum"] = sum(parts.values())
            self.check(*parts.values())

        graph.accumulator("each", "sum")(add)
        graph.accumulator("round", "sum", sync=True)(add)
        for kind in ("each", "round"):
            graph.accumulator(kind, "other", sync=kind == "round")(
                lambda v, parts: v.state.update(
                    other=parts.items() and dict(parts.items()), changed=[*map(list, parts.changed.values())]
                )
            )

    def check(self, *values):
        if self.refused.intersection(values):
            raise ValueError("refused")

    def begin(self):
        self.test += 1
        self.refused.clear()

    def at(self, kind, key=""):
        return f"{kind}/{self.test}-{key}"

    def send(self, address, function):
        self.g.send(address, self.message(function))

    def give(self, sender, target, value, name="sum"):
        self.send(sender, lambda v: v.contribute(target, name, value))

    def state(self, address):
        self.g.settle()
        return self.g.get(address)

    def seen(self, address):
        self.g.settle()
        history = self.g.history(address)
        seen = history.cell("seen").at(len(history)) or {}
        return [seen[key] for key in sorted(seen, key=int)]

    def parts(self, address):
        """What each run of the accumulator "sum" was given."""
        return [parts for parts, _ in self.seen(address)]

    def failures(self):
        try:
            self.g.settle()
        except cg.StepsFailed as failed:
            return failed.letters
        return []
