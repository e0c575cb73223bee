"""Joins the engine to a log: the one loop, restores, checkpoints, and the two places it runs (a thread, or Faust)."""
