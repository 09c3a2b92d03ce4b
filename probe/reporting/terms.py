"""Find the terms that a part of a report uses, so that it can define them in place."""

import re
import tomllib
from pathlib import Path

_FILE = Path(__file__).with_name("templates") / "terms.toml"
_TERMS = tomllib.loads(_FILE.read_text(encoding="utf-8"))


def terms_in(*texts: object) -> list[tuple[str, str]]:
    """List the terms that these texts use, each with its meaning."""
    text = " ".join(map(str, texts))
    used = (name for name, own in _TERMS.items() if re.search(own["pattern"], text, re.IGNORECASE))
    return [(name, _TERMS[name]["meaning"]) for name in used]
