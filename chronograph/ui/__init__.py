"""The page of `chronograph ui`, the server behind it, and `snap.plot()`. Nothing here writes to a graph."""
