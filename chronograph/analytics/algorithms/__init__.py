"""The built-in algorithms, over arrays of vertex numbers. `chronograph.algorithms` lists them.

Importing scipy takes longer than most of them do, so each imports the part that it needs when it needs it.
"""
