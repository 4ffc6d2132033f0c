import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import eventually

from tiderank.server.micro_batcher import MicroBatcher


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
