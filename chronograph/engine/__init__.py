"""Runs steps. No I/O, no threads and no clock of its own: records go in, and one batch of effects comes out.

    intake, timers, inbox ──rows──> stepper ──> store (memory) and draft (the next block)
                      ^                │
                      └────parcels─────┘

Memory runs ahead of the log. A batch that fails to commit is not undone: the runtime drops the engine and its stores,
and folds the log again.
"""
