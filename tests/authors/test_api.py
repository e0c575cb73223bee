"""examples/api.py."""

from concurrent.futures import ThreadPoolExecutor

from fastapi.testclient import TestClient

from examples.api import app


def test_the_shop_sells_each_item_once_and_survives_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv("CHRONOGRAPH_URL", str(tmp_path / "shop"))

    def order(number):
        return web.post("/items/tea/orders", json={"count": 1}, headers={"Idempotency-Key": str(number)}).status_code

    with TestClient(app) as web, ThreadPoolExecutor(8) as pool:
        assert web.get("/items/tea").status_code == 404
        assert web.post("/items/tea/restock", json={"count": 10}).status_code == 202
        assert web.post("/items/tea/restock", json={"count": -1}).status_code == 422
        assert web.get("/items/" + "x" * 20_000).status_code == 422
        answers = list(pool.map(order, range(16)))
        assert sorted(answers) == [200] * 10 + [409] * 6
        web.post("/items/tea/restock", json={"count": 5})
    with TestClient(app) as web:
        assert list(map(order, range(16))) == answers
        assert web.get("/items/tea").json() == {"left": 5}
