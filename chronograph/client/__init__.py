"""The connection that users hold: commands in, answers and snapshots out."""
