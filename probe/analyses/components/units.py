"""Read the heads or neurons that a user names."""

from collections.abc import Iterable, Mapping
from typing import Any

from activations.sites import as_layers
from paradigms.errors import OptionError, whole_number

# Heads and neurons are given by layer, as (layer, number), or as text such as "3.4".
Named = Mapping[int, int | Iterable[int]] | Iterable[tuple[int, int] | str] | str
_EXAMPLES = {"head": (4, 7), "neuron": (250, 17)}


def read_units(given: Named, noun: str) -> list[tuple[int, int]]:
    """Give the layer and number of each "head" or "neuron" in `given`, sorted and without repeats.

    A text may name several, with commas between them, and may spell one as tables do: "head 3.4".
    """
    try:
        items: Any = given.items() if isinstance(given, Mapping) else given
        entries = [given] if isinstance(given, str) else items
        listed = [unit for entry in entries for unit in _entry(entry, noun)]
    except (TypeError, ValueError):
        listed = []
    if not listed:
        one, other = _EXAMPLES[noun]
        raise OptionError(
            f"Cannot read the {noun}s {given!r}. Write {noun} {one} of layer 3 as the text "
            f"'3.{one}'. In Python, you can also give {noun}s by layer, as in "
            f"{{3: {sorted([one, other])}}}."
        )
    what = f"A {noun}'s layer", f"A {noun}"
    checked = {
        (whole_number(what[0], a, minimum=0), whole_number(what[1], b, minimum=0))
        for a, b in listed
    }
    return sorted(checked)


def _entry(entry: Any, noun: str) -> list[tuple[int, int]]:
    if isinstance(entry, str):
        both = (text.split(".") for text in entry.replace(noun, "").split(","))
        return [(int(layer), int(number)) for layer, number in both]
    layer, numbers = entry
    return [(layer, number) for number in as_layers(numbers)]
