"""The job as a user of each system would write it. Each runs in a process of its own."""
