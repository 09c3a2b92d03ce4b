"""Write HTML pages that need no other file. Only our own script runs, and it fetches nothing."""

import base64
import hashlib
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from paradigms.files import published
from probe.core.finishing import shorten_names
from probe.core.presenting import Picture, cell_text, templates
from probe.reporting.terms import terms_in
from probe.storage.stamps import require_our_page, stamped

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = "tables.js", "saving.js"


def write_page(
    template: str, path: Path, *, advance: Callable[[float], object] = lambda _: None, **values: Any
) -> Path:
    """Fill a template with `values`, and write the page. `advance` counts the pictures drawn."""

    def drawn(picture: Picture) -> str:
        source = image(picture.draw)
        advance(1)
        return source

    environment = templates(_TEMPLATES)
    environment.globals |= {"image": drawn, "terms_in": terms_in}
    environment.filters["cell_text"] = cell_text
    script = "".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).render(**values, script=script, digest=digest)
    require_our_page(path)
    with published(path) as draft:
        draft.write_bytes(stamped(page.encode()))
    return path


def image(draw: Callable[[Figure], object]) -> str:
    """Draw a figure as an inline SVG. Its text stays text, so the browser can show any script."""
    figure, svg = Figure(layout="constrained"), io.BytesIO()
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "pairprobe"}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        draw(figure)
        shorten_names(figure)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
