"""Read the full-width punctuation of a Chinese keyboard in TOML, where it can mean only one thing.

Valid TOML has none of it outside strings and comments, which are left as they are.
"""

import json
import re
import unicodedata

from paradigms.errors import warn

_OTHERS = {"【": "[", "】": "]", "、": ",", "。": "."}
_PIECES = re.compile(
    r'''(?P<kept>[#].*|"""[\s\S]*?"{3,5}|\'\'\'[\s\S]*?\'{3,5}|"(?:\\.|[^"\\\n])*"|\'[^\'\n]*\')'''
    r"|＃(?P<comment>.*)"
    r'|[“”＂](?P<double>[^“”＂"\n]*)[“”＂]'
    r"|[‘’＇](?P<single>[^‘’＇'\n]*)[‘’＇]"
    r"|(?P<mark>(?![＂＇：；（）])[！-～　【】、。])"
)
_FOREIGN = re.compile("[“”‘’＂＇：；（）「」『』《》]")
# Two words that were meant to be apart, but that stand within one pair of straight quotes.
_RUN_TOGETHER = re.compile("[“”] *[,，、] *[“”]")


def plainly_punctuated(text: str, origin: str) -> str:
    """Give the text with ASCII punctuation between its strings. Every line keeps its number."""

    def plain(found: re.Match[str]) -> str:
        if found["kept"]:
            if found["kept"][0] != "#" and (joint := _RUN_TOGETHER.search(found["kept"])):
                line = text.count("\n", 0, found.start()) + 1
                warn(
                    f"{origin}, line {line}: {found['kept']} is read as one text, with {joint[0]} "
                    'inside it. If it is several, put straight quotes (") round each.'
                )
            return found["kept"]
        if mark := found["mark"]:
            return _OTHERS.get(mark) or unicodedata.normalize("NFKC", mark)
        if found["comment"] is not None:
            return f"#{found['comment']}"
        return json.dumps(found["double"] or found["single"] or "", ensure_ascii=False)

    return _PIECES.sub(plain, text)


def hint(line: str) -> str:
    """Name the full-width mark that may have made a line invalid, or give "" if it has none."""
    if not (found := _FOREIGN.search(line)):
        return ""
    remedy = {"：": "write = between a key and its value", "（": "write [ and ] round a list"}
    quotes = 'put a straight quote (") at both ends of each text'
    return f" That line has the full-width {found[0]}: {remedy.get(found[0], quotes)}."
