"""Devices report through gateways. A late reading counts in the hour it was taken, and a silent device is flagged.

    python examples/sensors.py

plays three hours under a test's clock. To run it for real, `chronograph worker examples/sensors.py`. With $SENSORS_PORT
it also takes lines like {"to": "device/1", "message": {"type": "Reading", "value": 21.5}} on that port of loopback.
"""

import os
from datetime import UTC, datetime, timedelta

import chronograph as cg

SILENCE = timedelta(minutes=10)

graph = cg.Graph("sensors")

if port := os.environ.get("SENSORS_PORT"):
    graph.source(cg.io.tcp_in(int(port)), kind="radio")


class Device(cg.State):
    value: float | None = None
    taken: datetime | None = None
    late: int = 0
    silent: bool = False


class Gateway(cg.State):
    silent: list[str] = []  # noqa: RUF012
    outages: int = 0


class Hour(cg.State):
    count: int = 0
    total: float = 0.0


class Reading(cg.Message):
    value: float


class Silent(cg.Message):
    pass


@graph.behavior
def device(v: cg.Vertex[Device], msg: Reading | Silent) -> None:
    """Its edges lead to its gateways. Lateness goes by event time, and silence by the wall clock."""
    v.state.silent = isinstance(msg, Silent)
    if isinstance(msg, Reading):
        if v.state.taken is not None and v.time < v.state.taken:
            v.state.late += 1
        else:
            v.state.value, v.state.taken = msg.value, v.time
        v.timer("silence", Silent(), after=SILENCE)
    v.broadcast(msg, label="via")


@graph.behavior
def gateway(v: cg.Vertex[Gateway], msg: Reading | Silent) -> None:
    v.state.silent = [device for device in v.state.silent if device != v.sender]
    match msg:
        case Reading(value):
            hour = v.table("hours", Hour).setdefault(f"{v.time:%Y-%m-%d %H}:00", Hour())
            hour.count += 1
            hour.total += value
        case Silent():
            v.state.silent.append(v.sender)
            v.state.outages += 1


def main() -> None:
    with graph.test(start=datetime(2024, 5, 1, 9, tzinfo=UTC)) as g:
        for name in "attic", "cellar":
            g.link(f"device/{name}", "gateway/house", "via")
        held_back = []
        for minute in range(0, 180, 5):
            g.send("device/attic", Reading(20 + minute / 60))
            if 50 <= minute < 100:  # The cellar loses its signal, and sends what it kept after its next reading.
                held_back.append(g.now)
            else:
                g.send("device/cellar", Reading(12.0))
                while held_back:
                    g.send("device/cellar", Reading(12.0), time=held_back.pop())
            g.elapse(timedelta(minutes=5))
            if minute % 30 == 0:
                print(f"{g.now:%H:%M} silent: {', '.join(g.get('gateway/house').silent) or 'none'}")
        print(g.snapshot().sql("select key, value, late from device order by key"))
        for hour, readings in g.history("gateway/house")[-1].state["hours"].items():
            print(f"{hour}: {readings['count']} readings, mean {readings['total'] / readings['count']:.1f}")


if __name__ == "__main__":
    main()
