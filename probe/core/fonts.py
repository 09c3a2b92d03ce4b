"""Find installed fonts for characters that a figure's own font lacks, such as Chinese ones."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.patheffects import Normal
from matplotlib.text import Text

from paradigms.errors import warn

# Simplified Chinese fonts come first, since Japanese ones draw some characters in another shape.
_PREFERRED = ["Noto Sans CJK SC", "Noto Sans SC", "Source Han Sans SC", "PingFang SC"]
_PREFERRED += ["Microsoft YaHei", "Hiragino Sans GB", "Heiti SC", "SimHei", "Noto Sans CJK JP"]


def add_fallbacks(figure: Figure | Axes) -> None:
    """Give each text in the figure the extra fonts that it needs, and warn if no font will do.

    Only this figure changes. matplotlib's global settings stay as they were.
    """
    for axes in figure.findobj(Axes):  # Tick labels have no text until they are asked for.
        axes.get_xticklabels()
        axes.get_yticklabels()
    undrawn: set[str] = set()
    for text in figure.findobj(Text):
        families = list(text.get_fontfamily())
        if missing := frozenset(c for c in text.get_text() if c.isprintable() and not c.isascii()):
            added, left = _fallbacks(missing.difference(*map(_characters, families)))
            text.set_fontfamily([*families, *added])
            undrawn |= left
    if undrawn:
        warn(
            f"No installed font has {''.join(sorted(undrawn)[:5])}, so the figure shows boxes. For "
            "Chinese or Japanese install Noto Sans CJK, as with `apt install fonts-noto-cjk` or "
            "`brew install font-noto-sans-cjk-sc`, and run this again."
        )


def outline(plot: Figure | Axes) -> list[Text]:
    """Have each text whose font is not TrueType drawn as outlines, and list those texts.

    matplotlib could put such a font, as Noto Sans CJK is, into a PDF only as Type 3.
    """
    found = [
        text
        for text in plot.findobj(Text)
        if not all(_file(own).lower().endswith(".ttf") for own in text.get_fontfamily())
        and not (text.get_usetex() or text.get_path_effects())
    ]
    for text in found:
        text.set_path_effects([Normal()])
    return found


@contextmanager
def true_type_only(figure: Figure) -> Iterator[None]:
    """Within this context, the figure's PDF has no Type 3 font, which publishers refuse."""
    texts = outline(figure)
    try:
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            yield
    finally:
        for text in texts:
            text.set_path_effects([])


def _fallbacks(missing: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Return installed font families with these characters, and the characters that none has."""
    added = []
    for family in _installed() if missing else ():
        if missing & _characters(family):
            added.append(family)
            if not (missing := missing - _characters(family)):
                break
    return added, missing


@cache
def _installed() -> list[str]:
    """List the installed font families, with the preferred ones for Chinese first.

    This searches the system again, since matplotlib's own list may be older than a font that the
    user has just installed.
    """
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # matplotlib cannot read this font.
            fontManager.addfont(path)
    names = {font.name for font in fontManager.ttflist if font.style == "normal"}
    others = sorted(
        name for name in names if not name.startswith(("Last Resort", "LastResort", "."))
    )
    return [*(name for name in _PREFERRED if name in names), *others]


def _file(family: str) -> str:
    return fontManager.findfont(FontProperties(family=[family]))


@cache
def _characters(family: str) -> frozenset[str]:
    """Return the characters that a font family can draw."""
    try:
        return frozenset(map(chr, font_manager.get_font(_file(family)).get_charmap()))
    except (OSError, RuntimeError):
        return frozenset()
