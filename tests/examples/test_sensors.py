"""Devices and gateways hold what pandas works out from the same readings."""

import random
from datetime import UTC, datetime, timedelta

import pandas as pd

from examples import sensors

START = datetime(2024, 5, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def test_late_readings_and_silences():
    rng, readings = random.Random(2), []
    with sensors.graph.test(start=START) as g:
        for device in range(8):
            g.link(f"device/{device}", f"gateway/{device % 2}", "via")
        for _ in range(40):
            for device in rng.sample(range(8), 3):
                taken, value = g.now - rng.choice((0, 0, 0, 7, 90)) * MINUTE, float(rng.randrange(30))
                g.send(f"device/{device}", sensors.Reading(value), time=taken)
                readings.append((f"device/{device}", f"gateway/{device % 2}", g.now, taken, value))
            g.elapse(rng.choice((1, 4, 5)) * MINUTE)
        frame = pd.DataFrame(readings, columns=["device", "gateway", "arrived", "taken", "value"])
        following = frame.groupby("device").arrived.shift(-1)
        frame["outage"] = following.fillna(g.now) - frame.arrived >= 10 * MINUTE
        frame["silent"] = frame.outage & following.isna()
        frame["late"] = frame.taken < frame.groupby("device").taken.cummax()
        assert frame.late.any() and frame.silent.any() and (frame.outage & ~frame.silent).any()
        for address, own in frame.groupby("device"):
            latest = own.sort_values("taken", kind="stable").iloc[-1]
            assert g.get(address) == sensors.Device(latest.value, latest.taken, own.late.sum(), own.silent.any())
        for address, own in frame.groupby("gateway"):
            state = g.history(address)[-1].state
            assert (sorted(state["silent"]), state["outages"]) == (sorted(own.device[own.silent]), own.outage.sum())
            hours = own.groupby(own.taken.dt.strftime("%Y-%m-%d %H:00")).value.agg(count="count", total="sum")
            assert state["hours"] == hours.to_dict("index")


def test_the_script(capsys):
    sensors.main()
    printed = capsys.readouterr().out
    assert "10:05 silent: device/cellar" in printed and "11:05 silent: none" in printed
    assert printed.count(": 24 readings") == 3
