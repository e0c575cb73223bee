"""The relay benchmark: Chronograph beside other stream processors. Run `python -m benchmarks.relay`."""
