"""Scores from a model with an embedding for each user, which is evaluated but never served."""

from collections.abc import Sequence

import torch

from ..core.arrays import Floats
from ..core.events import UNDATED, History
from .data.batches import context
from .learner import Learner
from .model.towers import SOFTNESS, unit


@torch.no_grad()
def item_rows(learner: Learner) -> Floats:
    """Each item's embedding, and then its log counts."""
    items = torch.arange(learner.buffer.item_count, device=learner.device)
    counts = learner.buffer.trend.at(items.new_tensor([learner.buffer.size]), items)[0]
    return torch.cat([learner.embeddings(items), counts], 1).cpu().numpy()


@torch.no_grad()
def user_queries(learner: Learner, users: Sequence[int], histories: Sequence[History]) -> Floats:
    """An unknown user is ranked by the trend alone."""
    buffer, network = learner.buffer, learner.network
    numbers = buffer.active_items.new_tensor([buffer.user_numbers.get(user, -1) for user in users])
    embeddings = unit(network.tensors()["tower.rows"][numbers], SOFTNESS) * (numbers >= 0)[:, None]
    rows = [(len(items), *[UNDATED, UNDATED, *times[-2:]][-2:]) for items, times, *_ in histories]
    lengths, previous, last = buffer.times.new_tensor(rows).T
    facts = context(lengths, last, previous, last.new_tensor(buffer.clock))
    scale, trend_weights = network.blend(facts, numbers >= 0)
    return torch.cat([embeddings * scale, trend_weights], 1).cpu().numpy()
