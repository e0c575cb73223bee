import threading
from contextlib import closing

import pytest

from chronograph.history import threads


@pytest.fixture(autouse=True, params=[1, 2])
def width(request, monkeypatch):
    monkeypatch.setattr(threads, "WIDTH", request.param)
    return request.param


def test_results_come_in_order_and_items_are_made_only_a_few_ahead(width):
    made = []
    items = (made.append(number) or number for number in range(50))
    results = []
    for result in threads.alongside(lambda number: -number, items):
        results.append(result)
        assert len(made) <= len(results) + width
    assert results == [-number for number in range(50)]


@pytest.mark.parametrize("failing", ["items", "function", "caller"])
def test_no_thread_outlives_a_failure(failing):
    workers = set()

    def check(place, number):
        if (place, number) == (failing, 3):
            raise LookupError(place)
        return number

    def function(number):
        workers.add(threading.current_thread())
        return check("function", number)

    results = threads.alongside(function, (check("items", number) for number in range(50)))
    with pytest.raises(LookupError, match=failing), closing(results):
        for number in results:
            check("caller", number)
    assert workers
    assert not any(worker.is_alive() for worker in workers - {threading.current_thread()})
