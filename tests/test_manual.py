"""The README and the manual: their code runs on a tiny model, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import probe
from paradigms.editor.server import Editor

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("README.md", "runs/first/report.html"),
        ("docs/scoring.md", "alpha.tex"),
        ("docs/probing.md", "gender.json"),
        ("docs/patching.md", "runs/patched/faithfulness.parquet"),
        ("docs/interventions.md", "runs/directions/erasure.parquet"),
        ("docs/training.md", "curves/curve_effects.parquet"),
    ],
)
def test_the_documented_python(model_folder, tmp_path, monkeypatch, page, written):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "run", tmp_path)  # In a clone, no output can have that name.
    (tmp_path / "corpus.txt").write_text("哥哥总是责怪他自己。\n" * 20, encoding="utf-8")
    [code] = blocks(page, "python")
    exec(code.replace("google-bert/bert-base-chinese", model_folder("bert").as_posix()), {})
    assert (tmp_path / written).is_file()


@pytest.mark.filterwarnings("ignore:.*attribution")  # Its check may fail on random weights.
def test_the_readmes_steps_for_ones_own_pairs(model_folder, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Editor, "serve_until_interrupted", lambda _: None)
    shutil.copytree(model_folder("bert"), "google-bert/bert-base-chinese")
    script = blocks("README.md", "sh")[-1]
    name, pairs, rest = re.fullmatch(r"cat > (\S+) <<END\n(.*?)END\n(.*)", script, re.S).groups()
    Path(name).write_text(pairs, encoding="utf-8")
    for line in filter(None, rest.splitlines()):
        status, _, error = command(*shlex.split(line, comments=True)[1:])
        assert status == 0, (line, error)
    assert Path("results.xlsx").is_file() and Path("pairs/ba_negation.jsonl").is_file()


def test_the_documented_grid(model_folder, tmp_path):
    [text] = blocks("docs/scale.md", "toml")
    for name in ("google-bert/bert-base-chinese", "EleutherAI/pythia-70m"):
        shutil.copytree(model_folder("gpt2"), tmp_path / name)
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    assert len(probe.grid(tmp_path / "study.toml", dry_run=True).frame) == 6


def test_the_documented_templates(tmp_path):
    names = ["negation", "lexicon", "gender"]
    for name, text in zip(names, blocks("docs/templates.md", "toml"), strict=True):
        (tmp_path / f"{name}.toml").write_text(text, encoding="utf-8")
    suite = probe.generate(tmp_path, pairs=20)
    assert probe.surface_baseline(suite)["crossed"].tolist() == [True, False] and len(suite) == 40


def test_the_manual_names_the_whole_api():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert not set(probe.__all__) - set(re.findall(r"`(\w+)`", page))


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_the_manuals_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
