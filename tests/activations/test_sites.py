"""A site is added by its record and its place in a family, with no edit anywhere else."""

import numpy as np
import pandas as pd
import pytest
import torch

import probe
from activations.architectures import FAMILIES, Tap
from activations.backends.base import BACKENDS
from activations.sites import SITES, SiteRecord, add_site
from tests import tiny

DATA = {"source": "zh", "paradigms": ["anaphor_gender"], "sample": 20}
TOYS = ["normed", "normed_by_head"]


@pytest.fixture
def toy_sites(monkeypatch):
    """The input of GPT-2's attention, once as one vector and once cut into a slice per head."""
    add_site(SiteRecord("normed", "the input of attention"), after="resid")
    add_site(SiteRecord("normed_by_head", "slices of it", ("head", "width")), after="normed")
    monkeypatch.setitem(FAMILIES["gpt2"].sites, "normed", Tap("ln_1", "output"))
    monkeypatch.setitem(FAMILIES["gpt2"].sites, "normed_by_head", Tap("attn", "input"))
    yield
    for name in TOYS:
        del SITES[name]


def test_a_new_site_appears_everywhere(toy_sites, command, model_folder, tmp_path):
    run, suite = tmp_path / "run", probe.load_suite(**DATA)
    model = probe.load_model(model_folder("gpt2"), backend="nnsight")
    probe.score(model, suite, cache=True, sites=TOYS, untrained=False, out=run)
    store = probe.open_activations(run)
    assert store.sites == TOYS and store.layers("normed") == [0, 1, 2]
    whole, sliced = (store.read(site=site, layer=1) for site in TOYS)
    np.testing.assert_array_equal(sliced, whole.reshape(20, 2, 4, 8))

    probe.sweep(run, layers=1, out=run)
    probe.patch(model, suite.sample(3), sites=TOYS, out=run)
    opened = probe.open_run(run)
    for frame in (opened.probes.frame, opened.effects.frame):
        assert frame.groupby("site")["head"].nunique().to_dict() == {TOYS[0]: 0, TOYS[1]: 4}
    page = opened.write_report(progress=False).read_text(encoding="utf-8")
    assert all(f"{site}<" in page or f"{site}," in page for site in TOYS)
    assert command("export", run)[0] == 0
    for table in ("probes", "effects"):
        assert set(pd.read_csv(run / "export" / f"{table}.csv")["site"]) == set(TOYS)

    study = {"models": [{"name": model_folder("gpt2")}], "data": [DATA], "sites": ["normed"]}
    study |= {"analyses": ["sweep", "patch"], "score": {"untrained": False}, "patch": {"sample": 2}}
    grid = probe.grid(study, out=tmp_path / "grid", progress=False)
    assert not grid.failed
    assert set(grid.tables["probes"]["site"]) == set(grid.tables["effects"]["site"]) == {"normed"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_new_site_is_the_tensor_that_it_names(
    toy_sites, fresh, tiny_model, edits, backend, tmp_path
):
    model, suite = tiny_model("gpt2", backend), edits["english"]
    probe.score(model, suite, cache=tmp_path, sites=["normed", "mlp"], pooling="token")
    module, tokenizer = fresh("gpt2")
    ids = torch.tensor([tiny.plain_ids(module, tokenizer, suite[0].sentence_good)])
    with torch.no_grad():
        resid = module(ids, output_hidden_states=True).hidden_states[2][0]
        expected = module.transformer.h[2].ln_1(resid)
    found, _ = probe.open_activations(tmp_path).read_tokens(0, layer=2, site="normed")
    np.testing.assert_allclose(found, expected, atol=1e-4)

    # Attention is computed from this site alone, so patching all of either is the same. That holds
    # in the last block only if patching knows that attention follows, and so moves every token.
    cells = probe.patch(model, suite, sites=["normed", "attn"], regions="all", layers=2).frame
    patched = cells.set_index("site")["patched"]
    assert patched["normed"] == pytest.approx(patched["attn"], abs=1e-4)


def test_a_family_offers_only_the_sites_that_it_has(toy_sites, tiny_model, edits):
    expected = r"normed \(the input of attention\) is not defined for bert .* use resid or query"
    with pytest.raises(probe.PairprobeError, match=expected):
        probe.patch(tiny_model("bert"), edits, sites="normed")


def test_a_site_cannot_be_added_twice():
    with pytest.raises(probe.PairprobeError, match="already a site named mlp"):
        add_site(SiteRecord("mlp", "something else"), after="resid")
    assert list(SITES).count("mlp") == 1 and list(SITES)[-1] == "mlp"
