import pytest
import torch

from tiderank.training.model import warm_start
from tiderank.training.model.optimiser import INITIAL_LENGTH, EmbeddingTable

NICHES, NICHE_ITEMS = 100, 10
WITH_EVENTS = NICHES * NICHE_ITEMS


def before_and_after():
    """Each user keeps to one niche, and the last items have no events."""
    generator = torch.Generator().manual_seed(0)
    (table := EmbeddingTable(32, generator)).reserve(WITH_EVENTS + 5)
    users, before = torch.arange(1000).repeat(12), table.rows.clone()
    items = users % NICHES * NICHE_ITEMS + torch.randint(10, users.shape, generator=generator)
    warm_start.start_if_large(table, users.int(), items.int(), generator)
    return before, table.rows


def test_a_small_catalogue_starts_from_random_rows():
    assert torch.equal(*before_and_after())


def test_in_a_large_catalogue_items_with_the_same_users_start_together(monkeypatch):
    monkeypatch.setattr(warm_start, "LARGE_CATALOGUE", WITH_EVENTS)
    before, after = before_and_after()
    assert torch.equal(before[WITH_EVENTS:], after[WITH_EVENTS:])
    rows = after[:WITH_EVENTS].view(NICHES, NICHE_ITEMS, -1) / INITIAL_LENGTH
    assert rows.norm(dim=2) == pytest.approx(torch.ones(NICHES, NICHE_ITEMS), abs=1e-3)
    assert (rows[:, 0] * rows[:, 1]).sum(1).min() > 0.9
    assert (rows[1:, 0] * rows[:-1, 0]).sum(1).abs().mean() < 0.3
