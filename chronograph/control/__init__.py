"""Controllers: feedback loops that watch a running graph and steer it, through an ordinary connection."""
