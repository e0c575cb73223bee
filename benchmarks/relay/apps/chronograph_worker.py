"""The module for `faust -A`. The graph's name comes from $RELAY_NAME and the broker from $CHRONOGRAPH_URL."""

import os

from benchmarks.relay.apps.chronograph_relay import relay

graph = relay(os.environ["RELAY_NAME"])
app = graph.app()
