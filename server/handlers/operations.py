"""The operator's calls. Each leaves a command in Redis, which the trainer carries out."""

from ...protos.v1 import recommender_pb2 as pb
from ...store.files import UnreadableFileError
from ...store.store import Store
from .validation import NotFoundError


class OperatorCalls:
    def __init__(self, store: Store) -> None:
        self._models = store.models

    def list_models(self, _: pb.ListModelsRequest) -> pb.ListModelsResponse:
        current, held = self._models.manifest().checkpoint, self._models.commands().held_at
        reply = pb.ListModelsResponse(current=current, held=held)
        for version, written_at, events in reversed(self._models.checkpoints()):
            reply.models.add(version=version, events=events).time.FromSeconds(int(written_at))
        return reply

    def roll_back_model(self, request: pb.RollBackModelRequest) -> pb.RollBackModelResponse:
        """The default is the held model if there is one, so that a retry goes no further back."""
        current = self._models.manifest().checkpoint
        kept = [c.version for c in self._models.checkpoints()]
        previous = max((v for v in kept if v < current), default=0)
        version = request.version or self._models.commands().held_at or previous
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
