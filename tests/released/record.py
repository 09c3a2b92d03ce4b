"""Record a release: python -m tests.released.record tests/released/v3

Never change the folder of a release that has been made.
"""

import contextlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

import probe
from probe.cli.app import run
from tests import tiny
from tests.released.contents import contents
from tests.released.interface import describe

_TEMPLATES = Path(__file__).parents[2] / "docs/templates.md"
_NOT_KEPT = shutil.ignore_patterns("model*", "runs", "corpus.txt", ".lock", "*.html", "*.sqlite")
_PARADIGMS = ["anaphor_gender", "anaphor_number"]


def record(folder):
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        _write_everything()
        manifest = Path("curves/curves.json")  # It names its checkpoints by their whole path.
        manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))
        shutil.copytree(work, folder, ignore=_NOT_KEPT)
    for name, entries in {"contents": contents(folder), "interface": describe()}.items():
        lines = (json.dumps({k: v}, ensure_ascii=False)[1:-1] for k, v in entries.items())
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _write_everything():
    suite = probe.load_suite("zh", paradigms=_PARADIGMS, sample=12)
    Path("corpus.txt").write_text("\n".join(p.sentence_good for p in suite), encoding="utf-8")
    tokenizer = tiny.character_tokenizer()
    for seed, name in enumerate(("step-0", "step-1")):
        for part in (tokenizer, tiny.build("gpt2", tokenizer, seed=seed, n_embd=8, n_layer=2)):
            part.save_pretrained(f"models/{name}")
    model = probe.load_model("models/step-1")
    probe.score(model, suite, out="run", cache=True, pooling=["mean", "last"])
    for command in ("sweep run --probe sparse --sparsity 2 --information", "transfer run"):
        assert run(command.split()) == 0
    probe.patch(model, suite.sample(2), out="run")
    probe.faithfulness(model, suite.sample(8), method="exact", out="run")
    probe.interchange(model, suite, layers=1, steps=2, out="run")
    probe.erase(model, suite, layers=1, out="run")
    probe.fit_direction("run", layer=1, out="run").save("direction.json")
    _write_mechanisms(model, suite)
    _write_items(model, suite)
    probe.count_unigrams("corpus.txt", tokenizer=model).save("unigrams.json")
    hooks = {"probes": True, "patching": True, "patch_sample": 2}
    probe.curves("models", suite, out="curves", tokens_per_step=100, **hooks)
    Path("study.toml").write_text(
        'out = "grid"\nanalyses = ["probe", "patch"]\n\n[[models]]\nname = "models/step-1"\n\n'
        f'[[data]]\nsource = "zh"\nparadigms = {_PARADIGMS}\nsample = 12\n\n[patch]\nsample = 2\n'
    )
    probe.grid("study.toml")
    Path("templates").mkdir()
    texts = re.findall(r"```toml\n(.*?)```", _TEMPLATES.read_text(encoding="utf-8"), re.S)
    for name, text in zip(("negation", "lexicon", "gender"), texts, strict=True):
        Path(f"templates/{name}.toml").write_text(text, encoding="utf-8")


def _write_mechanisms(model, suite):
    few = suite.sample(8)
    probe.lens(model, few, out="run")
    probe.attention(model, few, out="run")
    probe.knockout(model, few, heads="1.0", targets=_PARADIGMS[0], draws=2, out="run")
    found = probe.circuit(model, few, edges=4, steps=1, exact=2, out="run")
    found.circuit(_PARADIGMS[0]).save("circuit.json")
    probe.patch_path(model, few, edges="head 1.0 -> logits", out="run")


def _write_items(model, suite):
    rows = [
        {"item": item, "condition": condition, "sentence": f"{text[:2]}|{text[2:]}"}
        | {"length": len(text)}
        for item, pair in enumerate(suite)
        for condition, text in zip(("good", "bad"), pair.sentences, strict=True)
    ]
    probe.score(model, probe.load_suite(pd.DataFrame(rows)), out="items", cache=True)
    probe.sweep("items", target="length", out="items")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
