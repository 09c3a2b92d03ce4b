"""The report's words, and its page in a real browser."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import image
from playwright.sync_api import expect

import probe
from probe.analyses.patching.maps import maps
from probe.core.phrases import for_readers
from probe.reporting.glance import glances
from probe.reporting.methods import methods
from probe.storage.run import read_run

pytestmark = pytest.mark.usefixtures("rendered_reports")

HOSTILE = "<b>$把_$"


@pytest.fixture(scope="module")
def study(tiny_model, tmp_path_factory):
    rows = [
        {"paradigm": HOSTILE, "good": f"<script>{i}他 x", "bad": f"<script>{i}她 x"}
        for i in range(9)
    ]
    suite = probe.load_suite(
        [probe.load_suite(rows), probe.load_suite("zh", phenomena="anaphor", sample=10)]
    )
    out = tmp_path_factory.mktemp("report")
    return probe.study(tiny_model("gpt2"), suite, out=out, patch_sample=4, progress=False)


@pytest.fixture
def page(browser, study):
    context, faults, requests = browser.new_context(offline=True), [], []
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(study.report.as_uri())
    yield page
    context.close()
    assert not faults and [url for url in requests if url[:5] != "data:"] == [study.report.as_uri()]


def test_it_leads_from_a_phenomenon_to_single_pairs(page, study):
    expect(page.locator("h2").first).to_have_text("Findings")
    answer = page.locator(".answer", has_text="zh / anaphor")
    expect(answer).to_contain_text(study.answers["known"].iloc[-1])
    answer.get_by_role("link", name="anaphor_number", exact=True).click()
    section = page.locator("section:target")
    expect(section.locator("h3")).to_contain_text("zh / anaphor_number")
    section.locator("summary").first.click()
    row = section.locator(".examples tbody tr").first
    scores = study.scores.frame.query("paradigm == 'anaphor_number'")
    worst = scores.loc[(scores["score_good"] - scores["score_bad"]).idxmin()]
    pieces = row.locator(".sentence").first.locator("span").all()
    shown = sum(float(piece.get_attribute("data-surprisal").lstrip("~")) for piece in pieces)
    assert shown == pytest.approx(-worst["lp_good"], abs=0.05 * len(pieces))
    copied = "(cell) => (getSelection().selectAllChildren(cell), getSelection().toString())"
    assert row.locator(".sentence").first.evaluate(copied) == worst["sentence_good"]
    found = (
        "(text) => find(text, 1, 0, 1) && getSelection().anchorNode.parentNode.closest('.sentence')"
    )
    assert any(
        page.evaluate(f"(t) => Boolean(({found})(t))", worst["sentence_good"]) for _ in range(6)
    )
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_tables_sort_and_filter(page, study):
    table = page.locator("#findings")

    def column(number):
        return table.locator(f"tbody tr:visible td:nth-child({number})").all_inner_texts()

    for sign in (1, -1):
        table.get_by_role("button", name="Accuracy").click()
        expected = sorted(study.frame["accuracy"].round(2), key=lambda value: sign * value)
        assert [float(text.split()[0]) for text in column(4)] == expected
    page.get_by_role("searchbox").first.fill("NUMBER anaphor")
    assert sorted(column(2)) == ["zh/anaphor_number", "zh/anaphor_number_attractor"]
    expect(page.locator("output").first).to_have_text("2 of 10 rows")
    hint = "(button) => getComputedStyle(button, '::after').content"
    assert "↕" in table.get_by_role("button", name="Paradigm").evaluate(hint)


def test_a_cell_shows_its_value_and_interval(page, study):
    cells = study.effects.frame.query("paradigm == 'anaphor_gender' and region == 'subject'")
    names = ["effect", "low", "high"]
    if (cells["status"] != "share").any():
        names = ["restored", "restored_low", "restored_high"]
    row = page.locator("section", has=page.locator("h3", has_text="anaphor_gender")).locator(
        ".map tr", has=page.get_by_text("subject", exact=True)
    )
    shown = [re.split(r"[\n,]", text) for text in row.locator("td").all_inner_texts()]
    np.testing.assert_allclose(np.array(shown, float), cells[names], atol=0.0051)
    value, low, high = shown[1]
    assert f"{value} (95% interval {low} to{high})" in row.locator("td").nth(1).get_attribute(
        "title"
    )


def test_users_text_is_shown_as_text(page):
    assert page.locator("script").count() == 1 and page.locator("b").count() == 0
    section = page.locator("#paradigm-1")
    expect(section.locator("h3")).to_contain_text(HOSTILE)
    assert section.locator("mark").all_text_contents()[:2] == ["他", "她"]
    for place in (section.locator(".sentence"), page.locator("#glance td div")):
        assert re.fullmatch(r"<script>\d他 x", place.first.text_content())
    expect(section.locator(".regions")).to_contain_text("<script>")
    expect(page.locator("#glance")).to_contain_text(HOSTILE)


def test_the_first_screen_answers_in_plain_words(page, study):
    row, [overall] = (
        page.locator("#glance tbody tr").last,
        study.scores.accuracy("phenomenon")[1:].itertuples(),
    )
    known, where, sure = (own.inner_text() for own in row.locator("td").all()[1:])
    assert f"in {overall.accuracy:.0%} of pairs. Guessing gives 50%" in known
    assert f"{overall.low:.0%} to {overall.high:.0%} (95% interval, from 90 pairs)" in sure
    assert "Too few pairs were traced" in where and "4 were used to find the words" in sure
    assert f"range from {study.frame['accuracy'][1:].min():.0%} in anaphor_" in known
    assert row.bounding_box()["y"] + row.bounding_box()["height"] < page.viewport_size["height"]
    assert not re.search("onset|probe|patch|resid|decodable|region", page.inner_text("#glance"))


def test_terms_are_defined_where_they_are_used(page):
    expect(page.locator("#verdicts dfn")).to_contain_text(["Probe:", "Placebo:", "Decodable:"])
    assert "Probe:" not in page.locator("#accuracy dfn").all_inner_texts()
    assert "Guessing" in page.inner_text("#findings thead") + page.inner_text("#accuracy thead")


@pytest.mark.parametrize(
    ("message", "read"),
    [
        ("Rounding can change verdicts: confirm in float32.", "Rounding can change verdicts."),
        (
            "It is low on a. Check with `pairprobe pairs` that b. --layout c turns them.",
            "It is low on a.",
        ),
        ("It is 0.5, but d: cache the twin. It is e.", "It is 0.5, but d. It is e."),
        (
            "It is a, since b; to add one, rerun `pairprobe score --cache` there.",
            "It is a, since b.",
        ),
        ("It is a. For new ones, rerun `pairprobe score --cache`. It is b.", "It is a. It is b."),
        ("These are not the intact model's scores: it ran without head 3.4.", None),
    ],
)
def test_a_reader_is_given_no_orders(message, read):
    assert for_readers(message) == (read or message)


def test_orders_stand_apart_at_the_foot(tiny_model, small_suite, tmp_path, browser):
    probe.score(tiny_model("llama", dtype="bfloat16"), small_suite, out=tmp_path)
    page = browser.new_page()
    page.goto(probe.open_run(tmp_path).write_report(progress=False).as_uri())
    assert "outcomes in doubt." in page.inner_text("body") and "confirm in" not in page.inner_text(
        "body"
    )
    assert "confirm in float32" in page.text_content("#advice")
    page.close()


def test_each_map_has_a_pair_with_its_regions(page, study):
    section = page.locator("section", has=page.locator("h3", has_text="/ anaphor_gender"))
    names, good, bad = (
        row.locator("th, td").all_inner_texts()[1:] for row in section.locator(".regions tr").all()
    )
    assert [*names, "all"] == section.locator(".map tr > th:first-child").all_inner_texts()[1:]
    sentences = study.scores.frame.query("paradigm == 'anaphor_gender'")["sentence_good"]
    assert all(sentences.str.startswith("".join(own)).any() for own in (good, bad))
    assert [name for name, a, b in zip(names, good, bad, strict=True) if a != b] == ["subject"]


def test_every_wrong_pair_can_be_seen(page, study):
    shown = page.locator(".missed tbody td:nth-child(2)").all_text_contents()
    assert sorted(shown) == sorted(
        study.scores.frame.query("outcome != 'correct'")["sentence_good"]
    )


def saved(page, thing, label):
    with page.expect_download() as download:
        thing.locator("xpath=../preceding-sibling::*[1]").get_by_role("button", name=label).click()
    return download.value.path()


def test_every_figure_and_table_can_be_saved(page, study):
    for kind, things in {"CSV": "table", "SVG": "img, .map", "PNG": "img, .map"}.items():
        assert (
            page.locator(f"button:text-is('Save as {kind}')").count()
            == page.locator(things).count()
        )
    table = pd.read_csv(saved(page, page.locator("#findings"), "CSV"))
    assert table["Phenomenon"][0] == HOSTILE and list(table["Pairs scored"]) == list(
        study.frame["pairs"]
    )
    first = page.locator(".map").first
    cells, expected = pd.read_csv(saved(page, first, "CSV")), maps(study.effects.frame)[0].cells
    both = cells.merge(expected, on=["row", "layer"], suffixes=("", "_stored"))
    assert len(both) == len(expected)
    np.testing.assert_allclose(both[["effect", "low"]], both[["value", "low_stored"]], atol=0.0051)
    for thing in (first, page.locator("img").first):
        assert ElementTree.parse(saved(page, thing, "SVG")).getroot().tag.endswith("svg")
        assert image.imread(saved(page, thing, "PNG"), "png").std() > 0.05


def test_a_saved_cell_is_never_a_formula(page):
    page.locator("#findings td").first.evaluate("(cell) => (cell.textContent = '=1+1')")
    assert pd.read_csv(saved(page, page.locator("#findings"), "CSV"))["Phenomenon"][0] == "'=1+1"


_BEYOND = """() => [...document.querySelectorAll("td, th, img, p")].filter((own) =>
    own.checkVisibility() && (own.getBoundingClientRect().right > innerWidth + 1
    || own.scrollWidth > own.clientWidth + 1)).map((own) => own.outerHTML.slice(0, 80))"""


def test_it_fits_a_phone_and_a_printed_page(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach((own) => (own.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.evaluate(  # As many layers as a large model has.
        """document.querySelectorAll(".map").forEach((map) => {
            map.style.setProperty("--columns", 33);
            for (const row of map.rows)
                while (row.cells.length < 34) row.append(row.cells[2].cloneNode(true));
        })"""
    )
    page.set_viewport_size({"width": 700, "height": 1000})
    assert page.evaluate(_BEYOND)
    page.emulate_media(media="print")
    assert page.evaluate(_BEYOND) == []


def test_dark_mode_is_dark_on_screen_alone(page):
    colours = "['color', 'backgroundColor'].map((name) => getComputedStyle(document.body)[name])"
    light = page.evaluate(colours)
    page.emulate_media(color_scheme="dark")
    ink, paper = (int(re.search(r"\d+", own)[0]) for own in page.evaluate(colours))
    assert ink > 200 > 50 > paper
    page.emulate_media(media="print")
    assert page.evaluate(colours) == light


def test_the_methods_state_the_data_its_sizes_and_its_splits(page):
    text = page.inner_text("#methods-text")
    assert "9 paradigms on 1 phenomenon from zh." in text and "5-fold cross-validation" in text
    assert "The model scored 99 pairs, 9 to 10 from each of 10 paradigms (seed 0)." in text
    assert "Patching used 40 pairs, 4 from each of 10 paradigms" in text


def test_the_methods_cite_what_was_used_and_no_more(page):
    references = " ".join(page.locator("#references li").all_inner_texts())
    assert "Liu et al." in references and "Vig et al." in references
    assert "Salazar" not in references and "LEACE" not in references


def test_the_methods_say_what_was_patched(tiny_model, small_suite, tmp_path):
    model, own = tiny_model("gpt2"), small_suite.frame.assign(suite="zh", paradigm="mine")[:4]
    options = {"layers": 1, "design": "pair", "out": tmp_path}
    probe.patch(model, own, intervention="mean", **options)
    probe.patch(model, own, direction="noising", metric=lambda p: p.log_probs[:, 0], **options)
    text = methods(read_run(tmp_path)).text
    assert "replaced by their mean over the paradigm; the metric was the log-prob" in text
    assert "replaced by those of the bad one; the metric was the user's own, <lambda>" in text
    assert "put into" not in text and "model-labelled" not in text


@pytest.mark.parametrize(
    ("right", "rest", "start", "end"),
    [
        ([100, 100], {}, "Yes.", "2 of 2 paradigms."),
        ([100] * 5 + [50], {}, "Mostly.", "5 of 6 paradigms; undecided on p5."),
        ([100, 25], {}, "At least in part.", "1 of 2 paradigms; clearly below it on p1."),
        ([55], {}, "Not shown.", "on 100 pairs is 55% (95% interval 45% to 65%)."),
        ([20], {}, "No.", "(95% interval 13% to 29%)."),
        ([20], {"other": "tie"}, "Not shown.", "with 80 tied."),
        ([10], {"tokens_bad": 7}, "Wrong, perhaps by length", "fewer tokens would give 0%."),
        ([100], {"tokens_bad": 9}, "Perhaps by length", "fewer tokens would give 100%."),
    ],
)
def test_whether_the_model_knows(study, right, rest, start, end):
    other = rest.get("other", "wrong")
    rows = [
        {"paradigm": f"p{n}", "pair_id": str(i), "outcome": "correct" if i < count else other}
        for n, count in enumerate(right)
        for i in range(100)
    ]
    frame = pd.DataFrame(rows).assign(suite="s", phenomenon="f", region="all", tokens_good=8)
    frame = frame.assign(tokens_bad=rest.get("tokens_bad", 8))
    frame = frame.join(study.scores.frame[:1].drop(columns=frame.columns), how="cross")
    frame = frame.assign(units=[f'["{n}",{{}}]' for n in frame.index])
    scores, named = replace(study.scores, frame=frame), frame[["suite", "paradigm", "phenomenon"]]
    found = replace(study, scores=scores, _phenomena=named.drop_duplicates()).answers
    [known] = found["known"]
    assert known.startswith(start) and known.endswith(end) and found["restored"].isna().all()


def test_a_sweep_of_some_layers_says_so(study):
    some = probe.sweep(study.path, layers=2, split="pair")
    alone, several = replace(study, probes=some).answers["decodable"]
    assert "swept only at 2)" in several and "of 9 paradigms" in several
    assert alone.startswith(f"In {HOSTILE} (logistic, resid, mean, swept only at 2), the verd")


def test_where_it_is_decodable_and_restored(study):
    assert "No finding for" in study.answers["restored"].iloc[-1]
    cells = study.effects.frame.query("paradigm in ('anaphor_gender', 'anaphor_number')")
    turn = cells["paradigm"].map({"anaphor_gender": 1, "anaphor_number": 2})
    leads = cells["region"] == np.where(cells["layer"] < turn, "subject", "verb")
    sound = {"pairs": 20, "free_pairs": 20, "preview": False, "status": "share", "free_low": 0.1}
    cells = cells.assign(free_effect=0.2 + 0.6 * leads, split_target_pairs=0, **sound)
    cells = cells.assign(fixed=cells["layer"].isin([0, 3]) | (cells["region"] == "all"))
    verdicts = study.probes.verdicts.assign(verdict="not found", onset_layer=pd.NA)
    verdicts.loc[verdicts["scope_name"] == "anaphor_gender", ["verdict", "onset_layer"]] = (
        "encoded",
        2,
    )
    planted = replace(
        study,
        effects=replace(study.effects, frame=cells),
        probes=replace(study.probes, verdicts=verdicts),
    ).answers.iloc[-1]
    assert planted["restored"].startswith(
        "In anaphor_gender, “verb” carries it at layers 1 to 2. In anaphor_number, “subject” "
        "carries it at layer 1, and “verb” at layer 2. A region “carries” the contrast where"
    )
    sound = replace(study, effects=replace(study.effects, frame=cells))
    assert re.fullmatch(
        r"In anaphor_gender, it holds the deciding information at \w+ \(verb\) at layers 1 to 2"
        r"\. For anaphor_number, see below.",
        glances(sound._run)[-1].where[-1],
    )
    flat = replace(
        study.effects, frame=cells.assign(status="nats only", gap_high=1, punctuation_pairs=20)
    )
    assert (
        "prefers (measured on punctuation)"
        in replace(study, effects=flat).answers["restored"].iloc[-1]
    )
    assert planted["decodable"] == (
        "It is encoded, as the model represents other violations, in anaphor_gender, from layer 2. "
        "In 8 of 9 paradigms, the verdict is “not found”. Across its paradigms, no layer clearly "
        "beats the baselines."
    )


def test_a_sweep_for_a_feature_alone_is_reported(tiny_model, small_suite, tmp_path, command):
    probe.score(tiny_model("gpt2"), small_suite, cache=tmp_path / "activations")
    assert command("sweep", tmp_path, "--target", "subject.gender", "--split", "pair")[0] == 0
    page = probe.open_run(tmp_path).write_report(progress=False).read_text(encoding="utf-8")
    assert "zh / anaphor_gender" in page and "curves of the probe" in page
