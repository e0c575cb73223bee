"""Bases: a graph's whole state at one cut, from which workers and history go on without any earlier block.

A client makes one from the log alone, so it needs no worker and pauses nothing. A branch starts from one, and pruning
deletes what lies below one. `log/horizon.py` has the format.
"""
