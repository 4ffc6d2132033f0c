"""Everything that Tiderank keeps, behind one object."""

from .connection import Connection
from .event_types import EventTypes
from .histories import Histories
from .items import Items
from .models import Models
from .streams import Streams


class Store:
    def __init__(self, redis_url: str, key_prefix: str, models_url: str) -> None:
        self.connection = Connection(redis_url, key_prefix)
        self.items = Items(self.connection)
        self.types = EventTypes(self.connection)
        self.histories = Histories(self.connection)
        self.streams = Streams(self.connection)
        self.models = Models(self.connection, models_url)
