import pytest
from rig import Rig


@pytest.fixture
def rig(store):
    rig = Rig(store)
    rig.send(100)
    assert (rig.counted(), rig.fits) == (300, 1)
    return rig
