"""Whether a graph's topics would keep its history."""

from chronograph.log.protocol import TopicInfo
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import UnsafeTopics
from chronograph.wire.topics import TopicSpec


def problems(spec: TopicSpec, info: TopicInfo | None, growing: int = 0) -> list[str]:
    """What is wrong with one topic, each with its cure."""
    if info is None:
        return [f"{spec.name} is missing; restore it, or delete the graph's other topics to start afresh"]
    found = []
    if not spec.partitions <= info.partitions <= max(spec.partitions, spec.sharded * growing):
        found.append(
            f"{spec.name} has {info.partitions} partitions, but the graph has {spec.partitions}, and its vertices are "
            "placed by that count; only g.rescale adds partitions safely"
        )
    for setting, wanted in spec.required.items():
        actual = info.config.get(setting, wanted)
        if int(actual) < int(wanted) if setting == "max.message.bytes" else actual != wanted:
            found.append(f"{spec.name} has {setting}={actual}; set {setting}={wanted}")
    if spec.record and info.replicas >= 3 and info.config.get("min.insync.replicas") == "1":
        found.append(f"{spec.name} has min.insync.replicas=1, so one disk can lose a commit; set min.insync.replicas=2")
    return found


def require_safe(graph: StoredGraph, change_feed: bool = False) -> None:
    """Refuse topics that would lose history. Topics that hold none are created again if they are missing."""
    graph.entries()
    specs = graph.topics.specs(graph.partitions, change_feed)
    infos = graph.log.describe(graph.topics.all)
    missing = [spec for spec in specs if spec.name not in infos]
    if missing and not any(spec.record for spec in missing):  # Else the graph may just be being deleted.
        graph.log.create(missing)
        infos = graph.log.describe(graph.topics.all)
    graph.entries()  # A growth is announced before it is made.
    needed = [spec for spec in specs if spec.record or spec.name in infos]
    if found := [problem for spec in needed for problem in problems(spec, infos.get(spec.name), graph.growing)]:
        raise UnsafeTopics(f"the graph {graph.name!r} cannot run safely on its topics:\n  " + "\n  ".join(found))
