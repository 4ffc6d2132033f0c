import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from tiderank.client import Filter, Item, TiderankError
from tiderank.server.transport.access import Scope
from tiderank.server.transport.batches import Job, run_together
from tiderank.server.transport.calls import Batching, Call
from tiderank.server.transport.micro_batcher import MicroBatcher


def test_a_lone_entry_does_not_wait_and_those_that_come_meanwhile_share_batches():
    batches, proceed = SimpleQueue(), threading.Event()
    batcher = MicroBatcher(lambda batch: batches.put(batch) or proceed.wait())
    batcher.put(0)
    assert batches.get(timeout=20) == [0]
    for number in range(1, 101):
        batcher.put(number)
    assert batches.empty()
    proceed.set()
    assert [batches.get(timeout=20) for _ in range(2)] == [[*range(1, 65)], [*range(65, 101)]]


def test_a_failure_in_any_stage_becomes_an_outcome():
    """One that was raised would end the batcher's thread."""
    call = Call("X", "/", Scope.READ, id, batching=Batching("", lambda a: [1 / n for _, n in a]))

    def outcomes(*bodies):
        jobs = [Job(call, body, 0) for body in bodies]
        found = run_together(lambda _, body: int(body), lambda n: bytes([int(8 * n)]), jobs)
        return [own if isinstance(own, bytes) else own.code.name for own in found]

    assert outcomes(b"2", b"x", b"4") == [b"\4", "INTERNAL", b"\2"]
    assert outcomes(b"2", b"0") == outcomes(b"2", b"-1") == ["INTERNAL"] * 2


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
