"""Triggers and accumulators: code that runs when a vertex changes, or when others contribute to it.

Both run inside steps, so they need no promises of their own. `registry` is the way in.
"""
