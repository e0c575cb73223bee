"""A graph whose vertices run whatever function a test hands them."""

import chronograph as cg


class Scripted:
    def __init__(self, name="scripted", partitions=3, **options):
        self.graph = cg.Graph(name, partitions, **options)
        self.functions = []
        self.g = None

        @self.graph.behavior
        def node(v, msg):
            if isinstance(msg, dict) and "run" in msg:
                answer = self.functions[msg["run"]](v)
                if v.sender is None:
                    v.reply(answer)
            else:
                v.state.setdefault("got", []).append([v.sender, msg])

    def message(self, function):
        self.functions.append(function)
        return {"run": len(self.functions) - 1}

    def __call__(self, address, function, **options):
        """Run `function(v)` as one step, and return what it returns."""
        return self.g.ask(address, self.message(function), **options)

    def got(self, address):
        self.g.settle(strict=False)
        return (self.g.get(address) or {}).get("got", [])
