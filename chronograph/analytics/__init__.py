"""Computations over a snapshot or a view of one: MapReduce, Pregel and the built-in algorithms."""
