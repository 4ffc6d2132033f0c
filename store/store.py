"""Everything that Tiderank keeps, behind one object."""

from pathlib import Path

from ..core.event_types import EventTypes
from .connection import Connection
from .deletions import Deletions
from .histories import Histories
from .items import Items
from .merges import Merges
from .migration import migrate
from .models import Models
from .participants import Participants
from .scenarios import Scenarios
from .steps import Steps
from .streams import Streams
from .tallies import Tallies
from .timelines import Timelines
from .totals import Totals, totals
from .type_registry import TypeRegistry
from .user_histories import UserHistories
from .walks import Walks


class Store:
    def __init__(
        self,
        connection: Connection,
        models_url: str,
        event_types: EventTypes,
        shared_folder: Path | None = None,
    ) -> None:
        migrate(connection)
        self.connection = connection
        self.items = Items(connection)
        self.streams = Streams(connection)
        self.models = Models(connection, models_url, shared_folder)
        self.types = types = TypeRegistry(connection, event_types)
        timelines = Timelines(steps := Steps(connection))
        self.merges = merges = Merges(steps, timelines, types)
        self.histories = Histories(steps, timelines, merges, types)
        self.user_histories = UserHistories(steps, timelines, types)
        self.walks = Walks(steps, timelines, merges)
        self.scenarios = Scenarios(connection)
        self.participants = Participants(connection, self.scenarios)
        self.tallies = Tallies(steps, timelines, types, self.scenarios, self.participants)
        self.deletions = Deletions(
            steps, timelines, merges, self.walks, types, self.models, self.tallies
        )

    def totals(self) -> Totals:
        return totals(self.connection)
