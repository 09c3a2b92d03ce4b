from functools import partial

import pytest

import probe
from tests.probe.planting import plant


@pytest.fixture
def planted(tmp_path):
    return partial(plant, tmp_path / "planted")


@pytest.fixture(scope="module")
def cached(tiny_model, tmp_path_factory):
    suite = probe.load_suite("zh", paradigms=["anaphor_gender", "ba_negation"], sample=20)
    folder = tmp_path_factory.mktemp("cached")
    options = {"sites": ["resid", "head"], "pooling": ["mean", "last", "region"], "layers": [1, 2]}
    scores = probe.score(tiny_model("bert"), suite, cache=folder, **options)
    return probe.open_activations(folder), scores
