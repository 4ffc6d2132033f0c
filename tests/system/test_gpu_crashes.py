"""FAISS aborts on a CUDA error, also after it has passed its check."""

from harness import Server, eventually
from pretend_faiss import pretend_in_children

from tiderank.client import Event


def test_a_process_that_faiss_aborts_comes_back_on_the_cpu(tmp_path, monkeypatch):
    """The worker aborts before it is ready, and the builder once the server is up."""
    uses = pretend_in_children(monkeypatch, tmp_path)
    monkeypatch.setenv("PRETEND_FAULT", "worker open abort,builder open abort")
    with Server(tmp_path, "--search-device", "cuda", "--dimensions", 8) as server:
        server.client.record_events([Event("ann", "tent"), Event("bob", "stove")])
        eventually(lambda: server.client.status().index_version, "there is an index")
        assert server.client.recommend("ann").item_ids == ["stove"]
        problems = server.client.status().gpu_problems
        assert "SIGABRT" in problems["search"] and "SIGABRT" in problems["index"]
        assert len(dict(uses())) == 4  # Two checks, and one try by each.
