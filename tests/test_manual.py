"""The README and the manual: their examples give what they say, and what they name exists."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from transformers import AutoModelForMaskedLM, AutoTokenizer

import probe
from paradigms.editor.server import Editor
from probe.cli.commands import make_app
from probe.core.analysis import runnable
from probe.workflows.grids import spec
from tests import manual, tiny
from tests.manual import PAGES, ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)


@pytest.fixture
def follow(command, fresh, tmp_path, monkeypatch):
    """Run a page's examples in order. Returns its Python variables, and the text `printed`."""
    monkeypatch.chdir(tmp_path)
    manual.furnish(tmp_path, fresh)

    def run(page, languages="sh|python"):
        variables = {"printed": []}
        for language, code in manual.blocks(page, languages):
            if language == "python":
                exec(code, variables)
                continue
            for name, content in re.findall(r"^cat > (\S+) <<END\n(.*?)^END", code, re.S | re.M):
                Path(name).write_text(content, encoding="utf-8")
            for arguments in manual.commands(code):
                status, printed, error = command(*arguments)
                assert status == 0, (arguments, error)
                variables["printed"].append(printed)
        return variables

    return run


def test_the_readme_runs_a_study(follow):
    study = follow("README.md")["study"]
    pairs = study.scores.accuracy("paradigm").set_index("paradigm")["pairs"].to_dict()
    assert pairs == {"anaphor_gender": 20, "anaphor_number": 20}
    assert set(study.probes.verdicts["scope_name"]) >= set(pairs)
    assert study.effects.frame["preview"].all() and study.effects.frame["pairs"].max() == 2
    assert all(name in study.report.read_text(encoding="utf-8") for name in pairs)


def test_how_to_score_and_export(follow):
    made = follow("docs/how-to/score-pairs.md")
    pairs = pd.read_csv("mine.csv")
    as_read, checked, scored = made["printed"]
    assert [json.loads(line)["sentence_bad"] for line in as_read.splitlines()] == [*pairs["bad"]]
    assert "of 5 pairs" in checked

    folder = "google-bert/bert-base-chinese"
    model = AutoModelForMaskedLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    good, bad = ([tiny.plain_log_probs(*model, own) for own in pairs[side]] for side in pairs)
    rules = {
        "scores": lambda lps: sum(lps) / len(lps) ** 0.5,
        "by_mean": np.mean,
        "by_worst_token": min,
    }
    for name, rule in rules.items():
        assert [*made[name].frame["score_bad"]] == pytest.approx([*map(rule, bad)], abs=1e-3)
    right = sum(rules["scores"](a) > rules["scores"](b) for a, b in zip(good, bad, strict=True))
    assert made["accuracy"]["accuracy"].item() == right / 5 and f"{right / 5:.3f}" in scored
    assert len(made["mistakes"]) == 5 - right
    assert made["surprisal"]["surprisal"].sum() == pytest.approx(-sum(map(sum, good + bad)), 1e-4)
    assert set(made["by_slor"].frame["link"]) == {"slor"}

    follow("docs/how-to/export-results.md")
    for name, rule in {"results.xlsx": rules["scores"], "mean.xlsx": np.mean}.items():
        exported = pd.read_excel(name, sheet_name="scores")["score_good"]
        assert [*exported] == pytest.approx([*map(rule, good)], abs=1e-3)
    assert {path.suffix for path in Path("runs/mine/export").iterdir()} == {".csv", ".tex", ".pdf"}
    assert f"{right / 5:.3f}" in Path("accuracy.tex").read_text(encoding="utf-8")
    assert "Bare verbs after" in Path("accuracy.svg").read_text(encoding="utf-8")


def test_how_to_run_an_experiment(follow):
    made = follow("docs/how-to/run-an-experiment.md")
    assert len(made["printed"][0].splitlines()) == 4
    long = pd.read_csv("long.csv").query("region == 'after'")
    cells = long.pivot(index="item", columns="condition", values="surprisal")
    by_item = cells.eval("(what_gap - that_gap) - (what_object - that_object)")
    assert len(by_item) == 24
    assert made["interaction"]["effect"].item() == pytest.approx(by_item.mean())
    assert Path("regions.png").stat().st_size > 10_000

    run = probe.open_run("runs/gaps")
    right = cells["what_gap"] < cells["that_gap"]
    assert run.surprisals.accuracy()["accuracy"].item() == pytest.approx(right.mean())
    effects = run.effects.frame
    assert set(effects["design"]) == {"critical"} and set(effects["pairs"]) == {24}
    assert {"filler", "subject", "verb"} < set(effects["region"])
    gap = (cells["that_gap"] - cells["what_gap"]).mean()
    assert [*effects["source"] - effects["base"]] == pytest.approx([gap] * len(effects), abs=1e-3)
    report = run.report.read_text(encoding="utf-8")
    assert "filler × gap" in report and "what_gap against that_gap" in report


def test_how_to_compare_models(follow):
    made = follow("docs/how-to/compare-models.md")
    compared = made["models"].frame.set_index("paradigm")
    for side, run, name in (("first", "bert", "BERT"), ("second", "pythia", "Pythia")):
        scores = probe.open_run(f"runs/{run}").scores.frame
        right = (scores["outcome"] == "correct").groupby(scores["paradigm"]).mean()
        assert compared[side].to_dict() == pytest.approx(right.to_dict())
        assert set(compared[f"{side}_name"]) == {name}
    assert all(paradigm in made["printed"][-1] for paradigm in compared.index)
    assert f"{made['links'].frame['second'].item():.3f}" in Path("links.tex").read_text("utf-8")


def test_how_to_find_the_layer(follow):
    made = follow("docs/how-to/find-the-layer.md")
    first = made["run"].probes
    assert [*first.verdicts["scope_name"]] == ["anaphor_gender", "anaphor_number"]
    assert all(verdict in made["printed"][1] for verdict in first.verdicts["verdict"])
    assert set(first.frame["pairs"]) == {100} and len(made["run"].scores.frame) == 20
    assert set(first.frame["features"]) == set(manual.names("docs/probing.md", "`features`"))
    assert set(manual.names("docs/verdicts.md", "Column of `probes.v")) <= set(first.verdicts)
    assert set(manual.names("docs/verdicts.md", "Column of `probes.r")) <= set(first.reference)

    run = probe.open_run("runs/probed")
    gender = run.probes.verdicts.query("target == 'subject.gender'")
    assert set(gender["position"]) == {"pronoun"} and "lexical" in set(gender["split"])
    assert run.transfer.matrix(layer=1).shape == (2, 2)


@pytest.mark.filterwarnings("ignore:.*[Aa]ttribution")  # Its check may fail on random weights.
def test_how_to_patch_a_paradigm(follow):
    made = follow("docs/how-to/patch-a-paradigm.md")
    cells = made["effects"].frame
    assert not cells["preview"].any() and set(cells["design"]) == {"crossed"}
    whole = cells.query("region == 'all'")
    assert [*whole["patched"]] == pytest.approx([*whole["source"]], abs=1e-4)
    assert whole["fixed"].all() and not made["strongest"]["fixed"].any()

    run = probe.open_run("runs/patched")
    heads = run.effects.frame.query("site == 'head'")
    assert len(heads.groupby(["layer", "head"])) == 12 and set(heads["estimator"]) == {"odds"}
    assert heads[manual.names("docs/patching.md", "Column")].notna().all(axis=None)
    assert set(run.faithfulness.frame["chosen"]) == {"top", "random"}
    assert set(run.faithfulness.frame["pairs"]) == {20}


def test_how_to_explain_a_head(follow):
    follow("docs/how-to/explain-a-head.md")
    run = probe.open_run("runs/head")
    assert list(run.results) == ["patch", "lens", "attention", "knockout", "path"]
    assert set(run.effects.frame["site"]) == {"query", "key", "value"}
    assert set(run.attention.knockouts["to_region"]) == {"subject"}
    assert run.knockouts.frame["role"].tolist() == ["target", "control"]
    conclusions = manual.names("docs/mechanisms.md", "Conclusion")
    assert set(run.knockouts.frame["conclusion"]) <= set(conclusions)
    page = run.report.read_text(encoding="utf-8")
    assert all(
        f'id="{name}"' in page for name in ("lens", "attention", "knockouts", "path_effects")
    )
    assert set(probe.open_run("runs/without").scores.frame["without"]) == {
        "head 2.1 (zero ablation)"
    }


@pytest.mark.slow
def test_how_to_find_a_circuit(follow):
    made = follow("docs/how-to/find-a-circuit.md")
    assert len(made["tested"]) == 4 and made["shared"]["of"].tolist() == ["heads", "edges"]
    saved = probe.load_circuit("circuits/anaphor_gender.json")
    assert [*made["strongest"]["edge"]] == [*saved.edges[:10]]
    run = probe.open_run("runs/circuit")
    assert set(manual.names("docs/circuits.md", "Column of")) <= set(run.circuits.summary)
    assert (
        run.circuits.summary["ranking"].iloc[-1].startswith("as in the circuit of anaphor_gender")
    )
    assert run.knockouts.frame["role"].tolist() == ["target", "control"]


def test_how_to_test_a_feature(follow, command):
    printed = follow("docs/how-to/test-a-feature.md")["printed"]
    run = probe.open_run("runs/gender")
    [erased] = run.erasure.conclusions.to_dict("records")
    assert erased["conclusion"] in printed[0]
    assert (erased["feature"], erased["regions"]) == ("subject.gender", "subject")
    # Twenty pairs are enough, but random weights have no preference to explain.
    assert erased["conclusion"] == "inconclusive" and "too few" not in erased["reason"]
    assert set(run.interchange.frame["direction"]) == {"mean_difference", "random"}
    saved = probe.load_direction("gender.json")
    assert (saved.target, saved.position) == ("subject.gender", "subject")
    assert set(run.effects.frame["along"]) == {saved.fingerprint}

    assert command("export", "runs/gender", "--out", "tables")[0] == 0
    written = {path.stem for path in Path("tables").iterdir() if "accuracy" not in path.stem}
    rows = manual.table("docs/export.md", "Tables")
    usual = " ".join(row[0] for row in rows if re.search("CSV|every format", row[2]))
    assert {"erasure", "erasure_summary"} < written <= set(re.findall(r"\w+", usual))


def test_how_to_write_paradigms(follow, monkeypatch):
    monkeypatch.setattr(Editor, "serve_until_interrupted", lambda _: None)
    edited, generated = follow("docs/how-to/write-paradigms.md")["printed"]
    assert "http://127.0.0.1:" in edited
    assert re.search(r"anaphor_gender\W+100\W+yes\W+0\.500", generated)
    built_in = probe.load_suite("zh", paradigms="ba_negation")[:100]
    written = probe.load_suite("pairs/ba_negation.jsonl")
    assert [pair.sentences for pair in written] == [pair.sentences for pair in built_in]


def test_how_to_ask_speakers(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = "docs/how-to/ask-speakers.md"
    [write], [read] = (manual.commands(code) for _, code in manual.blocks(page))
    assert command(*write)[0] == 0
    manual.answer_sheets("sheets")
    assert command(*read)[0] == 0
    agreement, *others = pd.read_excel("agreement.xlsx", sheet_name=None).values()
    # "The good sentence is A in half of each paradigm's rows."
    assert np.allclose(agreement["agreement"], 0.5) and set(agreement["speakers"]) == {5}
    assert set(manual.names(page, "Column")) <= set(agreement) and len(others) == 2


def test_how_to_train_a_model(follow):
    made = follow("docs/how-to/train-a-model.md", "python")
    curves, seen = made["curves"], [*made["training"].frame["tokens_seen"]]
    assert len(seen) == 3 and seen[0] == 0
    for table in (curves.frame, curves.probes, curves.effects):
        assert sorted(set(table["tokens_seen"])) == seen
    documented = {*manual.names("docs/training.md", "Column of `summary`")} - {"dip_*"}
    assert documented <= set(curves.summary)


def test_how_to_run_a_grid(fresh, tmp_path):
    manual.furnish(tmp_path, fresh)
    [(_, text)] = manual.blocks("docs/how-to/run-a-grid.md", "toml")
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    units = probe.grid(tmp_path / "study.toml", dry_run=True).frame
    assert units["part"].value_counts().to_dict() == {"anaphor": 3, "ba": 3}
    assert {"step1000", "step143000"} < set(units["revision"])


def test_the_documented_keys_of_a_grid():
    tables = {"At the top": spec.Spec, "`[[models]]`": spec.ModelSpec, "`[[data]]`": spec.DataSpec}
    tables |= {f"`[{name}]`": spec._options_table(own) for name, own in runnable().items()}
    rows = manual.table("docs/scale.md", "Where")
    assert {where: set(re.findall(r"`(\w+)`", keys)) for where, keys in rows} == {
        where: set(table.model_fields) - {"models", "data"} for where, table in tables.items()
    }


def test_the_documented_templates(tmp_path):
    texts = manual.blocks("docs/templates.md", "toml")
    for name, (_, text) in zip(("negation", "lexicon", "gender"), texts, strict=True):
        (tmp_path / f"{name}.toml").write_text(text, encoding="utf-8")
    suite = probe.generate(tmp_path, pairs=20)
    assert len(suite["negation"]) == len(suite["gender"]) == 20
    for pair in suite["negation"]:
        assert (
            re.sub("(没有?)(把.些(书|衣服|杯子))", r"\2\1", pair.sentence_good) == pair.sentence_bad
        )
    for pair in suite["gender"]:
        right, wrong = "他她" if pair.sentence_good[0] in "哥爸舅" else "她他"
        assert pair.sentence_good.replace(right, wrong) == pair.sentence_bad
    assert probe.surface_baseline(suite).set_index("paradigm")["accuracy"]["gender"] == 0.5


def test_the_documented_regions():
    for good, bad, documented in manual.table("docs/data.md", "Good | Bad"):
        [pair] = probe.load_suite([(good, bad)])
        texts = ((region.name, dict.fromkeys(pair.texts(region))) for region in pair.regions)
        found = (f"{name} {'/'.join(own or '–' for own in both)}" for name, both in texts)
        assert ", ".join(found) == documented


def subcommands(command, words=()):
    """Yield each command's words, with its flags."""
    flags = {flag for own in command.params for flag in (*own.opts, *own.secondary_opts)}
    yield words, {"--help", *flags}
    for word, below in getattr(command, "commands", {}).items():
        yield from subcommands(below, (*words, word))


FLAGS = dict(subcommands(typer.main.get_command(make_app())))


@each_page
def test_the_commands_and_flags_that_a_page_names_exist(page):
    spans = manual.spans(page)
    script = "\n".join([*spans, *(code for _, code in manual.blocks(page, "sh"))])
    for arguments in manual.commands(script):
        words = max((own for own in FLAGS if own == tuple(arguments[: len(own)])), key=len)
        assert words or arguments[0] in ("--help", "COMMAND"), arguments
        assert {own for own in arguments if own.startswith("--")} <= FLAGS[words], arguments
    for span in spans:
        first = span.split()[0]
        if first.startswith("--") or (first,) in FLAGS:
            known = FLAGS.get((first,)) or {"--only"}.union(*FLAGS.values())  # The benchmark's.
            assert set(re.findall(r"--[\w-]+", span)) <= known, span


def test_each_command_is_in_the_table_of_commands():
    listed = manual.names("docs/commands.md", "Command")
    assert sorted(listed) == sorted(words[0] for words in FLAGS if len(words) == 1)


@pytest.fixture(scope="module")
def keywords():
    """The arguments of every public function and method."""
    things = [getattr(probe, name) for name in probe.__all__]
    things += [own for thing in things for _, own in inspect.getmembers(thing, inspect.isfunction)]
    functions = filter(inspect.isfunction, things)
    return {name for function in functions for name in inspect.signature(function).parameters}


@each_page
def test_the_functions_and_arguments_that_a_page_names_exist(page, keywords):
    for span in manual.spans(page):
        named = set(re.findall(r"(?:^|\(|, )([a-z_]+)=", span))
        if call := re.match(r"probe\.(\w+)", span):
            if call[1] in probe.__all__:
                assert not named or named <= {
                    *inspect.signature(getattr(probe, call[1])).parameters
                }
            else:
                assert call[1] == "__all__" or (ROOT / "probe" / call[1]).is_dir(), span
        assert named <= keywords, span


def test_the_table_of_the_api_names_all_of_it():
    rows = manual.table("docs/api.md", "For")
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", " ".join(row))}
    assert listed == set(probe.__all__) - {"PairprobeError", "PairprobeWarning"}


def links(page):
    return re.findall(r'(?:\]\(|src=")(?!http)([^)"]+)', manual.text(page))


@each_page
def test_the_links_of_a_page_lead_somewhere(page):
    for target in links(page):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", manual.text(path), re.M)
            anchors = [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]
            assert anchor in anchors, target


def test_the_readme_links_to_every_page():
    linked = {ROOT / target.partition("#")[0] for target in links("README.md")}
    assert set(PAGES[1:]) <= linked


def test_the_pages_that_the_source_cites_exist():
    packages = ("paradigms", "activations", "probe", "experiments")
    sources = "".join(manual.text(own) for name in packages for own in ROOT.glob(f"{name}/**/*.py"))
    cited = {ROOT / name for name in re.findall(r"docs/[\w/-]+\.md", sources)}
    assert cited and cited <= set(PAGES)
