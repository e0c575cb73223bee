"""The relay on stock Faust: its own topics and table, at least once."""

import gc
import sys

import faust
import uvloop

from benchmarks.relay.job import PARTITIONS, done_topic, next_account


def main(servers: str, name: str, _commit_interval: str, commands_topic: str, states_topic: str) -> None:
    app = faust.App(
        name,
        broker=f"kafka://{servers}",
        store="memory://",
        key_serializer="raw",
        topic_partitions=PARTITIONS,
        topic_disable_leader=True,
        table_standby_replicas=0,
        web_enabled=False,
        broker_check_crcs=False,
        broker_heartbeat_interval=0.5,
        producer_compression_type="lz4",
        producer_linger=0.02,
        producer_max_batch_size=256 * 1024,
        stream_buffer_maxsize=32_768,
    )
    commands, states, done = app.topic(commands_topic), app.topic(states_topic), app.topic(done_topic(name))
    # The changelog gets a record for each assignment, and this topic is not compacted, so it keeps every state.
    accounts = app.Table("accounts", changelog_topic=states, key_type=bytes)

    @app.agent(commands)
    async def step(stream: faust.Stream) -> None:
        async for key, command in stream.items():
            count, total = accounts.get(key, (0, 0))
            amount, hops = command["amount"], command["hops"]
            accounts[key] = (count + 1, total + amount)
            if hops:
                command["hops"] = hops - 1
                await commands.send(key=b"account/%d" % next_account(int(key[8:]), amount, hops), value=command)
            elif command["probe"]:
                # Through the changelog's queue, so that it does not overtake the states.
                done.send_soon(value=command["probe"])

    gc.freeze()
    app.finalize()
    faust.Worker(app, loglevel="error", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    uvloop.install()
    main(*sys.argv[1:])
