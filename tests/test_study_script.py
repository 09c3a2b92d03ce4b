"""The script of the study of ba and anaphors, on tiny stand-ins."""

import re
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

import probe
from experiments.study import __main__ as script, data, figures, findings, report, steps
from experiments.study.config import Config, Sizes
from experiments.study.tables import Stored, Tables

FOLDER = Path(script.__file__).parent
ROOT = FOLDER.parents[1]
TABLES = ROOT / "experiments/results/study"
PAGES = [ROOT / "docs/anaphor-and-ba.md", ROOT / "docs/study-details.md"]
FEW = ["anaphor_ziji_blocking", "ba_particle"]


def test_the_halves_share_no_sentence_and_no_subject():
    first, second = (data.half(name, Sizes().scored) for name in data.HALVES)
    assert first.paradigms == second.paradigms == probe.load_suite("zh_crossed").paradigms
    assert {s for p in first for s in p.sentences}.isdisjoint(p.sentence_good for p in second)
    one, other = (
        {p.texts(r)[0] for p in own for r in p.regions if r.name == "subject"}
        for own in (first, second)
    )
    assert one & other == set("我你他她")


def test_a_phenomenon_is_drawn_equally_from_all_its_paradigms():
    suite = data.spread(probe.load_suite("zh_crossed", phenomena=data.PHENOMENA), 20)
    assert [len(own) for own in suite.groups("paradigm").values()] == [2] * 21


def test_a_model_may_have_sizes_of_its_own():
    config = Config(models={}, sizes={"draws": 9}, sizes_of={"small": {"heads": 2}})
    found = [config.sizes_for(label) for label in ("small", "other")]
    assert [(own.draws, own.heads) for own in found] == [(9, 2), (9, 6)]


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_the_stored_configurations_load(name):
    assert len(Config.read(FOLDER / f"{name}.toml").models) == 4


def test_a_causal_model_s_choice_is_read_just_before_the_target():
    names = {"suite": "second", "paradigm": "ba_particle"}
    maps = [
        names | {"model": m, "design": "crossed", "shifted_pairs": m == "shifted"}
        for m in ("masked", "causal", "shifted")
    ]
    cells = [
        ("masked", "marker"),
        ("masked", "particle"),
        ("causal", "object"),
        ("causal", "marker"),
        ("shifted", "particle"),
    ]
    effects = pd.DataFrame(cells, columns=["model", "region"]).assign(**names, fixed=False)
    found = findings.at_the_target({"maps": pd.DataFrame(maps), "effects": effects}.get)
    assert list(found["region"]) == ["particle", "object"]


def test_the_placebo_for_blocking_has_no_reflexive_and_keeps_the_contrast():
    placebo = data.unblocked(data.half("first", 8))
    assert len(placebo) == 4
    for good, bad in (pair.sentences for pair in placebo):
        assert good.endswith("着别人。") and re.sub("[他她]", "你", good) == bad != good


def test_a_piece_is_stored_once_and_beside_the_others(tmp_path):
    def fill(piece, value):
        Tables(tmp_path).fill(piece, {"table": pd.DataFrame({"value": [value]})}.copy)
        return list(pd.read_csv(tmp_path / "table.csv")["value"])

    assert [fill("one", 1), fill("two", 2), fill("one", 3)] == [[1], [1, 2], [1, 2]]
    (tmp_path / "done.csv").unlink()  # As if it had been stopped before its last write.
    assert fill("one", 3) == [2, 3]


def test_heads_are_ranked_by_their_mean_effect_in_one_half():
    rows = [("ba_a", 1, 0, 0.9), ("ba_b", 1, 0, -0.5), ("ba_a", 2, 3, 0.3), ("ba_b", 2, 3, 0.3)]
    rows += [("anaphor_a", 0, 1, 1.0)]
    heads = pd.DataFrame(rows, columns=["paradigm", "layer", "head", "effect"])
    halves = pd.concat([heads.assign(suite="first"), heads.assign(suite="second", head=7)])
    found = findings.head_effects(halves, "first", "ba")
    assert list(found.index) == ["2.3", "1.0"] and list(found) == pytest.approx([0.3, 0.2])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::paradigms.errors.PairprobeWarning")
@pytest.mark.parametrize(
    ("config", "label", "family"),
    [
        ("cpu", "BERT", "bert"),
        ("gpu", "Zh-Pythia-160M", "gpt_neox"),
        ("gpu", "Qwen2.5-0.5B", "qwen2"),
    ],
)
def test_the_whole_study(config, label, family, model_folder, tmp_path, monkeypatch, capsys):
    given = tomllib.loads((FOLDER / f"{config}.toml").read_text())
    given["models"][label] = str(model_folder(family))
    given["sizes"] = dict.fromkeys(["scored", "patched", "ranked"], 10)
    given["sizes"] |= dict.fromkeys(["published", "published_scored", "lens", "targets", "cut"], 2)
    given["sizes"] |= {"controls": 2, "heads": 1, "draws": 2, "exact": 2, "paths": 1}
    given["sizes"] |= {"circuits": FEW, "knocked_out": FEW[:1]}
    (tmp_path / "tiny.toml").write_text(tomli_w.dumps(given))
    load = probe.load_suite
    names = {"ba_negation": "BA", "anaphor_number": "anaphor", "classifier_noun": "classifier"}
    benchmark = probe.Suite(
        replace(pair, suite="zhoblimp", paradigm=f"{name}_agreement", phenomenon=phenomenon)
        for name, phenomenon in names.items()
        for pair in load("zh", paradigms=name, sample=4)
    )
    monkeypatch.setattr(data, "PUBLISHED", {"zhoblimp": data.PUBLISHED["zhoblimp"]})
    monkeypatch.setattr(
        probe, "load_suite", lambda s, **k: load(benchmark if s == "zhoblimp" else s, **k)
    )
    monkeypatch.setattr(steps, "_half", lambda *a: data.half(*a).select(paradigms=FEW))
    # Random weights know nothing, so they would choose no heads.
    monkeypatch.setattr(steps.Steps, "_sensitive", lambda _: FEW)
    monkeypatch.setattr(steps, "head_effects", lambda *_: pd.Series({"1.0": 1}))
    paths = (str(tmp_path / name) for name in ("tiny.toml", "runs", "tables"))
    monkeypatch.setattr(sys, "argv", ["study", *paths, "--model", label])
    script.main()
    tables, model = Tables(tmp_path / "tables" / label), probe.load_model(model_folder(family))
    stored = tables.read("accuracy").query("suite == 'second'").dropna(subset="paradigm")
    second = steps._half("second", 10)
    expected = probe.score(model, second).accuracy()
    assert list(stored["accuracy"]) == pytest.approx(list(expected["accuracy"]), abs=1e-3)
    with_ba = probe.score(model, probe.Suite(p for p in second if "把" in p.sentence_good))
    side = tables.read("sides").query("suite == 'second'")
    assert side["accuracy"].item() == pytest.approx(with_ba.accuracy()["accuracy"].item(), abs=1e-3)
    assert "encoded" not in set(tables.read("verdicts")["verdict"])
    assert set(tables.read("maps")["suite"]) == {"first", "second", "zhoblimp"}
    for name in ("knockouts", "cuts"):
        assert set(tables.read(name)["suite"]) == {"second", "zhoblimp"}
    assert tables.read("circuits").value_counts("suite").to_dict() == {"second": 4, "placebo_zh": 4}
    assert tables.read("paths").value_counts("suite").to_dict() == {"second": 4, "placebo_zh": 4}
    assert tables.read("transfer").value_counts("suite").to_dict() == {"second": 8, "placebo_zh": 8}
    assert f"{label}: scores first" in capsys.readouterr().out
    assert len(list((tmp_path / "runs/figures").iterdir())) == len(figures.FIGURES)
    monkeypatch.setattr(probe, "load_model", pytest.fail)
    script.main()
    assert f"{label}: " not in capsys.readouterr().out


def test_the_page_s_figures_are_those_that_the_stored_tables_give(tmp_path, capsys):
    report.report(Config.read(FOLDER / "cpu.toml"), TABLES, tmp_path)
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    shown = set(re.findall(r"figures/(study_\w+\.png)", text))
    assert shown == {path.name for path in tmp_path.iterdir()}
    assert "encoded,BERT,ba,7,7," in capsys.readouterr().out
    stored = Stored(TABLES, ["BERT"])
    chosen = stored("transfer").query("piece.str.endswith('anaphor') and chosen == 'top'")
    assert list(figures.heads(stored).axes[0].lines[0].get_xdata()) == list(
        chosen["effect"].dropna()
    )


@pytest.mark.parametrize("page", [*PAGES, ROOT / "README.md"], ids=lambda path: path.name)
def test_every_interval_that_a_page_quotes_is_in_the_stored_tables(page):
    stored = []
    for table in map(pd.read_csv, TABLES.glob("*/*.csv")):
        for value in {"accuracy", "effect", "lost", "random_lost", "left"} & {*table}:
            prefix = "" if value in ("accuracy", "effect") else f"{value}_"
            bounds = [f"{prefix}low", f"{prefix}high"]
            stored += table.reindex(columns=[value, *bounds]).dropna().to_numpy().tolist()
    text = " ".join(page.read_text(encoding="utf-8").replace("−", "-").split())
    quoted = re.findall(r"(-?\d+)% \[(-?\d+), (-?\d+)\]", text)
    assert quoted
    for own in quoted:
        assert (abs(100 * np.array(stored) - np.array(own, float)).max(1) < 0.51).any(), own


def test_a_claim_is_replicated_only_if_it_holds_in_both_halves():
    rows = [("first", "ba_a"), ("second", "ba_a"), ("first", "ba_b"), ("second", "ba_c")]
    rows += [("zhoblimp", "ba_d"), ("first", "anaphor_a")]
    table = pd.DataFrame(rows, columns=["suite", "paradigm"]).assign(model="one")
    anaphor, ba = findings._halves("claim", table)
    assert [ba[key] for key in ("both", "first", "second")] == ["ba_a", "ba_b", "ba_c"]
    assert [(own["replicated"], own["claimed"]) for own in (anaphor, ba)] == [(0, 1), (1, 2)]


def test_a_ba_constraint_is_known_only_if_its_pairs_with_ba_are_too():
    names = {"model": "one", "suite": "first"}
    lows = {"ba_a": 0.6, "ba_b": 0.6, "ba_c": 0.4, "anaphor_a": 0.6, None: 0.9}
    accuracy = pd.DataFrame({"paradigm": list(lows), "low": list(lows.values()), **names})
    sides = pd.DataFrame({"side": ["ba_a", "ba_b", "ba_c"], "low": [0.6, 0.4, 0.6], **names})
    found = findings.known({"accuracy": accuracy, "sides": sides}.get)
    assert list(found["paradigm"]) == ["ba_a", "anaphor_a"]


def test_an_onset_under_the_lens_counts_only_if_both_halves_have_one():
    rows = [("second", "ba_a", 9), ("first", "ba_a", 8), ("first", "ba_b", 7)]
    rows += [("second", "ba_b", None)]
    table = pd.DataFrame(rows, columns=["suite", "paradigm", "onset"]).assign(model="one")
    found = findings.lens_onsets({"lens_onsets": table}.get)
    assert found.to_numpy().tolist() == [["one", "ba_a", 8, 9]]


def test_a_circuit_s_own_edges_are_those_that_no_other_phenomenon_has():
    circuits = {path.stem: probe.load_circuit(path) for path in TABLES.glob("BERT/*.json")}
    own = findings.own_edges("ba_particle", circuits)
    assert "embeddings -> mlp 0" in set(circuits["ba_particle"].edges) - set(own)
    assert set(own) & set(circuits["ba_verb_object"].edges)
    assert set(own).isdisjoint(circuits["quantifier_wulun"].edges)
    assert list(own) == sorted(own, key=circuits["ba_particle"].edges.index)


def test_a_model_is_trained_on_the_corpus_that_is_given(tmp_path, monkeypatch, capsys):
    (tmp_path / "corpus.txt").write_text(
        "哥哥把书看完了。\n姐姐喜欢她自己。\n" * 200, encoding="utf-8"
    )
    given = {"models": {"ngram": {"arch": "ngram", "tokenizer": "char"}}, "sizes": {"scored": 2}}
    (tmp_path / "own.toml").write_text(tomli_w.dumps(given))
    monkeypatch.setattr(data, "published", lambda _: probe.load_suite("zh", sample=1))
    command = ["study", *(str(tmp_path / name) for name in ("own.toml", "runs", "tables"))]
    monkeypatch.setattr(sys, "argv", command)
    with pytest.raises(SystemExit):
        script.main()
    assert "Give --corpus" in capsys.readouterr().err
    monkeypatch.setattr(sys, "argv", [*command, "--corpus", str(tmp_path / "corpus.txt")])
    script.main()
    done = Tables(tmp_path / "tables/ngram").read("done")["piece"]
    assert list(done) == [f"scores {name}" for name in (*data.HALVES, "published", "placebo")]
