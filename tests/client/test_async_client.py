import asyncio
import inspect
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import eventually, free_port, get_json

from tiderank.client import AsyncClient, Client, Event, Item, TiderankError

PAGE = Path(__file__).parents[2] / "docs/client.md"


def public(kind):
    return {name: own for name, own in inspect.getmembers(kind) if not name.startswith("_")}


def test_both_clients_have_the_same_calls():
    blocking, awaited = public(Client), public(AsyncClient)
    assert blocking.keys() == awaited.keys()
    for name, own in awaited.items():
        assert inspect.iscoroutinefunction(own) or inspect.isasyncgenfunction(own), name
        assert not inspect.iscoroutinefunction(blocking[name]), name
        assert [*inspect.signature(own).parameters] == [
            *inspect.signature(blocking[name]).parameters
        ]


def test_calls_pages_and_errors_in_one_loop_after_another(empty):
    client = AsyncClient(empty.address)

    async def write():
        await client.upsert_items(Item(str(n)) for n in range(1500))
        written = await client.record_events(Event("ann", "7" * (n != 1200)) for n in range(1500))
        assert (written.accepted, written.rejected[0].index) == (1499, 1200)

    async def read():
        async with client:
            rows = await asyncio.gather(*(client.recommend(u, 3) for u in ("ann", "bob") * 20))
            assert [row.item_ids for row in rows[:2]] == [
                empty.client.recommend(user, 3).item_ids for user in ("ann", "bob")
            ]
            assert [item async for item in client.list_items()] == [*empty.client.list_items()]
            assert len(await client.history("ann", 1100)) == 1100
            with pytest.raises(TiderankError) as failure:
                await client.get_item("nothing")
            assert failure.value.code == "NOT_FOUND"

    asyncio.run(write())
    asyncio.run(read())


def test_a_stream_takes_an_async_source_and_passes_on_its_failure(untrained, name):
    async def batches():
        yield [Event(name, "a"), Event(name, "b")]
        raise LookupError

    async def stream():
        async with AsyncClient(untrained.address) as client:
            assert [own.accepted async for own in client.stream_events([[Event(name, "c")]])] == [1]
            replies = client.stream_events(batches())
            assert (await anext(replies)).accepted == 2
            with pytest.raises(LookupError):
                await anext(replies)

    asyncio.run(stream())


def test_retrying_leaves_the_loop_free():
    async def wait():
        client = AsyncClient(f"127.0.0.1:{free_port()}", retry_seconds=600)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.status(), 0.3)
        await client.close()

    asyncio.run(wait())


def test_the_blocking_client_works_inside_a_running_loop(untrained, name):
    async def use():
        untrained.client.upsert_items([Item(name)])
        return [item.item_id for item in untrained.client.list_items()]

    assert name in asyncio.run(use())


def test_the_fastapi_example_falls_back_while_the_server_hangs(empty, tmp_path):
    (source,) = re.findall(r"```python shop.py\n(.*?)```", PAGE.read_text(), re.S)
    (tmp_path / "shop.py").write_text(source.replace("localhost:50051", empty.address))
    empty.client.upsert_items([Item("mug")])
    command = sys.executable, "-m", "uvicorn", "shop:app", "--port", str(port := free_port())

    def shows(*item_ids):
        row = get_json(f"http://127.0.0.1:{port}/rows/42")
        return row and row["item_ids"] == [*item_ids]

    with subprocess.Popen(command, cwd=tmp_path) as shop:
        worker = empty.child("worker")
        try:
            eventually(lambda: shows("mug"), "it shows Tiderank's row")
            worker.send_signal(signal.SIGSTOP)
            eventually(lambda: shows("tent", "lamp"), "it shows its own row")
            worker.send_signal(signal.SIGCONT)
            eventually(lambda: shows("mug"), "it shows Tiderank's row again")
        finally:
            worker.send_signal(signal.SIGCONT)
            shop.terminate()
