"""A web service in front of a graph.

    pip install fastapi uvicorn && uvicorn examples.api:app

It runs the graph itself, in the file `shop.chronograph`. With `CHRONOGRAPH_URL=kafka://...`, any number of these
servers share the graph, and `chronograph worker examples/api.py` runs it.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Body, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse

import chronograph as cg

graph = cg.Graph("shop")


class Stock(cg.State):
    left: int = 0


class Restock(cg.Message):
    count: int


class Order(cg.Message):
    count: int


@graph.behavior
def item(v: cg.Vertex[Stock], msg: Restock | Order) -> None:
    match msg:
        case Restock(count):
            v.state.left += count
        case Order(count):
            # A refusal is an answer. Raising would leave a dead letter for the operator.
            accepted = count <= v.state.left
            if accepted:
                v.state.left -= count
            v.reply({"accepted": accepted, "left": v.state.left})


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, object]]:
    async with graph.connect_async() as g:
        yield {"g": g}


app = FastAPI(lifespan=lifespan)

Count = Annotated[int, Body(embed=True, gt=0, le=10**9)]
IdempotencyKey = Annotated[str | None, Header()]


@app.post("/items/{name}/restock", status_code=202)
async def restock(request: Request, name: str, count: Count, idempotency_key: IdempotencyKey = None) -> None:
    """Answers once the command is durable, which may be before it has run."""
    await request.state.g.send(f"item/{name}", Restock(count), id=idempotency_key)


@app.post("/items/{name}/orders")
async def order(request: Request, name: str, count: Count, idempotency_key: IdempotencyKey = None) -> dict[str, int]:
    """A client that tries again with the same `Idempotency-Key` gets the first answer, and orders nothing more."""
    answer = await request.state.g.ask(f"item/{name}", Order(count), timeout=10, id=idempotency_key)
    if not answer["accepted"]:
        raise HTTPException(409, f"only {answer['left']} left")
    return {"left": answer["left"]}


@app.get("/items/{name}")
async def stock(request: Request, name: str) -> dict[str, int]:
    state = await request.state.g.get(f"item/{name}")
    if state is None:
        raise HTTPException(404, "no such item")
    return {"left": state.left}


@app.exception_handler(cg.InvalidValue)
async def invalid(request: Request, error: cg.InvalidValue) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


@app.exception_handler(cg.Timeout)
async def late(request: Request, error: cg.Timeout) -> JSONResponse:
    return JSONResponse({"detail": "no answer yet; try again with the same Idempotency-Key"}, 504)
