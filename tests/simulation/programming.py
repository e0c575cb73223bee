"""A translated class, through crashes, zombies and rebalances, ends as it does in plain Python."""

import json
from collections import Counter
from contextlib import suppress

from chronograph.model.values import encode
from chronograph.programs.keys import read_key
from chronograph.wire.commands import REPLY
from tests.programs import ledger
from tests.simulation.checks import require
from tests.simulation.epoch_world import EpochWorld


class ProgramWorld(EpochWorld):
    def define(self, rng, **options):
        self.plain, self.calls = ledger.Ledger(), []
        return ledger.define("simulated", **options)

    def command(self):
        program, call = self.definition.programs["ledger"], ledger.draw(self.rng, len(self.calls))
        self.calls.append(call)
        with suppress(ValueError):
            self.plain.pay(*call)
        target = program.start("pay", call, {}, self.graph.first_partitions)
        self.send(target, encode(program.call("pay", call, {})), [(REPLY, b"%d" % call[0])])

    def check_steps(self, steps):
        found = {"balances": {}, "audits": {}, "visits": {}, "fees": Counter()}
        for store in self.stores():
            for address, cell in store.cells.items():
                kind, key = address.split("/")
                require(not (cell.extras and cell.extras.memos), f"results still wait at {address}")
                tables = (cell.extras and cell.extras.tables) or {}
                entries = {int(name): int(data) for table in tables.values() for name, data in table.items()}
                if kind == "ledger":
                    found["fees"].update(entries)
                elif value := entries or json.loads(cell.state or "{}").get("value"):
                    found[kind.removeprefix("ledger_")][read_key(key)] = value
        keys = range(max(ledger.ACCOUNTS, len(self.calls)))
        expected = {name: {key: value for key in keys if (value := getattr(self.plain, name)[key])} for name in found}
        require(found == expected, f"the state is {found}, and in plain Python {expected}")
        # A failure in the middle of a call is that call's answer.
        answers = [
            (int(record.key()), json.loads(record.value()).get("error") is not None)
            for record, _ in self.cluster.partitions[self.topics.replies, 0].committed()
            if record.key().isdigit()
        ]
        require(
            sorted(answers) == [(number, amount == 13) for number, _, amount in self.calls], "not one answer a call"
        )
