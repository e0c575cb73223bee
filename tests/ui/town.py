"""What the page's tests share."""

from datetime import UTC, datetime, timedelta

import httpx

MARKUP = """<img src=x onerror="window.broken=1">'&\\"""
HOSTILE = f"<b>odd/{MARKUP} #1+é"
SPOKES = 1000


def day(number):
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=number - 1)


class Api(httpx.Client):
    def __init__(self, address):
        super().__init__(base_url=address, timeout=120, trust_env=False)

    def ask(self, name, **question):
        response = self.post(f"api/{name}", json=question)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, name, **question):
        response = self.post(f"api/{name}", json=question)
        assert response.status_code in (400, 404), response.text
        return response.json()["error"]
