"""Set the drawn words out as two sentences. Each slot becomes a region."""

from collections.abc import Mapping

from paradigms.regions import Region, Span
from paradigms.templates.drawing import Drawn
from paradigms.templates.grammar import Sentence, Template

_CLOSING = tuple(".,;:?!)")  # No separator goes before these.


def written(
    template: Template, sentence: Sentence, drawn: Mapping[str, Drawn]
) -> tuple[str, dict[str, Span]]:
    """The text, and each region's span, which leaves out the space around it."""
    text, spans = "", {}
    for region, name in sentence.items():
        before = len(text)
        for word in drawn[name].texts:
            text += template.separator + word if _is_apart(text, word) else word
        own = text[before:]
        start = len(text) - len(own.lstrip()) if own.strip() else before
        spans[region] = start, start + len(own.strip())
    if template.capitalise and len(text[:1].upper()) == 1:
        text = text[0].upper() + text[1:]
    return text, spans


def regions(good: Mapping[str, Span], bad: Mapping[str, Span]) -> tuple[Region, ...]:
    names, in_good = _completed(good, bad)
    _, in_bad = _completed(bad, good)
    return tuple(Region(name, in_good[name], in_bad[name]) for name in names)


def _is_apart(text: str, word: str) -> bool:
    return bool(text and word) and not word.startswith(_CLOSING)


def _completed(
    own: Mapping[str, Span], other: Mapping[str, Span]
) -> tuple[list[str], dict[str, Span]]:
    """Give each slot that only the other sentence has an empty span after its neighbour there."""
    names, spans, previous = list(own), dict(own), None
    for name in other:
        if name not in spans:
            point = spans[previous][1] if previous else 0
            spans[name] = point, point
            names.insert(names.index(previous) + 1 if previous else 0, name)
        previous = name
    return names, spans
