"""A shop's PostgreSQL tables and a file of reviews, mirrored as a graph by Kafka Connect.

The tables are in shop.sql, and docs/kafka-connect.md has the commands.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal

import chronograph as cg

graph = cg.Graph("shop", partitions=4, change_feed=True)


# Customers come as commands: connectors/postgres-commands.json sends each new or changed row to its vertex, and
# removes the vertex of a deleted one.


class Customer(cg.State):
    name: str = ""
    credit: Decimal | None = None


class CustomerRow(cg.Message):
    id: int
    name: str
    credit: Decimal | None
    referrer: int | None


@graph.behavior
def customer(v: cg.Vertex[Customer], row: CustomerRow) -> None:
    v.state = Customer(row.name, row.credit)
    linked = {edge.target for edge in v.edges if edge.label == "referred_by"}
    wanted = set() if row.referrer is None else {f"customer/{row.referrer}"}
    for target in linked - wanted:
        v.unlink(target, "referred_by")
    for target in wanted - linked:
        v.link(target, "referred_by")


# Purchases come through ingress, from the topic that connectors/postgres-ingress.json fills with Debezium's own
# records. Built-in commands do all the work, so the kind needs no behaviour.


@graph.ingress("erp.public.purchases")
def purchases(record: cg.Record) -> Iterator[tuple[str, object, datetime]]:
    if record.value is None:  # The tombstone that follows a delete.
        return
    address, old, new = f"purchase/{record.key['id']}", record.value["before"], record.value["after"]
    committed = datetime.fromtimestamp(record.value["source"]["ts_ms"] / 1000, UTC)
    if new is None:
        yield address, cg.Remove(), committed
        return
    yield address, cg.Put({"total": str(new["total"]), "placed": new["placed"].isoformat()}), committed
    if old is None or old["customer"] != new["customer"]:
        if old is not None:
            yield address, cg.Unlink(f"customer/{old['customer']}", "bought_by"), committed
        yield address, cg.Link(f"customer/{new['customer']}", "bought_by"), committed


# Reviews come from a file: connectors/file-commands.json sends each line to one vertex, which passes it on.


class Inbox(cg.State):
    lines: int = 0


class Review(cg.Message):
    customer: int
    product: str
    stars: int


@graph.behavior
def inbox(v: cg.Vertex[Inbox], review: Review) -> None:
    v.state.lines += 1
    v.send(f"product/{review.product}", cg.Link(f"customer/{review.customer}", "reviewed_by", {"stars": review.stars}))
