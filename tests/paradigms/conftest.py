import threading

import pytest

import probe
from paradigms.editor.server import Editor
from paradigms.editor.workspace import Workspace


@pytest.fixture
def editor(tmp_path):
    """A running editor of tmp_path/mine, which starts as a copy of en."""
    workspace = Workspace(tmp_path / "mine")
    workspace.prepare("en")
    with Editor(workspace, probe.surface_baseline) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()
