"""A graph's topics, as `topics/graph.toml` defines them."""

import tomllib

import msgspec

from chronograph.wire.resources import read_resource

_DEFINITIONS = tomllib.loads(read_resource("topics/graph.toml"))


class TopicSpec(msgspec.Struct, frozen=True):
    name: str
    purpose: str
    partitions: int
    config: dict[str, str]
    record: bool
    """Whether it belongs to the system of record."""
    required: dict[str, str]
    """The settings without which history would be lost."""
    sharded: bool = False


class Topics:
    """The names of one graph's topics."""

    def __init__(self, graph: str) -> None:
        self.graph = graph
        self.commands = f"{graph}.commands"
        self.messages = f"{graph}.messages"
        self.events = f"{graph}.events"
        self.dead_letters = f"{graph}.dead-letters"
        self.meta = f"{graph}.meta"
        self.epochs = f"{graph}.epochs"
        self.control = f"{graph}.control"
        self.bases = f"{graph}.bases"
        self.checkpoints = f"{graph}.checkpoints"
        self.attempts = f"{graph}.attempts"
        self.plans = f"{graph}.plans"
        self.requests = f"{graph}.requests"
        self.replies = f"{graph}.replies"
        self.changes = f"{graph}.changes"
        self.all = frozenset(f"{graph}.{role}" for role in _DEFINITIONS["topics"])

    def specs(self, shards: int, change_feed: bool = False) -> list[TopicSpec]:
        specs = []
        for role, topic in _DEFINITIONS["topics"].items():
            if role == "changes" and not change_feed:
                continue
            record = topic.get("record", False)
            required = _DEFINITIONS["every"] | (_DEFINITIONS["record"] if record else {}) | topic.get("required", {})
            sharded = topic.get("sharded", False)
            config = required | topic.get("config", {})
            name, partitions = f"{self.graph}.{role}", shards if sharded else 1
            specs.append(TopicSpec(name, topic["purpose"], partitions, config, record, required, sharded))
        return specs
