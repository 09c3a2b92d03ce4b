import numpy as np
import pandas as pd
import pytest

import probe
from probe import PairprobeError
from probe.analyses.patching.design import Run
from probe.analyses.patching.holding_out import hold_out
from probe.analyses.patching.maps import leading_maps, maps
from probe.analyses.patching.summary import summarise
from tests import tiny
from tests.probe.cells import by_hand, cell


# With a token for each character, position 1 is the first character. Moves are {base: source}.
@pytest.mark.parametrize(
    ("good", "bad", "suffix", "moves"),
    [
        ("哥哥洗衣服。", "姐姐洗衣服。", 4, {1: 1, 2: 2}),
        ("把那个女孩洗了", "把爸爸洗了", 2, {3: 5}),  # Last token to last token.
        ("把衣服洗", "把了衣服洗", 3, {2: 1}),  # The source's empty edit is the token before it.
        ("洗干净了。", "洗了。", 2, {1: 3}),
        ("哥哥洗", "把哥哥洗", 3, {1: 0}),  # That may be the BOS.
        (
            "他没把杯子洗。",
            "他把杯子没洗。",
            2,
            {2: 2, 3: 3, 4: 4, 5: 5},
        ),  # A reordering is one edit.
    ],
)
def test_a_causal_edit_equals_patching_by_hand(tokenizer_for, good, bad, suffix, moves):
    tokenizer = tokenizer_for("bert")
    module = tiny.build("llama", tokenizer)
    model = probe.load_model(module, tokenizer=tokenizer)
    source, base = (tiny.plain_ids(module, tokenizer, sentence) for sentence in (good, bad))
    reads = [(i - 1, base[i]) for i in range(len(base) - suffix, len(base))]
    frame = probe.patch(model, [(good, bad)], sites=["resid", "head"]).frame
    assert list(frame["region"].unique()) == ["prefix", "edit", "suffix", "all"]
    for row in frame.query("region == 'edit' and layer < 3").itertuples():
        tap, columns = module.model.layers[row.layer], slice(None)
        if row.site == "head":
            tap, columns = tap.self_attn.o_proj, slice(12 * row.head, 12 * row.head + 12)
        expected = by_hand(module, tap, source, base, moves, reads, columns)
        assert row.patched == pytest.approx(expected, abs=1e-4)
    assert frame.query("region == 'prefix'")["restored"].abs().max() < 1e-4


@pytest.mark.parametrize(
    ("good", "bad", "matched", "region", "moves"),
    [
        ("他把那个女孩洗", "他把爸爸洗", {1: 1, 2: 2, 5: 7}, "edit", {4: 6}),
        ("他把那个女孩洗", "他把爸爸洗", {1: 1, 2: 2, 5: 7}, "special", {0: 0, 6: 8}),
        ("他没把杯洗", "他把杯没洗", {1: 1, 4: 2, 2: 3, 3: 4, 5: 5}, "moved_1", {4: 2}),
        ("他没把杯洗", "他把杯没洗", {1: 1, 4: 2, 2: 3, 3: 4, 5: 5}, "moved_2", {2: 3, 3: 4}),
    ],
)
@pytest.mark.parametrize("budget", [4000, 70])
def test_a_masked_cell_equals_patching_by_hand(
    fresh, tiny_model, monkeypatch, budget, good, bad, matched, region, moves
):
    monkeypatch.setattr(tiny_model("bert").network.budget, "tokens", budget)
    module, tokenizer = fresh("bert")
    source, base = (tiny.plain_ids(module, tokenizer, sentence) for sentence in (good, bad))

    def hide(ids, position):
        return [*ids[:position], tokenizer.mask_token_id, *ids[position + 1 :]]

    effects = probe.patch(tiny_model("bert"), [(good, bad)])
    for layer, block in enumerate(module.bert.encoder.layer):
        expected = sum(
            by_hand(module, block, hide(source, s), hide(base, b), moves, [(b, base[b])])
            for b, s in matched.items()
        )
        assert cell(effects, region, layer).patched == pytest.approx(expected, abs=1e-4)


def test_a_masked_models_empty_region_is_not_defined(tiny_model, edits):
    row = cell(probe.patch(tiny_model("bert"), edits["insertion"]), "edit", 1)
    assert (row.status, row.pairs) == ("not defined", 0) and pd.isna(
        [row.effect, row.restored]
    ).all()


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_the_metric_and_the_rest_make_up_the_difference_in_lp(tiny_model, edits, architecture):
    model, suite = tiny_model(architecture), edits[:7]
    scores = probe.score(model, suite)
    cells = probe.patch(model, suite, layers=[3]).per_pair.query("region == 'all'")
    gaps = scores.frame["lp_good"] - scores.frame["lp_bad"]
    np.testing.assert_allclose(cells["source"] - cells["base"] + cells["rest"], gaps, atol=1e-3)
    shared = ["suffix"] if model.kind == "causal" else ["prefix", "moved_1", "moved_2", "suffix"]
    tokens = scores.tokens[(scores.tokens["side"] == "bad") & scores.tokens["region"].isin(shared)]
    np.testing.assert_allclose(
        cells["base"], tokens.groupby("paradigm", sort=False)["lp"].sum(), atol=1e-3
    )


def test_slots_outside_a_causal_edit_keep_their_names(tokenizer_for):
    tokenizer = tokenizer_for("bert")
    model = probe.load_model(tiny.build("gpt2", tokenizer), tokenizer=tokenizer)
    effects = probe.patch(model, probe.load_suite("zh", paradigms="ba_negation", sample=2))
    assert list(effects.frame["region"].unique()) == [
        "subject",
        "time",
        "edit",
        "verb",
        "end",
        "all",
    ]


def test_pairs_without_a_metric_are_counted_and_punctuation_is_flagged(tiny_model):
    suite = [("a b.", "a c."), ("a b", "a c"), ("a", "a"), ("a b d", "a c d")]
    effects = probe.patch(tiny_model("gpt2"), suite)
    assert list(effects.skipped["item"]) == ["1", "2"]
    assert list(cell(effects, "all", 0)[["pairs", "punctuation_pairs"]]) == [2, 1]
    with pytest.raises(PairprobeError, match="ends in its edit"):
        probe.patch(tiny_model("gpt2"), suite[1:3])


def test_a_neuron_equals_patching_by_hand(fresh, tiny_model):
    module, tokenizer = fresh("gpt2")
    pair = "We see a cat here.", "We see a cap here."
    source, base = (tiny.plain_ids(module, tokenizer, sentence) for sentence in pair)
    cells = probe.patch(tiny_model("gpt2"), [pair], neurons=[(1, 9)], regions="all").frame
    edit = next(n for n in range(len(base)) if base[n] != source[n])
    reads = [(n - 1, base[n]) for n in range(edit + 1, len(base))]
    tap, moves = module.transformer.h[1].mlp.c_proj, {n: n for n in range(len(base))}
    assert cells["patched"].item() == pytest.approx(
        by_hand(module, tap, source, base, moves, reads, 9), abs=1e-4
    )
    assert cells["neuron"].item() == 9 and abs(cells["restored"].item()) > 1e-3


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_noising_is_denoising_of_the_pair_turned_round(tiny_model, edits, architecture):
    model, pairs = tiny_model(architecture), [pair.sentences for pair in edits[:5]]
    noised = probe.patch(model, pairs, direction="noising").per_pair
    turned = probe.patch(model, [pair[::-1] for pair in pairs]).per_pair
    columns = ["base", "source", "patched"]
    np.testing.assert_allclose(noised[columns], turned[columns], atol=1e-4)
    np.testing.assert_allclose(noised["rest"], -turned["rest"], atol=1e-3)


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_a_metric_of_ones_own_sees_every_position_once(tiny_model, edits, architecture):
    model, pairs = tiny_model(architecture), [pair.sentences for pair in edits[:7]]
    own = probe.patch(model, pairs, metric=lambda p: (p.log_probs * p.weights).sum(-1)).per_pair
    np.testing.assert_allclose(
        own["patched"], probe.patch(model, pairs).per_pair["patched"], atol=1e-3
    )


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
@pytest.mark.parametrize("intervention", ["interchange", "mean", "resample"])
def test_cells_that_are_not_run_would_have_changed_nothing(
    tiny_model, edits, architecture, intervention, monkeypatch
):
    model, pairs = tiny_model(architecture), [pair.sentences for pair in edits[:6]]
    options = {"sites": ["resid", "head", "mlp"], "intervention": intervention}
    quick = probe.patch(model, pairs, **options).per_pair
    monkeypatch.setattr(Run, "effective", lambda run, cell, blocks: run.moves.get(cell.region))
    monkeypatch.setattr(model.network, "branches", False)
    slow = probe.patch(model, pairs, **options).per_pair
    np.testing.assert_allclose(quick["patched"], slow["patched"], atol=2e-4)
    assert (quick["patched"] == quick["base"]).any()


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_interchange_and_erasure_take_any_paradigm(tiny_model, architecture):
    model, suite = (
        tiny_model(architecture),
        probe.load_suite("zh", paradigms="ba_negation", sample=6),
    )
    found = probe.interchange(model, suite, layers=1, regions="verb", steps=10, held_out=0.5).frame
    assert set(found["design"]) == {"pair"} and len(found) == 10
    true = found.query("task == 'true'").set_index("direction")["score"]
    assert true.nunique() == 5 and abs(true["whole"]) > abs(true["random"]) > 0
    erased = probe.erase(model, suite, layers=[1, 3], held_out=0.5).frame
    tested = suite.take(hold_out(list(suite), 0.5, 0).test)
    expected = probe.score(model, tested).accuracy("paradigm")["accuracy"].item()
    assert set(erased.query("erased == 'nothing'")["accuracy"]) == {expected}


@pytest.fixture(scope="module")
def made_up(tiny_model, edits):
    """Summarise pairs with the given gaps, of which `edit` restores the given nats at layer 1."""
    cells = probe.patch(tiny_model("gpt2"), edits[:1], layers=[1]).per_pair
    cells = cells.assign(unequal=False, shifted=False, fixed=cells["region"] == "all")

    def make(gaps, restored):
        return summarise(
            pd.concat(
                cells.assign(
                    pair_id=str(index),
                    units=f'["{index}",{{}}]',
                    base=-9.0,
                    source=gap - 9,
                    patched=cells["region"].map({"edit": nats, "all": gap}).fillna(0) - 9,
                )
                for index, (gap, nats) in enumerate(zip(gaps, restored, strict=True))
            ).reset_index(drop=True)
        )

    return make


def test_an_effect_is_a_ratio_of_means(made_up):
    frame = made_up([1, 9] * 10, [1, 1] * 10)
    row = frame.query("region == 'edit'").iloc[0]
    assert row.effect == pytest.approx(0.2) and 0.13 < row.low < 0.2 < row.high < 0.35
    assert (row.gap_low, row.gap_high) == pytest.approx((5 - 1.75, 5 + 1.75), abs=0.25)
    assert maps(frame)[0].finding.startswith("no single region clearly restores a third")
    assert maps(made_up([2] * 20, [1] * 20))[0].finding.startswith("“edit” carries it at layer 1")
    assert maps(made_up([1] * 19, [1] * 19))[0].finding == "preview (19 pairs)"


@pytest.mark.parametrize(
    ("gaps", "finding"),
    [
        ([-2] * 20, "the ungrammatical sentence"),
        ([0] * 20, "neither sentence clearly"),
        ([3, -2.9] * 10, "neither sentence clearly"),
        ([-3, 2.9] * 10, "neither sentence clearly"),
    ],
)
def test_without_a_clear_gap_there_are_only_nats(made_up, gaps, finding):
    frame = made_up(gaps, [1] * 20)
    assert frame["effect"].isna().all() and set(frame["status"]) == {"nats only"}
    assert frame.query("region == 'edit'")["restored"].item() == pytest.approx(1)
    assert maps(frame)[0].finding == f"on the shared tokens, the model prefers {finding}"


def test_a_lucky_small_sample_does_not_displace_a_large_one(made_up):
    lucky = made_up([1] * 20, [1] * 20).assign(sample="few")
    large = made_up([1] * 20 + [-1] * 20, [1] * 40)
    for both in ([lucky, large], [large, lucky]):
        [shown] = leading_maps(pd.concat(both, ignore_index=True)).values()
        assert shown.pairs == 40 and shown.finding.endswith("neither sentence clearly")
