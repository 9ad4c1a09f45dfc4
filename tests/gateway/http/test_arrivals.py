"""Requests that are arriving together are answered together, and none waits for long."""

import asyncio

from labwatt.service.http.calls import Arrivals
from labwatt.service.method import BatchMethod


def batch_sizes(calls_by_turn):
    """Adds so many calls in each turn of the event loop, and lists the batches that result."""
    sizes = []
    method = BatchMethod(lambda calls: sizes.append(len(calls)))

    async def arrive():
        arrivals = Arrivals()
        for count in [*calls_by_turn, 0, 0, 0]:
            for _ in range(count):
                arrivals.add(method, object())
            await asyncio.sleep(0)

    asyncio.run(arrive())
    return sizes


def test_calls_that_come_alone_are_answered_alone():
    assert batch_sizes([1, 0, 1, 0, 1]) == [1, 1, 1]


def test_calls_of_neighbouring_turns_share_a_batch():
    assert batch_sizes([4, 4, 4]) == [1, 11]


def test_calls_that_keep_coming_do_not_hold_back_the_first():
    assert batch_sizes([2] * 12) == [1, 7, 8, 8]
