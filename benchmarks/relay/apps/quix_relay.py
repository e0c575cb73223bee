"""The relay on Quix Streams."""

import gc
import sys

import orjson
from quixstreams import Application, State
from quixstreams.models import Serializer
from quixstreams.state.memory import MemoryStore

from benchmarks.relay.job import done_topic, next_account


class LastItem(Serializer):
    """Writes the value of a (topic, key, value). Routing by such tuples avoids branches, which copy every record."""

    def __call__(self, value: tuple, ctx: object) -> bytes:
        return orjson.dumps(value[2])


def main(servers: str, name: str, commit_interval_ms: str, commands_topic: str, states_topic: str) -> None:
    interval = int(commit_interval_ms) / 1000
    prompt = {"socket.nagle.disable": True, "retry.backoff.ms": 1}
    app = Application(
        servers,
        consumer_group=name,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=interval,
        # A commit that is due waits for the poll to return.
        consumer_poll_timeout=min(interval / 2, 0.02),
        consumer_extra_config=prompt | {"fetch.queue.backoff.ms": 1},
        # Every commit flushes, so lingering makes batches larger and nothing later.
        producer_extra_config=prompt | {"compression.type": "lz4", "linger.ms": 100},
        broker_availability_timeout=0,
        loglevel="WARNING",
    )
    commands, states, done = (
        app.topic(topic, value_serializer=LastItem()) for topic in (commands_topic, states_topic, done_topic(name))
    )

    def step(command: dict, key: bytes, timestamp: int, headers: object, state: State) -> list[tuple]:
        count, total = state.get("account", (0, 0))
        amount, hops = command["amount"], command["hops"]
        account = [count + 1, total + amount]
        state.set("account", account)
        # The changelog holds only a key's last state of each commit, so keeping every state takes a topic.
        records = [(states, key, account)]
        if hops:
            command["hops"] = hops - 1
            # A second input topic would make Quix buffer both to align their times, which is slower.
            records.append((commands, b"account/%d" % next_account(int(key[8:]), amount, hops), command))
        elif command["probe"]:
            records.append((done, None, command["probe"]))
        return records

    frame = app.dataframe(commands)
    frame.register_store(MemoryStore)
    frame = frame.apply(step, stateful=True, metadata=True, expand=True)
    frame.to_topic(lambda record, *_: record[0], key=lambda record: record[1])
    gc.freeze()
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
