"""The editor in a real browser."""

import re

import pytest
from playwright.sync_api import expect

import probe
from paradigms.generating import SUITES
from tests.files import contents

TEMPLATE = """format = 1
separator = " "
good = "subject verb"
bad = "verb subject"
[slots]
subject.where.class = "person"
verb = ["<b>sang</b>", "<i>left</i>"]
"""
expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser, editor):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(editor.url)
    expect(page.locator("#summary")).to_contain_text("300 crossed pairs. Surface baseline 50%")
    yield page
    page.close()
    assert not faults


def click(page, name):
    page.get_by_role("button", name=name).first.click()


def test_writing_a_template_shows_the_pairs_that_it_then_generates(page, tmp_path):
    click(page, "agreement_simple")
    expect(page.locator("#pairs .target small").first).to_have_text("verb (target)")
    click(page, "New template")
    expect(page.locator("#pairs")).to_contain_text("自己")
    page.fill("#name", "order")
    page.fill("#text", TEMPLATE.replace('"person"', '"persn"'))
    expect(page.get_by_role("alert")).to_contain_text("slot subject: no word has class = persn")
    page.fill("#text", TEMPLATE)
    expect(page.locator("#summary")).to_contain_text("64 pairs. Surface baseline")
    expect(page.locator("#warnings")).to_contain_text("not the 300 asked for")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.keyboard.press("Control+s")
    expect(page.get_by_role("status")).to_have_text("Saved order.toml.")
    pair = probe.generate(tmp_path / "mine" / "order.toml", pairs=1)[0]
    first = page.locator("#pairs li").first
    expect(first.locator(".piece span")).to_have_text(" ".join(pair.sentences).split())
    expect(first.locator("small")).to_have_text(["subject", "verb", "verb", "subject"])
    assert page.locator("#pairs b, #pairs i").count() == 0


def test_the_lexicon_is_browsed_and_its_unsaved_words_are_drawn(page, tmp_path):
    page.fill("#filter", "class=reflexive number=sing")
    expect(page.locator("#lexicon div")).to_contain_text(["himself", "herself"])
    expect(page.locator("#lexicon div")).to_have_count(2)
    click(page, "lexicon")
    expect(page.locator("#summary")).to_contain_text("Open a template")
    page.fill("#text", page.input_value("#text").replace('"often"', '"oft"'))
    click(page, "agreement_simple")
    expect(page.locator("#pairs .piece span").get_by_text("oft", exact=True).first).to_be_visible()
    expect(page.locator("#files .unsaved")).to_have_text("lexicon")
    assert '"often"' in (tmp_path / "mine" / "lexicon.toml").read_text()


def status(page):
    return expect(page.get_by_role("status"))


def opened(page, name):
    page.locator("#files").get_by_role("button", name=re.compile(f"^{name}( ●)?$")).click()
    expect(page.locator("#name")).to_have_value(f"{name}.toml")
    return page.input_value("#text")


def answer(page, choice):
    page.get_by_role("dialog").get_by_role("button", name=choice).click()


def save(page):
    page.click("#save")


def test_a_file_is_renamed_duplicated_downloaded_and_deleted(page, tmp_path):
    folder, text = tmp_path / "mine", opened(page, "npi_ever")
    page.fill("#name", "否定 <b>")
    click(page, "Rename")
    status(page).to_contain_text("cannot name a template")
    page.fill("#name", "否定")
    page.press("#name", "Enter")
    status(page).to_have_text("Renamed npi_ever.toml to 否定.toml.")
    page.fill("#name", "ever")
    page.fill("#text", text := f"{text}# more\n")
    save(page)
    status(page).to_have_text("Saved ever.toml, which was 否定.toml.")
    assert [path.name for path in folder.glob("*ever*")] == ["ever.toml"]
    assert not (folder / "否定.toml").exists()
    with page.expect_download() as download:
        click(page, "Download")
    assert download.value.suggested_filename == "ever.toml"
    assert download.value.path().read_text() == text
    click(page, "Duplicate")
    expect(page.locator("#name")).to_have_value("ever_copy_1.toml")
    save(page)
    status(page).to_have_text("Saved ever_copy_1.toml.")
    opened(page, "ever")
    click(page, "Delete")
    answer(page, "Delete it")
    status(page).to_contain_text("A copy is kept as .deleted/ever.toml")
    assert (folder / ".deleted/ever.toml").read_text() == text
    names = probe.generate(folder, pairs=2).paradigms
    assert "ever_copy_1" in names and "ever" not in names


def test_drafts_survive_a_reload_and_undo_stays_within_its_file(page):
    first = opened(page, "npi_ever")
    page.press("#text", "Control+End")
    page.keyboard.type("# one")
    second = opened(page, "npi_scope")
    page.press("#text", "Control+z")
    expect(page.locator("#text")).to_have_value(second)
    page.fill("#text", "# two")
    assert opened(page, "npi_ever") == f"{first}# one"
    page.press("#text", "Control+z")
    assert page.input_value("#text") in [f"{first}# one"[:-n] for n in range(1, 6)]
    page.press("#text", "Control+Shift+z")
    page.reload()
    expect(page.locator("#text")).to_have_value(f"{first}# one")
    expect(page.locator("#files .unsaved")).to_have_text(["npi_ever", "npi_scope"])
    assert opened(page, "npi_scope") == "# two"


@pytest.mark.parametrize("choice", ["Take the version", "Replace it", "Keep both", "Cancel"])
def test_a_change_on_disk_gets_a_choice_and_loses_neither_text(page, tmp_path, choice):
    path, text = tmp_path / "mine/npi_ever.toml", opened(page, "npi_ever")
    page.fill("#text", ours := f"{text}# ours")
    path.write_text(theirs := f"{text}# theirs")
    save(page)
    expect(page.get_by_role("dialog")).to_contain_text("npi_ever.toml has changed on disk")
    answer(page, choice)
    if choice == "Replace it":
        status(page).to_have_text("Saved npi_ever.toml.")
        assert (path.parent / ".deleted/npi_ever.toml").read_text() == theirs
    elif choice == "Take the version":
        expect(page.locator("#text")).to_have_value(theirs)
        page.press("#text", "Control+z")
    elif choice == "Keep both":
        expect(page.locator("#name")).to_have_value("npi_ever_copy_1.toml")
    expect(page.locator("#text")).to_have_value(ours)
    assert path.read_text() == (ours if choice == "Replace it" else theirs)


def test_a_file_that_was_deleted_on_disk_comes_back_only_on_request(page, tmp_path):
    path, text = tmp_path / "mine/npi_ever.toml", opened(page, "npi_ever")
    path.unlink()
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_role("dialog")).to_contain_text("has been deleted on disk")
    assert not path.exists()
    answer(page, "Save it again")
    status(page).to_have_text("Saved npi_ever.toml.")
    assert path.read_text() == text


def test_no_save_leaves_a_folder_that_generate_refuses(page, tmp_path):
    lexicon, before = opened(page, "lexicon"), contents(tmp_path)
    page.fill("#text", lexicon.replace('class = "adverb"', 'class = "usual"'))
    save(page)
    status(page).to_contain_text("Not saved. That would break another file. a")
    click(page, "Delete")
    answer(page, "Delete it")
    status(page).to_contain_text("That would break another file")
    click(page, "Reload from disk")
    answer(page, "Discard them")
    expect(page.locator("#text")).to_have_value(lexicon)
    click(page, "New template")
    status(page).to_have_text("Not saved yet.")
    for name, text, reason in [
        ("a", " ", "a.toml is empty"),
        ("NPI_ever", TEMPLATE, "cannot be told from npi_ever.toml"),
        ("npi_ever", TEMPLATE, "exists already"),
        ("words", lexicon, "second lexicon"),
        ("b", TEMPLATE.replace("person", "persn"), "no word has class = persn"),
    ]:
        page.fill("#name", name)
        page.fill("#text", text)
        save(page)
        status(page).to_contain_text(reason)
    assert contents(tmp_path) == before


def test_a_template_and_the_words_that_it_needs_are_saved_together(page, tmp_path):
    lexicon = opened(page, "lexicon")
    page.fill("#text", f'{lexicon}\n[[group]]\nclass = "Person"\nwords = ["elves"]\n')
    expect(page.locator("#lexicon-warnings")).to_contain_text("Is one of them misspelt?")
    opened(page, "npi_ever")
    page.fill("#text", TEMPLATE.replace("person", "Person"))
    expect(page.locator("#pairs")).to_contain_text("elves")
    expect(page.locator("#unsaved-lexicon")).to_be_visible()
    save(page)
    status(page).to_contain_text("use Save all")
    click(page, "Save all")
    status(page).to_contain_text("Saved ")
    expect(page.locator("#unsaved-lexicon")).to_be_hidden()
    with pytest.warns(match="misspelt"):
        assert "elves" in probe.generate(tmp_path / "mine/npi_ever.toml", pairs=1)[0].sentence_good


def test_an_error_leads_to_its_line(page):
    page.fill("#text", TEMPLATE.replace("person", "persn"))
    expect(page.locator("#numbers .faulty")).to_have_text("6")
    expect(page.locator("#numbers div")).to_have_count(8)
    page.get_by_role("alert").get_by_role("button", name="Line 6").click()
    selected = (
        "t.value.slice(t.selectionStart, t.selectionEnd) === 'subject.where.class = \"persn\"'"
    )
    page.wait_for_selector("#text:focus")
    assert page.eval_on_selector("#text", f"t => {selected}")
    page.fill("#text", TEMPLATE.replace('verb = ["<b>sang</b>", ', "verb＝【“sang”，"))
    expect(page.locator("#pairs")).to_contain_text("sang")
    expect(page.locator("#numbers .faulty")).to_have_count(0)


def test_all_pairs_are_searched(page, tmp_path):
    pairs = probe.generate(tmp_path / "mine" / page.input_value("#name"))
    words = pairs[-1].sentence_good.split()[1:3]
    count = sum(all(word in "\n".join(pair.sentences).lower() for word in words) for pair in pairs)
    page.fill("#search", " ".join(words))
    expect(page.locator("#listed")).to_contain_text(f"{count} of 300 pairs match")
    expect(page.locator("#pairs li")).to_have_count(min(20, count))
    page.fill("#search", "")
    click(page, "Show all")
    expect(page.locator("#pairs li")).to_have_count(300)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("male", "a"),
        ("gender=male gender=female", "a b"),
        ("gender＝male，female class=verb", "b"),
        ("class=verb", "b"),
        ("class=ver", "b cc"),
        ("length=2 verb_form", "cc"),
        ("a cc", "a cc"),
        ("constructor=x", ""),
    ],
)
def test_filters_of_the_lexicon_combine(page, typed, words):
    groups = [("a", "noun", "male"), ("b", "verb", "female"), ("cc", "verb_form", "none")]
    lines = ('[[group]]\nwords = ["{}"]\nclass = "{}"\ngender = "{}"'.format(*g) for g in groups)
    opened(page, "lexicon")
    page.fill("#text", "\n".join(["format = 1", *lines]))
    expect(page.locator("#summary")).to_contain_text("3 words")
    page.fill("#filter", typed)
    rows = page.eval_on_selector_all("#lexicon div", "rows => rows.map(r => r.lastChild.data)")
    assert rows == words.split()


def test_a_link_opens_its_template_without_a_reload(page, editor):
    page.evaluate("window.unreloaded = true")
    page.goto(f"{editor.url}/npi_scope")
    expect(page.locator("#name")).to_have_value("npi_scope.toml")
    opened(page, "npi_ever")
    assert page.url == f"{editor.url}/npi_ever.toml"
    page.go_back()
    expect(page.locator("#name")).to_have_value("npi_scope.toml")
    assert page.evaluate("window.unreloaded")


def test_a_file_in_another_encoding_leaves_the_page_working(page, tmp_path):
    text = (SUITES.parent / "editor/page/starter.toml").read_text(encoding="utf-8")
    (tmp_path / "mine/a_gbk.toml").write_bytes(text.encode("gbk"))
    (tmp_path / "mine/a_bytes.toml").write_bytes(
        b"format = 1\n# a long and plain line with \x00 in it"
    )
    page.goto(page.url.rpartition("/")[0])
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("a_bytes.toml, line 2")
    expect(page.locator("#save")).to_be_disabled()
    assert opened(page, "a_gbk") == text
    expect(page.locator("#pairs")).to_contain_text("自己")
    opened(page, "a_bytes")
    click(page, "Delete")
    answer(page, "Delete it")
    status(page).to_contain_text("Deleted a_bytes.toml")


def test_a_page_of_another_origin_cannot_save_even_with_the_token(page, editor, tmp_path):
    other = page.context.browser.new_page(bypass_csp=True)
    other.goto(f"http://localhost:{editor.server_port}/editor.css")
    script = """([url, token]) => fetch(url, {method: "POST", headers: {"X-Token": token},
        body: JSON.stringify({name: "planted.toml", text: "x"})}).then(r => r.status, () => 0)"""
    assert (
        other.evaluate(script, [f"http://127.0.0.1:{editor.server_port}/save", editor.token]) == 0
    )
    assert not (tmp_path / "mine" / "planted.toml").exists()
    assert other.evaluate(script, ["/save", editor.token]) == 200
    other.close()
