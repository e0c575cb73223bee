"""The past: snapshots, SQL and each vertex's steps, read from the log through a Parquet cache.

    log ──> cache ──> extent ──> views ──> DuckDB
              │          └─────> timeline ──> History, states
              └──> cut

`archive` is the way in. This module imports nothing, so that `present` can be had without Arrow or DuckDB.
"""
