"""`tiderank demo`: a real server, shown learning."""

import json
import logging
import shlex
import time
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

from ..client import Client, Event, Filter, Item, ScoredItem
from ..files.findings import BadRow
from ..files.readers import read_events, read_items
from ..runtime.reporting import UserError
from ..runtime.settings import Settings
from ..runtime.supervisor import Supervisor
from .demo_experiment import SCENARIO, run_experiment
from .importing import import_events, import_items, wait_until_learned
from .output import print_list, printable
from .shop import generate_shop

_SHOWN = 5
_NEW_IN_SHOP = Item(
    "camping-new", "Ultralight Bivy Sack", ["camping", "compact"], numbers={"price": 59}
)


def run_demo(settings: Settings, events: Path | None, items: Path | None) -> None:
    if items and not events:
        raise UserError("--items needs --events to go with it.")
    if events:
        next(iter(read_events(events)), None)  # A file that cannot be read fails before the start.
    with TemporaryDirectory(prefix="tiderank-demo-") as scratch:
        # Whatever is configured for a real server, made-up events must never reach its data.
        private = {
            "data_dir": Path(scratch),
            "redis_url": "",
            "models_url": "",
            "role": "all",
            "tls_cert": None,
            "tls_key": None,
            "read_key": "",
            "write_key": "",
            "retention_days": 0,
        }
        with Supervisor(settings.model_copy(update=private), logging.WARNING) as supervisor:
            settings = supervisor.settings
            key = "".join(settings.keys_in("api_key")[:1])
            with Client(settings.address(settings.grpc_port), api_key=key) as client:
                if events:
                    _tour_files(client, events, items)
                else:
                    _tour_shop(client)
                _print_calls(settings, client)
            print(f"\n{supervisor.banner()}\nPress Ctrl-C to stop. Nothing is kept.", flush=True)
            supervisor.wait()


def _tour_shop(client: Client) -> None:
    shop = generate_shop(time.time())
    print(
        f"This shop is generated: its {len(shop.items)} products and {len(shop.events):,} views "
        "are made up.",
        flush=True,
    )
    client.upsert_items(shop.items)
    client.record_events(shop.events)
    _train(client)
    visitor = _greet_visitor(client)
    _click(client, visitor, client.recommend(visitor, 2, filter=Filter(all_tags=["camping"])).items)
    _add_item(client, visitor, _NEW_IN_SHOP)
    print(
        f'\nIn the scenario "{SCENARIO}", half of the shoppers get best sellers and half a '
        "personal row. After two made-up weeks:",
        flush=True,
    )
    print(run_experiment(client, shop).summary)


def _tour_files(client: Client, events: Path, items: Path | None) -> None:
    if items:
        import_items(read_items(items), client)
    import_events(read_events(events), client)
    if not client.status().events:
        raise UserError(f"{events} holds no events that could be used.")
    _train(client)
    visitor = _greet_visitor(client)
    # Two related clicks, from far enough down the list to differ from what is merely popular.
    first = client.recommend(visitor, 100).items[-1:]
    recent = [item.item_id for item in first]
    clicks = first + client.recommend(visitor, 1, recent_item_ids=recent).items
    _click(client, visitor, clicks)
    rows = (row for row in (read_items(items) if items else ()) if not isinstance(row, BadRow))
    tags = next((item.tags for _, item in rows if item.item_id in recent), None)
    _add_item(client, visitor, Item(f"new-{uuid.uuid4().hex[:6]}", "A made-up new item", tags))


def _train(client: Client) -> None:
    print("Training…", flush=True)
    started = time.monotonic()
    status = wait_until_learned(client)
    print(
        f"Learned {status.events:,} events of {status.users:,} users "
        f"in {time.monotonic() - started:.0f} s."
    )


def _greet_visitor(client: Client) -> str:
    visitor = f"visitor-{uuid.uuid4().hex[:6]}"
    print("\nA new visitor gets what is trending:")
    print_list(client.recommend(visitor, _SHOWN).items)
    return visitor


def _click(client: Client, visitor: str, clicks: list[ScoredItem]) -> None:
    client.record_events(Event(visitor, item.item_id, "click") for item in clicks)
    names = " and ".join(f'"{printable(item.title or item.item_id)}"' for item in clicks)
    print(f"\nThey click {names}. Their very next list:")
    print_list(client.recommend(visitor, _SHOWN).items)


def _add_item(client: Client, visitor: str, item: Item) -> None:
    tags = printable(", ".join(item.tags or ["nothing"]))
    print(f'\nA new item arrives, with no events yet: "{item.title}", tagged {tags}.')
    started = time.monotonic()
    client.upsert_items([item])
    status = client.wait_until_learned()
    seconds = time.monotonic() - started
    print(
        f"{seconds:.1f} s later it is {_place(client, visitor, item)} of {status.items:,} for this "
        f"visitor, and {_place(client, 'a-stranger', item)} for a stranger."
    )


def _place(client: Client, user_id: str, item: Item) -> str:
    listed = client.recommend(user_id, 1000).item_ids
    return f"number {listed.index(item.item_id) + 1}" if item.item_id in listed else "below 1,000"


def _print_calls(settings: Settings, client: Client) -> None:
    http = f"http://{settings.address(settings.http_port)}"
    listed = client.recommend("you", 20).item_ids[-1:]
    calls = {
        "events": {"events": [{"user_id": "you", "item_id": item_id} for item_id in listed]},
        "recommend": {"user_id": "you", "k": _SHOWN},
    }
    print(
        "\nTry it from another terminal"
        + ", adding -H 'authorization: Bearer KEY'" * bool(settings.api_key)
        + ":"
    )
    for path, body in calls.items():
        print(f"  curl {http}/v1/{path} -d {shlex.quote(json.dumps(body))}")
    print(f"  curl {http}/v1/status")
