"""A graph that adds up the numbers in the topic `<name>-in`. As a module, it is the graph named by $GRAPH_NAME."""

import os

import chronograph as cg


def tally(name, partitions=3, skip_deleted=False, **options):
    graph = cg.Graph(name, partitions, **options)

    @graph.behavior
    def total(v, msg):
        v.state["count"] = v.state.get("count", 0) + 1
        v.state["sum"] = v.state.get("sum", 0) + msg

    @graph.ingress(f"{name}-in", skip_deleted=skip_deleted)
    def numbers(record):
        if record.value == "die":
            os._exit(9)
        yield f"total/{record.key}", cg.Remove() if record.value is None else record.value

    return graph


graph = tally(os.environ.get("GRAPH_NAME", "tally"), change_feed=True)
