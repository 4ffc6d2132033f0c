"""What a worker does to the store by itself. Any number of workers may do it at once."""

import logging
import threading

from ..store.connection import StoreError
from ..store.users import Users

_PERIOD_SECONDS = 10

log = logging.getLogger(__name__)


def keep_up(users: Users, impression_seconds: float, stop: threading.Event) -> None:
    while not stop.wait(min(_PERIOD_SECONDS, impression_seconds)):
        try:
            users.finish_merges()
            while users.expire_impressions(impression_seconds) and not stop.wait(0.05):
                pass
        except StoreError as error:
            log.warning("Merges and impressions were left for later: %s", error)
