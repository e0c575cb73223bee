"""Reads files and DataFrames for `load`.

    delimited, lines, frames ──pieces──> rows (keys, times, bodies) ──> spool ──> records (bulk commands)

All of the input is read and checked, into the spool, before the first record is made.
"""

import sys

# Importing the package `chronograph.connect` has put it in the place of the function `cg.connect`.
vars(sys.modules["chronograph"])["connect"] = sys.modules["chronograph.graph"].connect
