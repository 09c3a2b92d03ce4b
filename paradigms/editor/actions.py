"""What the editor's page can ask for, and the answer to each request."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt

from paradigms.editor import preview
from paradigms.editor.lines import line_of
from paradigms.editor.workspace import Saved, Workspace
from paradigms.errors import PairprobeError
from paradigms.templates.lexicon import EMPTY
from paradigms.templates.schema import LEXICON_FILE

PAGE = Path(__file__).parent / "page"
ROUTES = ("/list", "/open", "/save", "/commit", "/rename", "/delete", "/preview", "/lexicon")
Answer = dict[str, Any]


class Request(Saved):
    """The fields that any route takes. Each reads only some of them."""

    files: tuple[Saved, ...] = ()
    lexicon: str | None = None  # The lexicon's text, if it has unsaved changes.
    seed: int = 0
    search: str = ""
    shown: NonNegativeInt = preview.SHOWN


class Actions:
    """Answers each of the `ROUTES` by the method of that name, one request at a time."""

    def __init__(self, workspace: Workspace, baseline: preview.Baseline) -> None:
        self._workspace, self._baseline = workspace, baseline
        self._lock = threading.RLock()  # Neither saving nor catching warnings is thread-safe.

    def answer(self, route: str, request: Request) -> Answer:
        with self._lock:
            with preview.noted_warnings() as said:
                found: Answer = getattr(self, f"_{route[1:]}")(request)
            messages = found.get("warnings", said)
            places = [self.place(message, request) for message in messages]
        return found | {"warnings": messages, "places": places}

    def place(self, message: str, request: Request) -> Answer:
        """Give the `file` and the `line` that a message is about, as far as they can be told."""
        message = message.removeprefix("That would break another file. ")
        texts = {own.name: own.text for own in (request, *request.files) if own.text}
        texts |= {} if request.lexicon is None else {LEXICON_FILE: request.lexicon}
        with self._lock, preview.noted_warnings(), suppress(PairprobeError):
            for name in filter(message.startswith, {*texts, *self._workspace.names()}):
                text = texts[name] if name in texts else self._workspace.open(name).text
                return {"file": name, "line": line_of(message, name, text)}
        return {}

    def _list(self, _: Request) -> Answer:
        workspace, names = self._workspace, self._workspace.names()
        starter = (PAGE / "starter.toml").read_text(encoding="utf-8")
        versions = {name: workspace.version(name) for name in names}
        return {
            "folder": str(workspace.folder),
            "names": names,
            "new": starter,
            "versions": versions,
        }

    def _open(self, request: Request) -> Answer:
        return self._workspace.open(request.name)._asdict()

    def _save(self, request: Request) -> Answer:
        """Save one file, even if it has faults, as a script may that saves a lexicon later."""
        return {"version": self._workspace.save([request], checked=False)[0]}

    def _commit(self, request: Request) -> Answer:
        """Save some files together, unless `generate` would then refuse the folder."""
        return {"versions": self._workspace.save(request.files, checked=True)}

    def _rename(self, request: Request) -> Answer:
        self._workspace.rename(request.former or "", request.name, version=request.version)
        return {}

    def _delete(self, request: Request) -> Answer:
        return {"kept": self._workspace.delete(request.name, version=request.version)}

    def _lexicon(self, request: Request) -> Answer:
        return preview.of_lexicon(self._lexicon_text(request))

    def _preview(self, request: Request) -> Answer:
        given = request.name, request.text, self._lexicon_text(request), request.seed
        return preview.of_template(
            *given, self._baseline, search=request.search, shown=request.shown
        )

    def _lexicon_text(self, request: Request) -> str:
        if request.lexicon is not None:
            return request.lexicon
        saved = LEXICON_FILE in self._workspace.names()
        return self._workspace.open(LEXICON_FILE).text if saved else EMPTY
