from functools import partial

import pytest
from matplotlib import pyplot

from tests.probe.planting import plant


@pytest.fixture
def planted(tmp_path):
    return partial(plant, tmp_path / "planted")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")
