"""The TOML formats of templates and lexicons. They are data: nothing in them is evaluated."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from paradigms.errors import DataError, first_line

LEXICON_FILE = "lexicon.toml"

Values = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Choice(_Strict):
    """Literal `words`, or the lexicon's words with the features in `where`.

    `agree` and `disagree` map a feature to the slot with which the word must, or must not, share
    a value. A word that lacks the feature does neither.
    """

    words: Values = []
    where: dict[str, Values] = {}
    agree: dict[str, str] = {}
    disagree: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.words) == bool(self.where):
            raise ValueError("give either `words` or `where`")
        return self


class Slot(_Strict):
    """One choice for both sentences, or with `bad` another one for the bad sentence."""

    good: Choice
    bad: Choice | None = None


def _spell_out(slot: object) -> object:
    sides = slot if isinstance(slot, dict) and "good" in slot else {"good": slot}
    return {side: v if isinstance(v, dict) else {"words": v} for side, v in sides.items()}


class Template(_Strict):
    """A paradigm. `good` and `bad` list slots in order; `bad` defaults to the same order."""

    format: Literal[1]
    phenomenon: str
    contrast: str
    example: str
    separator: str = ""
    good: list[str] = Field(min_length=1)
    bad: list[str] | None = None
    slots: dict[str, Annotated[Slot, BeforeValidator(_spell_out)]]

    @property
    def orders(self) -> tuple[list[str], list[str]]:
        return self.good, self.bad or self.good

    @model_validator(mode="after")
    def _slots_are_known(self) -> Self:
        for order in self.orders:
            if unknown := [name for name in order if name not in self.slots]:
                raise ValueError(f"slot {unknown[0]} is used but not defined")
            if len(set(order)) < len(order):
                raise ValueError("a slot is used twice in one sentence")
        defined: set[str] = set()
        for name, slot in self.slots.items():
            for choice in filter(None, (slot.good, slot.bad)):
                if later := {*choice.agree.values(), *choice.disagree.values()} - defined:
                    raise ValueError(f"slot {name} refers to {min(later)}: define that one first")
            defined.add(name)
        return self


class _Group(BaseModel):
    """Words that have the same features: every key but `words` is one."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Values]
    words: list[str]


class _Lexicon(_Strict):
    format: Literal[1]
    group: list[_Group]


@dataclass(frozen=True)
class Word:
    text: str
    features: dict[str, frozenset[str]]


def read_template(path: Path) -> Template:
    return _read(path, Template)


def read_lexicon(path: Path) -> list[Word]:
    return [
        Word(text, {name: frozenset(values) for name, values in (group.model_extra or {}).items()})
        for group in _read(path, _Lexicon).group
        for text in group.words
    ]


Schema = TypeVar("Schema", bound=BaseModel)


def _read(path: Path, schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise DataError(f"{path}: {place + ': ' if place else ''}{fault['msg']}.") from None
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {path}: {first_line(error)}.") from None
