import pytest
import torch

from tiderank.training.tensors import with_room


@pytest.mark.parametrize("dtype", [torch.bool, torch.half, torch.int32, torch.float64])
@pytest.mark.parametrize("rows", [10, 2_000_001])
def test_a_table_of_any_size_keeps_its_rows_when_it_grows(rows, dtype):
    table = (torch.arange(15).view(5, 3) % 2).to(dtype)
    grown = with_room(table, rows, fill=1)
    assert (grown.shape, grown.dtype) == ((rows, 3), dtype)
    assert torch.equal(grown[:5], table) and (grown[5:] == 1).all()
    assert with_room(grown, rows) is grown
