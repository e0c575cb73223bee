"""The alerts are the cycles that SQL finds."""

import csv
import json
import os
import random
import subprocess
import sys
from datetime import datetime, timedelta

import duckdb

from examples import fraud
from tests.calls.web import Web
from tests.support.workers import ROOT

CYCLES = """
    with recursive trail(ids, visited, here, start, latest) as (
        select [id], [payer], payee, time, time from payments where payer <> payee
        union all
        select ids || [id], visited || [payer], payee, start, time from trail join payments on payer = here
        where here not in visited and len(ids) < 4 and time > latest and time <= start + interval 24 hours
    )
    select ids from trail where here = visited[1]
"""


def run(*arguments, **environment):
    command = [sys.executable, ROOT / "examples" / "fraud.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | environment).stdout


def test_a_webhook_that_often_fails_hears_of_each_cycle_in_shuffled_payments(tmp_path):
    rng, path, accepted = random.Random(1), tmp_path / "payments.csv", []
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["id", "payer", "payee", "amount", "time"])
        for number in range(300):  # Whole hours make ties, and cycles of just 24 hours.
            time = datetime(2024, 1, 1) + timedelta(hours=rng.randrange(120))
            rows.writerow([number, rng.randrange(15), rng.randrange(15), 1.5, time])

    def answer(request):
        if int(request.headers["Idempotency-Key"], 16) % 10 == 0 and request.body not in refused:
            refused.add(request.body)
            return 503, {}, b""
        accepted.append([int(payment["id"]) for payment in json.loads(request.body)["payments"]])
        return 204, {}, b""

    refused = set()
    with Web(answer) as web:
        run(path, FRAUD_WEBHOOK=web.origin)
    with duckdb.connect() as database:
        database.read_csv(str(path)).create_view("payments")
        expected = [ids for (ids,) in database.sql(CYCLES).fetchall()]
    assert sorted(accepted) == sorted(expected)
    assert refused and {len(ids) for ids in expected} == {2, 3, 4}


def test_the_script_finds_its_own_ring():
    assert "ALERT x -> y -> z -> x: from 2024-01-02 06:00, in 10:00:00" in run(FRAUD_WEBHOOK="")


def test_an_account_forgets_after_a_week():
    with fraud.graph.test() as g:
        g.send("account/a", fraud.Pay("1", "b", 5))
        g.elapse("8d")
        for account in "account/a", "account/b":
            first, last = (step.state for step in g.history(account))
            assert any(first.get(table) for table in ("paid", "trails"))
            assert not any(last.get(table) for table in ("paid", "trails"))
