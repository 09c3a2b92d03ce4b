import csv
import re
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import probe
from probe import PairprobeError
from probe.cli.app import run
from probe.reporting import export

TEXTS = ["=1+1", "{=SUM(A1)}", "@他", "-a", "007", "他𠮷。", "https://example.org", "a_x0041_"]
FRAME = pd.DataFrame({"sentence": TEXTS, "lp": -1 / 3, "n": pd.array([1, None] * 4, "Int64")})


@pytest.mark.filterwarnings("ignore:.*invisible")
def test_xlsx_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    sheet = openpyxl.load_workbook(probe.export({"a/b": FRAME}, tmp_path / "t.xlsx"))["a_b"]
    assert [(c.value, c.data_type) for c in sheet["A"][1:8]] == [(text, "s") for text in TEXTS[:7]]
    assert [cell.value for cell in sheet[3]][1:] == [pytest.approx(-1 / 3, abs=1e-15), None]
    assert probe.load_suite(
        probe.export(pd.DataFrame({"good": TEXTS, "bad": "x\x01"}), tmp_path / "p.xlsx")
    )[7].sentences == (TEXTS[7], "x\x01")


def test_csv_has_a_byte_order_mark_and_no_formula(tmp_path):
    data = probe.export(FRAME, tmp_path / "t.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbfsentence,")
    rows = list(csv.reader(data.decode().splitlines()))[1:]
    assert [row[0] for row in rows] == ["'=1+1", TEXTS[1], "'@他", "'-a", *TEXTS[4:]]
    assert [row[1:] for row in rows[:2]] == [[repr(-1 / 3), "1"], [repr(-1 / 3), ""]]


def test_markdown_and_latex_escape_and_round(tmp_path):
    frame = pd.DataFrame({"name": ["[a]_|b\n<i>", "*50% & $x"], "p": [1e-9, 0.5], "link": "lp"})
    frame = frame.assign(accuracy=2 / 3, human=float("nan"))
    assert probe.export(frame, tmp_path / "t.md").read_text().splitlines() == [
        "t; link: lp",
        "",
        "| name | p | accuracy |",
        "| --- | --: | --: |",
        r"| \[a\]\_\|b \<i\> | 1e-09 | 0.667 |",
        r"| \*50% \& \$x | 0.5 | 0.667 |",
    ]
    lines = probe.export(frame, tmp_path / "t.tex").read_text().splitlines()
    assert lines[4:7] == [r"\begin{tabular}{@{}lrr@{}}", r"\toprule", r"Name & p & Accuracy \\"]
    assert lines[8].startswith(r"{[}a]\_\textbar{}b \textless{}i")
    assert lines[9] == r"{*}50\% \& \$x & 0.5 & 0.667 \\"


def wide_and_long():
    numbers = {f"value_{name}": -0.125 for name in "abcdefghijklmnopq"}
    rows = [{"paradigm": f"name_{n}", "accuracy": 0.8, "low": 0.7, "high": 0.9} for n in range(60)]
    return pd.DataFrame(rows).assign(**numbers, reason="A sentence that goes on and on. " * 3)


def test_latex_has_readable_headings_and_loses_no_cell(tmp_path):
    text = probe.export(wide_and_long(), tmp_path / "t.tex").read_text()
    assert r"Paradigm & Accuracy & 95\% CI & Value a" in text and "longtable" not in text
    assert text.count("0.800 & [0.700, 0.900]") == 60
    assert text.count("$-$0.125") == 60 * 17 and text.count(r"\begin{table*}") > 2
    narrow = probe.export(wide_and_long().iloc[:3, :4], tmp_path / "n.tex").read_text()
    assert narrow.count(r"\begin{table}") == 1 and "table*" not in narrow


def test_latex_fits_a_paper_of_two_columns(tmp_path):
    if not shutil.which("pdflatex") or subprocess.call(["kpsewhich", "booktabs.sty"]):
        pytest.skip("LaTeX with booktabs is not installed")
    tables = {"wide": wide_and_long(), "narrow": wide_and_long().iloc[:3, :4]}
    probe.export(
        tables | {"odd": pd.DataFrame({"a_b": ["[a]_|b <i> *50% & $x #~^"]})}, tmp_path / "t.tex"
    )
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(start + r"Text.\input{t}\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and not re.search("Overfull|too large", done.stdout), done.stdout


def test_nothing_is_replaced_or_cut_short(tmp_path, monkeypatch):
    path = probe.export(FRAME, tmp_path / "t.xlsx")
    before = path.read_bytes()
    with pytest.raises(PairprobeError, match="exists"):
        probe.export(FRAME[:1], path)
    monkeypatch.setattr(export, "_SHEET_ROWS", 7)
    with pytest.raises(PairprobeError, match="more than a sheet holds"):
        probe.export(FRAME, path, overwrite=True)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_an_index_that_means_something_is_kept(tmp_path):
    path = probe.export(FRAME.set_index("sentence"), tmp_path / "t.csv")
    assert list(pd.read_csv(path)) == list(FRAME)


def test_a_table_for_a_paper_names_its_model_and_link(model_folder, small_suite, tmp_path, command):
    model = probe.load_model(model_folder("gpt2"))
    scores = probe.score(model, small_suite, out=tmp_path)
    effects = probe.patch(model, small_suite[:2], layers=1, out=tmp_path)
    arguments = "--link", "lp", "--format", "markdown", "--table", "findings", "--table", "effects"
    assert command("export", tmp_path, *arguments)[0] == 0
    probe.export(effects, tmp_path / "export/own.md")
    probe.export(probe.compare(scores, scores.rescore(alpha=1)), tmp_path / "export/both.md")
    captions = {
        path.stem: path.read_text().splitlines()[0].replace("\\", "")
        for path in (tmp_path / "export").iterdir()
    }
    assert all(model.name in caption for caption in captions.values()) and len(captions) == 4
    assert captions["findings"].endswith("judged by lp.")
    assert "first_link: slln_lp, alpha 0.5; second_link: slln_lp, alpha 1" in captions["both"]


def test_from_a_spreadsheet_to_a_paper(model_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.tsv").write_bytes("他把书卖了\t他被书卖了\n她把\t她把了\n".encode("gbk"))
    (tmp_path / "corpus.txt").write_text("他把书卖了\n", encoding="utf-8")
    reading = "--column good=1 --column bad=2 --encoding gbk"
    bert, gpt2 = model_folder("bert"), model_folder("gpt2")
    for command in (
        f"check mine.tsv {reading} --model {bert}",
        f"unigrams corpus.txt --model {bert} --out u.json",
        f"score --data mine.tsv {reading} --model {bert} --pll word-l2r --out a",
        f"score --data mine.tsv {reading} --model {gpt2} --eos --out b",
        "compare a b --out tests.md",
        "export a",
        "export a --format xlsx",
        "export a --format latex --table accuracy --table surprisal_word",
        "export a --link slor --unigrams u.json --out slor.csv",
        "benchmarks",
    ):
        assert run(command.split()) == 0, command
    assert "0 of 1 differ" in capsys.readouterr().out
    assert list(pd.read_csv("slor.csv")["link"]) == ["slor"] * 2
    assert probe.open_run("a").scores.provenance["settings"]["link"] == "slln_lp"
    sheets = pd.read_excel("a/export/results.xlsx", sheet_name=None)
    assert list(sheets["scores"]["sentence_bad"]) == ["他被书卖了", "她把了"] and len(sheets) == 5
    assert len(list((tmp_path / "a" / "export").glob("*.tex"))) == 4
    assert f"{bert.name}, PLL word-l2r" in Path(
        "a/export/accuracy_overall.tex"
    ).read_text().replace("\\_", "_")
    for name in ("a.xls", "a.xslx"):
        assert run(["export", "a", "--out", name]) == 2 and not Path(name).exists()
    assert run(["export", "a", "--table", "score"]) == 1
    assert "did you mean scores" in capsys.readouterr().err
