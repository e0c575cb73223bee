"""Each epoch's distinct items, at once, and how often each came, when the epoch is complete.

The example is that of the Naiad paper (Murray and others, 2013).

    python examples/distinct_count.py

runs it in memory. On Kafka, create the topics `distinct` and `counts`.
"""

import chronograph as cg

graph = cg.Graph("distinct-count", epoch_every=None)


class Item(cg.State):
    counts: dict[int, int] = {}  # noqa: RUF012
    """By epoch, since the next may begin before this one is complete."""


class Seen(cg.Message):
    pass


class Complete(cg.Message):
    pass


@graph.behavior
def item(v: cg.Vertex[Item], msg: Seen | Complete) -> None:
    counts = v.state.counts
    match msg:
        case Seen() if v.epoch in counts:
            counts[v.epoch] += 1
        case Seen():
            counts[v.epoch] = 1
            v.emit("distinct", {"epoch": v.epoch, "item": v.key})
            v.notify(Complete())
        case Complete():
            v.emit("counts", {"epoch": v.epoch, "item": v.key, "count": counts.pop(v.epoch)})


if __name__ == "__main__":
    with graph.test() as g:
        for line in ("to be or not to be", "that is to say"):
            for word in line.split():
                g.send(f"item/{word}", Seen())
            g.close_epoch()
        for topic in ("distinct", "counts"):
            for record in g.emitted(topic):
                print(topic, record)
