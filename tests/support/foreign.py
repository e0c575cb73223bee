"""Other systems' topics and records, on either log."""

from chronograph.wire.topics import TopicSpec


def create_topic(g, topic, partitions=1):
    g.stored().log.create([TopicSpec(topic, "A test's input", partitions, {}, False, {})])


def produce(g, key, value, topic=None, partition=0, time=0, **headers):
    """A record as any producer might write it, by default a command. Headers are named without `chronograph-`."""
    stored = g.stored()
    named = [(f"chronograph-{name}", text.encode()) for name, text in headers.items()]
    stored.log.append(topic or stored.topics.commands, partition, value, key, named or None, time)
