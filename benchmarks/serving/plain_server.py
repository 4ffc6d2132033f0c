"""The baselines of `calls.py`: an empty handler, and grpcio + Redis + flat FAISS done plainly."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import faiss
import grpc
import numpy as np
import redis

from benchmarks.common.shops import store_of
from tiderank.core.events import RECORD
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.ranking.layout import BLANKNESS
from tiderank.store.steps import HEAD, Steps
from tiderank.store.timelines import HEADER_BYTES

THREADS = 48  # As many as a worker has.


def main(data_dir: Path) -> None:
    store = store_of(data_dir)
    client = redis.Redis(unix_socket_path=str(data_dir / "redis/redis.sock"))
    steps = Steps(store.connection)
    embeddings = np.ascontiguousarray(store.models.caught_up(None).table[:, :BLANKNESS])
    (index := faiss.IndexFlatIP(embeddings.shape[1])).add(embeddings)

    def recommend(wire: bytes, _: object) -> bytes:
        key = steps.key(HEAD, pb.RecommendRequest.FromString(wire).user_id)
        past = np.frombuffer(client.get(key), RECORD, offset=HEADER_BYTES)["item"]
        query = 0.9 ** np.arange(len(past), dtype=np.float32)[::-1] @ embeddings[past]
        (scores,), (items,) = index.search(query[None], 10 + len(past))
        best = np.flatnonzero(~np.isin(items, past))[:10]
        listed = [{"item_id": f"item-{items[n]}", "score": scores[n]} for n in best]
        return pb.RecommendResponse(items=listed).SerializeToString()

    handlers = {"Empty": lambda *_: b"", "Recommend": recommend}
    methods = {name: grpc.unary_unary_rpc_method_handler(own) for name, own in handlers.items()}
    service = grpc.method_handlers_generic_handler("tiderank.v1.Recommender", methods)
    server = grpc.server(ThreadPoolExecutor(THREADS), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
