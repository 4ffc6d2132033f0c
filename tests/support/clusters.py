"""Real Redis Clusters on loopback."""

from contextlib import ExitStack, contextmanager

import redis
from harness import eventually, free_port, redis_server

SLOTS = 16_384


def port_of(node):
    return node.get_connection_kwargs()["port"]


def url_of(*nodes):
    return "redis://" + ",".join(f"127.0.0.1:{port_of(node)}" for node in nodes)


def id_of(node):
    return node.execute_command("CLUSTER MYID")


def is_in_sync(replica):
    return replica.info("replication").get("master_link_status") == "up"


@contextmanager
def redis_cluster(folder, primaries, spares=0):
    """Yields a client of each node. The spares come last, and have no slots."""
    with ExitStack() as stack:
        nodes = []
        for number in range(primaries + spares):
            (own := folder / f"node-{number}").mkdir()
            options = "--cluster-enabled", "yes", "--cluster-port", (bus := free_port())
            options += "--cluster-node-timeout", 3000, "--repl-diskless-sync-delay", 0
            url = stack.enter_context(redis_server(own, *options))
            nodes.append(node := redis.Redis.from_url(url))
            if number < primaries:
                slots = SLOTS * number // primaries, SLOTS * (number + 1) // primaries - 1
                node.execute_command("CLUSTER ADDSLOTSRANGE", *slots)
            nodes[0].execute_command("CLUSTER MEET", "127.0.0.1", port_of(node), bus)

        def has_formed(node):
            facts = node.execute_command("CLUSTER INFO")
            return facts["cluster_state"] == "ok" and int(facts["cluster_known_nodes"]) == len(
                nodes
            )

        eventually(lambda: all(map(has_formed, nodes)), "the cluster has formed")
        yield nodes
