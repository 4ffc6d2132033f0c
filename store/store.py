"""Everything that Tiderank keeps, behind one object."""

from pathlib import Path

from ..core.event_types import Treatments
from .connection import Connection
from .deletions import Deletions
from .event_types import EventTypes
from .histories import Histories
from .items import Items
from .merges import Merges
from .migration import migrate
from .models import Models
from .steps import Steps
from .streams import Streams
from .timelines import Timelines
from .totals import Totals, totals
from .user_histories import Pasts
from .walks import Walks


class Store:
    def __init__(
        self,
        connection: Connection,
        models_url: str,
        treatments: Treatments,
        shared_folder: Path | None = None,
    ) -> None:
        migrate(connection)
        self.connection = connection
        self.items = Items(connection)
        self.streams = Streams(connection)
        self.models = Models(connection, models_url, shared_folder)
        self.types = types = EventTypes(connection, treatments)
        timelines = Timelines(steps := Steps(connection))
        self.merges = merges = Merges(steps, timelines, types)
        self.histories = Histories(steps, timelines, merges, types)
        self.pasts = Pasts(steps, timelines, types)
        self.walks = Walks(steps, timelines, merges)
        self.deletions = Deletions(steps, timelines, merges, self.walks, types, self.models)

    def totals(self) -> Totals:
        return totals(self.connection)
