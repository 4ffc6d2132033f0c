"""The operator's calls. Those on the model leave an order in the head, which the trainer obeys."""

from ..protos.v1 import recommender_pb2 as pb
from ..store.files import UnreadableFileError
from ..store.store import Store
from . import tokens, validation
from .validation import InvalidError, NotFoundError


class OperatorCalls:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._models = store.models

    def list_models(self, _: pb.ListModelsRequest) -> pb.ListModelsResponse:
        head = self._models.head()
        reply = pb.ListModelsResponse(current=head.checkpoint, held=head.held_at)
        for version, written_at, events in reversed(self._models.checkpoints()):
            reply.models.add(version=version, events=events).time.FromSeconds(int(written_at))
        return reply

    def roll_back_model(self, request: pb.RollBackModelRequest) -> pb.RollBackModelResponse:
        current = self._models.head().checkpoint
        kept = [c.version for c in self._models.checkpoints()]
        version = request.version or max((v for v in kept if v < current), default=0)
        if version not in kept:
            raise NotFoundError(f"There is no such model to go back to; those kept are {kept}.")
        try:
            self._models.files.read("checkpoint", version)
        except UnreadableFileError as error:
            raise NotFoundError(f"Choose another model: {error}.") from error
        self._models.note(held_at=version)
        return pb.RollBackModelResponse(version=version)

    def resume_training(self, _: pb.ResumeTrainingRequest) -> pb.ResumeTrainingResponse:
        self._models.note(held_at=0)
        return pb.ResumeTrainingResponse()

    def refit_model(self, _: pb.RefitModelRequest) -> pb.RefitModelResponse:
        self._models.count("refits_ordered")
        self._models.note(held_at=0)
        return pb.RefitModelResponse()

    def delete_events(self, request: pb.DeleteEventsRequest) -> pb.DeleteEventsResponse:
        if not (request.HasField("start") and request.HasField("end")):
            raise InvalidError("start and end must both be given")
        start, end = (
            validation.moment(field, getattr(request, field)) for field in ("start", "end")
        )
        if start >= end:
            raise InvalidError("end must be after start")
        place = tokens.read_place(request.page_token)
        count, following = self._store.users.delete_between(place, start, end, request.dry_run)
        return pb.DeleteEventsResponse(deleted=count, next_page_token=tokens.write_place(following))
