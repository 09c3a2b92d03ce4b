"""Find the line of a template or a lexicon that an error or a warning is about."""

import re
from collections import Counter
from collections.abc import Iterator

from paradigms.templates.punctuation import plainly_punctuated

_HEADER = re.compile(r"\s*(\[\[?)\s*([\w.\s\"'-]+?)\s*\]\]?\s*(?:#.*)?$")
_KEY = re.compile(r"\s*([\w.\s\"'-]+?)\s*=")


def line_of(message: str, name: str, text: str) -> int | None:
    """Give the number of the line of the file `name` that `message` points to, if it is clear.

    Messages name a line, or the keys that lead to the fault. Among the lines under those keys, the
    first one that holds the most words of the message is taken.
    """
    if not message.startswith(name):
        return None
    message = message.removeprefix(name)
    if "end of document" in message:
        return text.rstrip().count("\n") + 1
    if said := re.search(r"(?:^, |\(at )line (\d+)", message):
        return int(said[1])
    wanted, words = _keys_in(message), {*re.findall(r"\w+", message)}
    best, found = (0, 0), None
    for number, (keys, line) in enumerate(_keyed_lines(plainly_punctuated(text, name)), 1):
        keys = keys if any(map(str.isdecimal, wanted)) else [k for k in keys if not k.isdecimal()]
        shared = (a == b for a, b in zip(wanted, keys, strict=False))
        depth = [*shared, False].index(False)
        merit = depth, len(words.intersection(re.findall(r"\w+", line.partition("#")[0])))
        if (depth or (not wanted and merit[1] and "misspelt" in message)) and merit > best:
            best, found = merit, number
    return found


def _keys_in(message: str) -> list[str]:
    """Read from a message, without its file's name, the keys that lead to its fault."""
    keys = []
    if phrase := re.match(r", phrase (\w+)", message):
        keys = ["phrase", phrase[1]]
    elif path := re.match(r", (?!slot )([^:]+):", message):
        return [key.removeprefix("no. ") for key in path[1].split(" > ")]
    if key := re.search(r": (?:in )?`(good|bad|cue|target|record|order|head)`", message):
        return [*keys, key[1]]
    if slot := re.search(r"(?:[,:] slot|use the name|name the slot) '?([\w.-]+)", message):
        return [*keys, "slots", *slot[1].split(".")]
    others = {"format": "format", "the `target`": "target", "cue": "cue", "the target": "target"}
    return keys or [key for words, key in others.items() if words in message][:1]


def _keyed_lines(text: str) -> Iterator[tuple[list[str], str]]:
    """Give each line with all the keys above it. One of several tables also has its number."""
    table: list[str] = []
    keys: list[str] = []
    counts: Counter[tuple[str, ...]] = Counter()
    for line in text.split("\n"):
        if header := _HEADER.match(line):
            names, table = _split(header[2]), []
            counts[names] += header[1] == "[["
            for depth, key in enumerate(names, 1):
                table += [key, *[str(counts[names[:depth]])] * bool(counts[names[:depth]])]
            keys = table
        elif entry := _KEY.match(line):
            keys = [*table, *_split(entry[1])]
        yield keys, line


def _split(keys: str) -> tuple[str, ...]:
    return tuple(key.strip("\"' ") for key in keys.split("."))
