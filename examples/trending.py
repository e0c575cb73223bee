"""The top hashtag among all who are connected to a user by mentions, after the Naiad paper (Murray and others, 2013).

A `group` is a connected component, with edges to its users and to a `tally` for each of its hashtags. When two groups
meet, the younger sends them all over to the older. Half-way through that the figures are wrong, so the graph is
ordered and queries read it as at the end of an epoch.

A mention within a group takes three steps, on small states and with no table.
"""

from typing import NamedTuple

import chronograph as cg

graph = cg.Graph("trending", ordered=True, epoch_every=0.5)


class User(cg.State):
    group: str | None = None


class Tally(cg.State):
    count: int = 0
    bar: int = 0
    """The group's top count was at least this, so a lower one is not worth a claim."""


class Group(cg.State):
    tag: str | None = None
    count: int = 0
    merged_into: str | None = None


class Mention(cg.Message):
    """The command, to `user/<author>`."""

    other: str
    tag: str | None = None


class Meet(cg.Message):
    group: str | None
    tag: str | None = None


class Enrol(cg.Message):
    pass


class Merge(cg.Message):
    into: str


class Move(cg.Message):
    to: str


class Count(cg.Message):
    more: int


class Claim(cg.Message):
    tag: str
    count: int


class Bar(cg.Message):
    count: int


@graph.behavior
def user(v: cg.Vertex[User], msg: Mention | Meet | Move) -> None:
    if isinstance(msg, Mention):
        v.send(f"user/{msg.other}", Meet(v.state.group, msg.tag))
    elif isinstance(msg, Meet):
        # Names sort by age.
        mine = v.state.group or join(v, msg.group or f"{v.epoch:010}-{v.random.getrandbits(96):x}")
        if msg.group is None:
            v.reply(Meet(mine))
        elif msg.group != mine:
            merge(v, mine, msg.group)
        if msg.tag is not None:
            v.send(f"tally/{mine} {msg.tag}", Count(1))
    else:
        join(v, msg.to)


def join(v: cg.Vertex[User], name: str) -> str:
    v.state.group = name
    v.send(f"group/{name}", Enrol())
    return name


def merge(v: cg.Vertex[User] | cg.Vertex[Group], one: str, other: str) -> None:
    v.send(f"group/{max(one, other)}", Merge(min(one, other)))


@graph.behavior
def tally(v: cg.Vertex[Tally], msg: Count | Bar | Move) -> None:
    state = v.state
    if isinstance(msg, Count):
        state.count += msg.more
        if state.count >= state.bar:
            name, _, tag = v.key.partition(" ")
            if state.count == msg.more:
                v.send(f"group/{name}", Enrol())
            v.send(f"group/{name}", Claim(tag, state.count))
    elif isinstance(msg, Bar):
        state.bar = msg.count
    else:
        v.send(f"tally/{msg.to} {v.key.partition(' ')[2]}", Count(state.count))
        v.remove()


@graph.behavior
def group(v: cg.Vertex[Group], msg: Enrol | Claim | Merge) -> None:
    state = v.state
    match msg, state.merged_into:
        case Claim(tag, count), None if (count, tag) > (state.count, state.tag or ""):
            state.tag, state.count = tag, count
        case Claim(), None:
            v.reply(Bar(state.count))
        case Enrol(), None if v.sender:
            v.link(v.sender)
        case Enrol(), str(successor):
            v.reply(Move(successor))
        case Merge(into), None:
            state.merged_into = into
            v.broadcast(Move(into))
        case Merge(into), str(successor) if into != successor:
            merge(v, into, successor)


class Trend(NamedTuple):
    tag: str | None
    uses: int


def trending(g: cg.Connection, name: str, fresh: bool = False) -> Trend | None:
    """As of the last complete epoch or, if `fresh`, of one with every mention so far. Of a tie, the last tag wins."""
    found = g.get(f"user/{name}", consistency="fresh" if fresh else "epoch")
    current = found and found.group
    while current:  # Another epoch may have ended since, and merged the group.
        found = g.get(f"group/{current}", consistency="epoch")
        if not (current := found.merged_into):
            return Trend(found.tag, found.count)
    return None


if __name__ == "__main__":
    with graph.connect(":memory:") as g:
        for author, other, tag in ("ann", "bob", "tea"), ("cy", "di", "jazz"), ("di", "cy", "jazz"):
            g.send(f"user/{author}", Mention(other, tag))
        print("fresh:", trending(g, "ann", fresh=True))
        g.send("user/bob", Mention("cy"))
        print("stale:", trending(g, "ann"))
        print("fresh:", trending(g, "ann", fresh=True))
