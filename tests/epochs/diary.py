"""A graph whose vertices note each step's stamp and message, and then do as the message says."""

import chronograph as cg


def diary(v, msg):
    v.state.setdefault("seen", []).append([v.epoch, v.round, msg.get("say")])
    for key, value in msg.get("set", {}).items():
        if value is None:
            del v.table("entries")[key]
        else:
            v.table("entries")[key] = value
    for target, message in msg.get("send", ()):
        v.send(target, message)
    for until in ("round", "quiet"):
        for message in msg.get(until, ()):
            v.notify(message, until=until)
    if "timer" in msg:
        v.timer("timer", msg["timer"], after=msg["after"])
    if "remove" in msg:
        v.remove()
    if "fail" in msg:
        raise ValueError("as planned")


def diaries(name="diaries", partitions=3, epoch_every=None, **options):
    graph = cg.Graph(name, partitions, epoch_every=epoch_every, **options)
    graph.behavior(diary)
    return graph


def say(word, **more):
    return {"say": word, **more}


def relay(hops, last):
    """A message that reaches `diary/a` as `last`, after a tour of other vertices."""
    message = {"send": [["diary/a", last]]}
    for hop in range(hops):
        message = {"send": [[f"diary/{hop}", message]]}
    return message


def seen(g, key="a", **options):
    return [tuple(entry) for entry in (g.get(f"diary/{key}", **options) or {}).get("seen", ())]
