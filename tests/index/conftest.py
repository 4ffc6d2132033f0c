import faiss
import pytest
from pretend_faiss import REPLACEMENTS, pretend_in_children

from tiderank.index.gpu import Gpu


@pytest.fixture
def pretend_gpu(monkeypatch, tmp_path):
    """Makes FAISS seem to have one GPU. Gives a function that lists its uses."""
    for name, replacement in REPLACEMENTS.items():
        monkeypatch.setattr(faiss, name, replacement, raising=False)
    return pretend_in_children(monkeypatch, tmp_path)


@pytest.fixture(params=["pretend", "real"])
def gpu(request):
    if request.param == "pretend":
        request.getfixturevalue("pretend_gpu")
    elif not faiss.get_num_gpus():
        pytest.skip("FAISS sees no GPU")
    return Gpu(0)
