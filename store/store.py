"""Everything that Tiderank keeps, behind one object."""

from ..ranking.treatments import Treatments
from .connection import Connection
from .event_types import EventTypes
from .histories import Histories
from .items import Items
from .models import Models
from .streams import Streams
from .users import Users


class Store:
    def __init__(
        self, redis_url: str, key_prefix: str, models_url: str, treatments: Treatments
    ) -> None:
        self.connection = Connection(redis_url, key_prefix)
        self.items = Items(self.connection)
        self.types = EventTypes(self.connection, treatments)
        self.histories = Histories(self.connection, self.types.impression)
        self.users = Users(self.connection, self.histories, self.types.impression)
        self.streams = Streams(self.connection)
        self.models = Models(self.connection, models_url)
