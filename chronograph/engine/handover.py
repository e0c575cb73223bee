"""Hands vertices to the shards where they now belong, while the whole graph stands still.

They travel as the pages of a checkpoint, in numbered messages, and the receiver logs those. The sender keeps them until
it has sent all, and after a crash sends all again, which replaces what had arrived.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

import msgspec

from chronograph.engine import image
from chronograph.wire.control import Remainder
from chronograph.wire.messages import read_input_name

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard

PAGE: Final = "page"
REMAINDER: Final = "remainder"


class Handover:
    def __init__(self, shard: "Shard") -> None:
        self._shard = shard
        self._agenda = shard.store.agenda
        self._sending = self._send()

    @property
    def ready(self) -> bool:
        return not self._agenda.handed or len(self._agenda.heard) == self._agenda.peers

    def run(self) -> bool:
        """Send a page. Returns True once every vertex that belongs here is here, and no other."""
        agenda = self._agenda
        if not agenda.handed:
            next(self._sending, None)
            return False
        agenda.handed, agenda.heard, agenda.suspects = False, [], None
        return True

    def _send(self) -> Iterator[None]:
        shard, store, agenda = self._shard, self._shard.store, self._agenda
        leaving: defaultdict[int, list[str]] = defaultdict(list)
        for address in store.cells if agenda.suspects is None else filter(store.cells.__contains__, agenda.suspects):
            leaving[store.place(address.encode())].append(address)
        leaving.pop(shard.index, None)
        for target, addresses in leaving.items():
            for page in image.pages_of(store, addresses):
                if page is not None:
                    shard.tell([target], PAGE, page)
                    shard.stepper.vertex._room -= len(page)
                yield
        for target, remainder in enumerate(self._remainders()):
            shard.tell([target], REMAINDER, msgspec.json.encode(remainder))
        shard.draft.departed = [address for addresses in leaving.values() for address in addresses]
        store.forget(shard.draft.departed)
        agenda.handed = True
        shard.amend_agenda()

    def _remainders(self) -> list[Remainder]:
        store, ledger = self._shard.store, self._shard.ledger
        remainders = [Remainder(ledger.stepped, ledger.notified) for _ in range(self._agenda.peers)]
        for name in {*ledger.ingress, *ledger.incarnations}:
            if (target := read_input_name(name)[1] % store.settings.partitions) != store.shard:
                if name in ledger.ingress:
                    remainders[target].ingress[name] = ledger.ingress.pop(name)
                if name in ledger.incarnations:
                    remainders[target].incarnations[name] = ledger.incarnations.pop(name)
        for name in list(ledger.askers):
            if (target := store.place(name.partition(" ")[2].encode())) != store.shard:
                remainders[target].askers[name] = ledger.askers.pop(name)
        return remainders

    def take_page(self, page: bytes) -> None:
        image.load(self._shard.store, page)
        self._shard.draft.arrived.append(page)
        self._shard.stepper.vertex._room -= len(page)

    def take_remainder(self, body: bytes, source: int) -> None:
        """What came before this shard learnt its new place stays: it is placed by that."""
        ledger, remainder = self._shard.ledger, msgspec.json.decode(body, type=Remainder)
        ledger.stepped, ledger.notified = (
            max(ledger.stepped, remainder.stepped),
            max(ledger.notified, remainder.notified),
        )
        ledger.ingress |= remainder.ingress
        ledger.incarnations |= remainder.incarnations
        ledger.askers |= remainder.askers
        self._agenda.heard.append(source)
