"""Branches and replays: new graphs that start from a snapshot of another.

    original ──stores──> start ───────────────────────> rig ──> a scratch file ──copying──> the new graph's log
        └──> tape ──> reel ──> player ──> reruns ────────┘

A branch is the stores and the messages in flight. A replay goes on to play the recorded steps over them. Both are built
whole in a scratch file, so one that fails leaves nothing behind. `making` is the way in.
"""
