"""Temporal analytics beside Raphtory. Run `python -m benchmarks.temporal`."""
