"""The keys and values that pairprobe's TOML templates and lexicons may have."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from paradigms.templates.words import LENGTH, WORD

VERSION = 1
LEXICON_FILE = "lexicon.toml"


def _as_texts(value: Any) -> Any:
    """Accept a single value for a list of one, and read `3` or `true` as "3" or "true"."""
    values = value if isinstance(value, list) else [value]
    return [str(one).lower() if isinstance(one, int) else one for one in values]


def _as_names(value: Any) -> Any:
    """Accept names in one text, with spaces or a Chinese keyboard's commas between them."""
    return value.replace("，", " ").replace("、", " ").split() if isinstance(value, str) else value


def _as_choices(value: Any) -> Any:
    """Expand the shorthands for a slot's alternatives, such as a bare list of words."""
    items = value if isinstance(value, list) else [value]
    if items and not any(isinstance(item, dict) for item in items):
        return [{"words": items}]
    return [item if isinstance(item, dict) else {"words": item} for item in items]


def _as_sides(value: Any) -> Any:
    """Treat a slot that has no `good`, `bad` or `mirror` key as having only `good`."""
    sided = isinstance(value, dict) and value.keys() & {"good", "bad", "mirror"}
    if sided and (beside := value.keys() & Choice.model_fields.keys()):
        raise ValueError(f"put `{min(beside)}` inside each of `good`, `bad` and `mirror`")
    return value if sided else {"good": value}


Texts = Annotated[list[str], BeforeValidator(_as_texts), Field(min_length=1)]
Names = Annotated[list[str], BeforeValidator(_as_names)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Choice(_Strict):
    words: Texts = []
    where: dict[str, Texts] = {}
    phrase: str | None = None
    same: str | None = None
    agree: dict[str, Texts] = {}
    disagree: dict[str, Texts] = {}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.words) + bool(self.where or self.phrase) + bool(self.same) != 1:
            raise ValueError("give one of `words`, `where`, `phrase` and `same`")
        if self.same and (self.agree or self.disagree):
            raise ValueError("`same` takes another slot's words: put the constraints on that slot")
        return self


Choices = Annotated[list[Choice], BeforeValidator(_as_choices), Field(min_length=1)]


class Slot(_Strict):
    good: Choices
    bad: Choices | None = None
    mirror: Choices | None = None


Slots = dict[str, Annotated[Slot, BeforeValidator(_as_sides)]]


class Template(_Strict):
    format: Literal[1]
    phenomenon: str = ""
    contrast: str = ""
    example: str = ""
    gloss: str = ""
    separator: Literal["", " "] = ""
    capitalise: bool = False
    equal_length: bool = False
    good: Annotated[Names, Field(min_length=1)]
    bad: Annotated[Names, Field(min_length=1)] | None = None
    cue: Names = []
    target: str | None = None
    record: Names = []
    slots: Slots


class Form(_Strict):
    order: Annotated[Names, Field(min_length=1)]
    head: str | None = None
    slots: Slots


class Group(BaseModel):
    """Words that share features. Every key besides `words` and `forms` is such a feature."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Texts]
    words: list[Texts]
    forms: dict[str, Texts] = {}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if own := {WORD, LENGTH} & {*self.forms, *(self.model_extra or {})}:
            raise ValueError(f"every word has the feature `{min(own)}` by itself: use another name")
        if twice := self.forms.keys() & (self.model_extra or {}):
            raise ValueError(f"`{min(twice)}` is given for the group and in `forms`: keep one")
        for texts in (*self.words, *self.forms.values(), *(self.model_extra or {}).values()):
            if any(not text or text != text.strip() for text in texts):
                raise ValueError(f"{texts} is empty, or has white space round it: remove that")
        sizes = {len(values) for values in self.forms.values()} or {1}
        for forms in self.words:
            if sizes != {len(forms)}:
                raise ValueError(
                    f"{forms} needs one word for each value of each feature in `forms`"
                )
        return self


class Lexicon(_Strict):
    format: Literal[1]
    group: list[Group] = []
    phrase: dict[str, Annotated[list[Form], Field(min_length=1)]] = {}
