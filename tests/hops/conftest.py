import pytest

from tests.hops.system import System, freight_model


@pytest.fixture
def system(model):
    model.play(freight_model)
    with System() as started:
        yield started
