"""What is stored, compared with what the served model has learned."""

import re

import numpy as np

from ...core.arrays import Ints
from ...protos.v1 import recommender_pb2 as pb
from ...store import durability
from ...store.connection import PARTITIONS
from ...store.store import Store
from ..replica import Replica
from .validation import InvalidError

GPU_PATHS = ("trainer", "index", "search")

# A mark is the catalogue's version, then each partition's position.
_MARK = re.compile(r"[0-9]{1,18}" + r"\.[0-9]{1,18}" * PARTITIONS)


def status(store: Store, replica: Replica, mark: str = "") -> pb.GetStatusResponse:
    replica.check_store()
    model, index = replica.model, replica.index
    totals, training = store.totals(), store.models.status()
    replica.catch_up()
    written = np.array([replica.catalogue_version, *totals.positions])
    learned = np.array([model.catalogue_version, *model.positions]) if model else 0
    pending = np.maximum(np.minimum(written, _parsed(mark) if mark else written) - learned, 0)
    fit = store.models.fit_progress(is_outside=True)
    if not fit.stage and training.training_state == "fitting":
        fit = store.models.fit_progress(is_outside=False)
    type_names = store.types.current().names
    problems = training.training_gpu_problem, training.index_gpu_problem, replica.gpu_problem
    gpu_problems = dict(zip(GPU_PATHS, problems, strict=True))
    return pb.GetStatusResponse(
        events=totals.by_type.total(),
        users=totals.users,
        items=replica.catalogue.undeleted_count(),
        pending_events=int(pending[1:].sum()) + (model.unfitted if model else 0),
        pending_items=int(pending[0]),
        training_state=training.training_state,
        training_error=training.training_error,
        last_refusal=training.last_refusal,
        training_device=training.training_device,
        gpu_problems={path: problem for path, problem in gpu_problems.items() if problem},
        fit_stage=fit.stage,
        fit_progress=fit.share,
        fit_seconds_left=fit.seconds_left,
        model_version=model.version if model else 0,
        index_version=index.version if index else 0,
        event_types={
            type_names[n]: _event_type(store, type_names[n], c) for n, c in totals.by_type.items()
        },
        durability=durability.describe(store.connection),
        live_ndcg=training.live_ndcg,
        trending_ndcg=training.trending_ndcg,
        live_scored=training.live_scored,
        has_feed=replica.has_feed,
        mark=".".join(map(str, written)),
    )


def _parsed(mark: str) -> Ints:
    if not _MARK.fullmatch(mark):
        raise InvalidError("mark is not one that GetStatus returned")
    return np.array(mark.split("."), np.int64)


def _event_type(store: Store, name: str, count: int) -> pb.EventType:
    event_types = store.types.event_types
    return pb.EventType(
        count=count, weight=event_types.weight(name), treatment=event_types.describe(name)
    )
