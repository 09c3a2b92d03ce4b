"""What the editor's server allows, and what it refuses."""

import json
import signal
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import probe
from paradigms.editor.server import Editor
from paradigms.editor.workspace import Workspace
from tests.files import contents


def ask(url, action, headers=None, method="POST", **body):
    address = urlsplit(url)
    connection = HTTPConnection(address.hostname, address.port, timeout=60)
    content = json.dumps(body).encode() if method == "POST" else None
    connection.request(method, action, content, {"X-Token": address.fragment, **(headers or {})})
    response = connection.getresponse()
    answer = json.loads(response.read())
    connection.close()
    return response.status, answer


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "other.invalid", "Origin": "http://other.invalid"},
        {"Host": "127.0.0.1.other.invalid"},
        {"X-Token": ""},
        {"X-Token": "é"},
    ],
)
def test_only_its_own_page_is_answered(editor, tmp_path, headers):
    assert editor.server_address[0] == "127.0.0.1"
    assert ask(editor.url, "/list", headers)[0] == 403
    assert ask(editor.url, "/save", headers, name="new.toml", text="x")[0] == 403
    assert not (tmp_path / "mine" / "new.toml").exists()
    assert ask(editor.url, "/save", name="new.toml", text="x")[0] == 200


def test_it_reads_and_writes_only_templates_in_its_folder(editor, tmp_path):
    outside = tmp_path / "outside.toml"
    outside.write_text("kept")
    (tmp_path / "mine" / "link.toml").symlink_to(outside)
    before = contents(tmp_path)
    names = [
        "../outside.toml",
        str(outside),
        "..\\a.toml",
        "a/b.toml",
        ".a.toml",
        "a.py",
        "a\0.toml",
    ]
    for name in [*names, "", "长" * 100 + ".toml"]:
        assert ask(editor.url, "/save", name=name, text="x")[0] == 422, name
        assert ask(editor.url, "/open", name=name)[0] == 422, name
    opened = ask(editor.url, "/open", name="link.toml")[1]
    assert ask(editor.url, "/save", name="link.toml", text="x", version=opened["version"])[0] == 422
    assert ask(editor.url, "/../server.py", method="GET")[0] == 404
    assert contents(tmp_path) == before
    (tmp_path / "mine" / ".new.toml.draft").symlink_to(outside)
    assert ask(editor.url, "/save", name="new.toml", text="x")[0] == 200
    assert outside.read_text() == "kept"


def test_a_file_that_changed_on_disk_is_never_replaced(editor, tmp_path):
    path = tmp_path / "mine" / "npi_ever.toml"

    def save(version):
        return ask(editor.url, "/save", name=path.name, text="ours", version=version)

    first = ask(editor.url, "/open", name=path.name)[1]["version"]
    assert save(None)[0] == 409
    status, answer = save(first)
    assert status == 200 and path.read_text() == "ours"
    assert save(first)[0] == 409  # As from a second tab.
    path.write_text("mine")
    assert save(answer["version"])[0] == 409 and path.read_text() == "mine"
    path.unlink()
    assert save(answer["version"])[0] == 409 and not path.exists()


def test_the_command_serves_until_it_is_interrupted(tmp_path, command):
    program = Path(sys.executable).with_name("pairprobe")
    with subprocess.Popen(
        [program, "edit", tmp_path / "new", "--from", "zh"],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell may ignore it.
    ) as process:
        try:
            process.stdout.readline()
            url = process.stdout.readline().strip()
            assert "ba_negation.toml" in ask(url, "/list")[1]["names"]
            status, _, error = command("edit", tmp_path / "other", "--port", urlsplit(url).port)
            assert status == 1 and "Cannot use port" in error
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    status, _, error = command("edit", tmp_path / "new", "--from", "en")
    assert status == 1 and "already" in error


def test_the_same_command_reopens_its_folder_at_the_same_port(tmp_path, command, monkeypatch):
    monkeypatch.setattr(Editor, "serve_until_interrupted", lambda _: None)
    first = command("edit", tmp_path, "--from", "zh")[1]
    (tmp_path / "ba_modal.toml").unlink()
    (tmp_path / "lexicon.toml").write_text("# mine")
    before = contents(tmp_path)
    status, again, said = command("edit", tmp_path, "--from", "zh")
    assert status == 0 and "none is copied" in said and contents(tmp_path) == before
    assert urlsplit(first.split()[-1]).port == urlsplit(again.split()[-1]).port
    with Editor(Workspace(tmp_path), None) as one, Editor(Workspace(tmp_path), None) as other:
        assert one.server_port != other.server_port


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.toml", ""), ("NPI_ever.toml", "x"), ("Lexicon.toml", "x"), ("b.toml", "[[group]]\n")],
)
def test_what_is_never_right_is_not_saved_by_any_route(editor, tmp_path, name, text):
    before = contents(tmp_path)
    assert ask(editor.url, "/save", name=name, text=text)[0] == 422
    assert ask(editor.url, "/commit", files=[{"name": name, "text": text}])[0] == 422
    assert contents(tmp_path) == before


def test_renaming_and_deleting_stay_in_the_folder_and_replace_nothing(editor, tmp_path):
    (tmp_path / "outside.toml").write_text("kept")
    versions, before = ask(editor.url, "/list")[1]["versions"], contents(tmp_path)
    own = {"former": "npi_ever.toml", "version": versions["npi_ever.toml"]}
    for name in (
        "../moved.toml",
        "npi_scope.toml",
        "NPI_SCOPE.toml",
        "lexicon.toml",
        "README.toml",
    ):
        assert ask(editor.url, "/rename", name=name, **own)[0] == 422, name
    assert ask(editor.url, "/rename", name="a.toml", former="../outside.toml")[0] == 422
    assert ask(editor.url, "/delete", name="../outside.toml")[0] == 422
    assert ask(editor.url, "/delete", name="npi_ever.toml", version="old")[0] == 409
    lexicon = {"former": "lexicon.toml", "version": versions["lexicon.toml"]}
    assert "second lexicon" in ask(editor.url, "/rename", name="words.toml", **lexicon)[1]["error"]
    assert contents(tmp_path) == before
    assert ask(editor.url, "/rename", name="NPI_ever.toml", **own)[0] == 200
    assert "NPI_ever" in probe.generate(tmp_path / "mine", pairs=2).paradigms


LINES = """format = 1
# The slot verb comes last.
good = "subject verb"
cue = "subject"
target = "verb"

[slots]
subject.good.where.class = "person"
subject.good.where.number = "singular"
subject.mirror = ["they"]
verb = { good = "sings", bad = "sing" }
"""


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("format = 1", "format = 9", 1),
        ('"subject verb"', '"subject verbs"', 3),
        ('cue = "subject"', 'cue = "subject', 4),
        ('cue = "subject"', 'cue："subject"', 4),
        ("target =", "taget =", 5),
        ('"person"', '"persn"', 8),
        ('"singular"', '"single"', 9),
        ('["they"]', "[]", 10),
        ('bad = "sing" }', 'bad = "sing" }\nspare = "x"', 12),
        ('bad = "sing" }', 'bad = "sing" }\nspare = [', 12),
    ],
)
def test_an_error_has_its_line(editor, old, new, line):
    status, answer = ask(editor.url, "/preview", name="a.toml", text=LINES.replace(old, new))
    assert (status, answer["file"], answer["line"]) == (422, "a.toml", line), answer


def test_an_error_in_the_lexicon_has_its_line(editor):
    lexicon = 'format = 1\n[[group]]\nwords = ["a"]\n[[group]]\nkind = "b"\nwords = 3.5\n'
    answer = ask(editor.url, "/preview", name="a.toml", text=LINES, lexicon=lexicon)[1]
    assert (answer["file"], answer["line"]) == ("lexicon.toml", 6)
