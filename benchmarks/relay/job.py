"""The job that every system runs. It imports nothing, because peers read it from other environments.

A command `{"type": "Add", "amount": 5, "hops": 10, "probe": 0}` under the key `account/<n>` adds 1 to that account's
count and the amount to its total. While hops remain it is passed on, with one fewer, so ten hops are eleven steps.
A command whose probe is not 0 reports its last step: the probe's number goes to the topic `<name>-done`.
"""

ACCOUNTS = 100_000
PARTITIONS = 8


def next_account(account, amount, hops):
    """Where a command goes next; for numbers or for arrays of them. StreamsRelay.java has the same formula."""
    return (account * 7919 + amount * 31 + hops) % ACCOUNTS


def done_topic(name: str) -> str:
    return f"{name}-done"
