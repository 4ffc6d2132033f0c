import signal

import pytest
from harness import Server, eventually, free_port, is_gone, redis_server

from tiderank.client import Event, Item


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_the_supervisor(tmp_path, number):
    with Server(tmp_path / ("a long path, with [odd] words " * 4)) as server:
        children = server.process.children(recursive=True)
        assert server.child("redis") in children
        server.process.send_signal(number)
        assert server.process.wait(60) == (-number if number == signal.SIGKILL else 0)
        eventually(lambda: all(map(is_gone, children)), "every child is gone")
        assert "Traceback" not in server.output


def test_a_dead_redis_or_worker_is_replaced(tmp_path):
    with Server(tmp_path) as server:
        for turn, role in enumerate(("redis", "worker"), 1):
            server.child(role).kill()
            server.client.record_events([Event("u", role)])
            assert server.client.status().events == turn


def test_a_redis_that_comes_back_empty_does_not_mix_up_item_numbers(tmp_path):
    port = free_port()
    server = Server(tmp_path, "--role", "server", "--redis-url", f"redis://127.0.0.1:{port}")
    (tmp_path / "new").mkdir()
    with redis_server(tmp_path, port=port):
        server.start().client.upsert_items([Item("old")])
        assert server.client.recommend("u").item_ids == ["old"]
    try:
        assert (server.http("/readyz")[0], server.http("/v1/status")[0]) == (200, 503)
        with redis_server(tmp_path / "new", port=port):
            server.client.upsert_items([Item("new")])
            server.client.record_events([Event("u", "old")])
            assert server.client.recommend("u").item_ids == ["new"]
    finally:
        server.stop()


def test_gpu_paths_that_fail_their_checks_are_reported_and_the_cpu_does_the_work(tmp_path):
    flags = "--device", "cuda:99", "--search-device", "cuda:99", "--dimensions", "8"
    with Server(tmp_path, *flags) as server:
        server.client.record_events([Event("ann", "tent"), Event("bob", "stove")])
        status = server.client.wait_until_learned()
        assert server.client.recommend("ann").item_ids == ["stove"]
        assert status.training_device == "cpu"
        for path in ("trainer", "search"):
            assert status.gpu_problems[path]
            assert server.metric("tiderank_gpu_check_failed", path=path) == 1
        assert "failed their check" in server.output and "failed its check" in server.output
