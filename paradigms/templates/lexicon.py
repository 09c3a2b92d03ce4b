"""Our own lexicon: words in groups that share features, and phrases built from them."""

from collections import defaultdict
from collections.abc import Iterator

from paradigms.checks import as_meant
from paradigms.errors import DataError, warn
from paradigms.templates import schema
from paradigms.templates.grammar import Form, Phrases, check_draws
from paradigms.templates.parsing import from_toml
from paradigms.templates.slots import Slots
from paradigms.templates.words import WORD, Word, Words

EMPTY = f"format = {schema.VERSION}\n"


class Lexicon:
    def __init__(self, text: str = EMPTY, origin: str = schema.LEXICON_FILE) -> None:
        written = from_toml(text, schema.Lexicon, origin)
        self._origin, self._written = origin, written.phrase
        self.words = Words(word for group in written.group for word in _words(group))
        _warn_of_misspellings(self.words, origin)
        self._phrases = Phrases(written.phrase, self._forms)
        for name in written.phrase:  # A fault shows at once, and not when the phrase is first used.
            self._phrases.forms(name, origin)

    @property
    def phrases(self) -> dict[str, list[list[str]]]:
        """The slots of each form of each phrase."""
        return {name: [form.order for form in forms] for name, forms in self._written.items()}

    def slots(self, written: schema.Slots, place: str) -> Slots:
        return Slots(written, self.words, self._phrases, place)

    def _forms(self, name: str) -> tuple[Form, ...]:
        return tuple(
            self._form(form, f"{self._origin}, phrase {name}") for form in self._written[name]
        )

    def _form(self, form: schema.Form, place: str) -> Form:
        if any(slot.bad or slot.mirror for slot in form.slots.values()):
            raise DataError(f"{place}: `bad` and `mirror` belong in a template, not in a phrase.")
        slots, head = self.slots(form.slots, place), form.head or form.order[-1]
        slots.require(form.order, "order")
        slots.require([head], "head")
        slots.require_used(form.order)
        check_draws(slots.draws, place)
        return Form(slots.draws, [slots.filler(name) for name in form.order], slots.filler(head))


def _words(group: schema.Group) -> Iterator[Word]:
    for forms in group.words:
        for index, text in enumerate(forms):
            own = {feature: [values[index]] for feature, values in group.forms.items()}
            lemma = {"lemma": forms[:1]} if group.forms else {}
            yield Word.of(text, lemma | (group.model_extra or {}) | own, listed=True)


def _warn_of_misspellings(words: Words, origin: str) -> None:
    """A word with `gender = "Male"` would disagree with every other."""
    spellings = defaultdict(set)
    for word in words:
        for feature, values in word.features.items():
            spellings["features", "".join(sorted(as_meant(feature)))].add(feature)
            for value in values if feature not in (WORD, "lemma") else ():
                spellings[f"values of {feature}", as_meant(value)].add(value)
    for (what, _), names in spellings.items():
        if len(names) > 1:
            warn(
                f"{origin}: {sorted(names)} are different {what}: spell them alike if they are one."
            )
