"""Reads files and DataFrames for `load`.

    delimited, lines, frames ──pieces──> rows (keys, times, bodies) ──> spool ──> records (bulk commands)

All of the input is read and checked, into the spool, before the first record is made.
"""
