"""The ways in and out: files, other topics, other formats and other services."""
