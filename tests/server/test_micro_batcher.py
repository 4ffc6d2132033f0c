import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import eventually

from tiderank.client import Filter, Item, TiderankError
from tiderank.server.transport.micro_batcher import AsyncMicroBatcher, MicroBatcher


def test_each_caller_gets_its_own_answer_and_one_group_runs_at_a_time():
    groups, at_work = [], threading.Lock()

    def double(numbers):
        assert at_work.acquire(blocking=False)
        groups.append(len(numbers))
        threading.Event().wait(0.001)
        at_work.release()
        return [2 * number for number in numbers]

    micro_batcher = MicroBatcher(double)
    with ThreadPoolExecutor(16) as callers:
        assert list(callers.map(micro_batcher.answer, range(2000))) == list(range(0, 4000, 2))
    assert sum(groups) == 2000 > 2 * len(groups)


def test_a_failure_reaches_its_group_alone():
    proceed, groups = threading.Event(), []

    def invert(numbers):
        groups.append(numbers)
        proceed.wait()
        return [1 / number for number in numbers]

    micro_batcher = MicroBatcher(invert)
    with ThreadPoolExecutor(3) as callers:
        first = callers.submit(micro_batcher.answer, 1)
        eventually(lambda: groups, "the first is being answered")
        later = [callers.submit(micro_batcher.answer, number) for number in (0, 2)]
        eventually(lambda: len(micro_batcher._waiting) == 2, "the others wait")
        proceed.set()
    assert first.result() == 1
    for call in later:
        with pytest.raises(ZeroDivisionError):
            call.result()
    assert micro_batcher.answer(4) == 0.25


def test_on_a_loop_a_cancelled_call_or_a_failed_group_stops_no_other():
    groups = []

    def invert(numbers):
        groups.append(numbers)
        return [1 / number for number in numbers]

    async def ask():
        batcher = AsyncMicroBatcher(invert)
        gone, *others = map(batcher.answer, (1, 2, 4))
        gone.cancel()
        assert await asyncio.gather(*others) == [0.5, 0.25]
        with pytest.raises(ZeroDivisionError):
            await batcher.answer(0)
        assert await batcher.answer(8) == 0.125

    asyncio.run(ask())
    assert groups == [[1, 2, 4], [0], [8]]


def test_in_a_batch_each_call_gets_its_own_list_or_error(untrained, name):
    untrained.client.upsert_items(Item(f"{name}-{n}", tags=[name]) for n in range(400))

    def ask(n):
        body = {"user_id": "u", "k": n % 400, "filter": {"all_tags": [name]}}
        status, reply = untrained.http("/v1/recommend", body | {"scenario": "no" * (n % 7 == 3)})
        try:
            count = len(untrained.client.trending(n % 400, filter=Filter([name])).items)
        except TiderankError:
            count = 0
        return status, len(reply.get("items", ())), count

    with ThreadPoolExecutor(16) as callers:
        for n, found in zip(asked := range(0, 4000, 25), callers.map(ask, asked), strict=True):
            status = 404 if n % 7 == 3 else 200 if n % 400 else 400
            assert found == (status, n % 400 * (status == 200), n % 400)
