"""Everything that Tiderank keeps, behind one object."""

from pathlib import Path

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
        self,
        connection: Connection,
        models_url: str,
        treatments: Treatments,
        shared_folder: Path | None = None,
    ) -> None:
        self.connection = connection
        self.items = Items(connection)
        self.types = EventTypes(connection, treatments)
        self.histories = Histories(connection, self.types.impression)
        self.streams = Streams(connection)
        self.models = Models(connection, models_url, shared_folder)
        self.users = Users(connection, self.histories, self.models, self.types.impression)
