"""Parse the TOML or JSON of a template or lexicon, and say where it departs from its schema."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from paradigms.decoding import read_text
from paradigms.errors import DataError, first_line
from paradigms.templates.punctuation import hint, plainly_punctuated
from paradigms.templates.schema import LEXICON_FILE, VERSION

Schema = TypeVar("Schema", bound=BaseModel)

_PLAINER = {"missing": "this is missing", "extra_forbidden": "there is no such key"}


def from_toml(text: str, schema: type[Schema], origin: str) -> Schema:
    try:
        content = tomllib.loads(text := plainly_punctuated(text, origin))
    except (ValueError, RecursionError) as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.rstrip().split("\n")[int(number[1]) - 1 :][:1] if number else [text[-80:]]
        fault = f"{origin} is not valid TOML: {first_line(error)}.{hint(''.join(line))}"
        raise DataError(fault) from None
    if isinstance(version := content.get("format"), int) and version > VERSION:
        raise DataError(f"{origin} is in the newer format {version}: upgrade pairprobe.")
    if version is None:
        raise DataError(f"{origin} must start with the line: format = {VERSION}")
    if "group" in content and "group" not in schema.model_fields:
        raise DataError(f"{origin} is a lexicon, not a template: merge it into {LEXICON_FILE}.")
    return shaped(content, schema, origin)


def is_lexicon(text: str) -> bool:
    """Whether a TOML text is a lexicon's, even if it is not valid."""
    return bool(re.search(r"^\s*(\[\[\s*(group|phrase)\b|group\s*=\s*\[)", text, re.MULTILINE))


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {first_line(error)}.") from None


def shaped(content: Any, schema: type[Schema], origin: str) -> Schema:
    """Validate parsed `content` against `schema`, and report the first fault in plain words."""
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        why = _PLAINER.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        raise DataError(f"{origin}{_place(content, fault['loc'])}: {why}.") from None


def _place(content: Any, location: tuple[str | int, ...]) -> str:
    """Spell out where a fault is, as in ", slots > verb > where", in the keys of the file.

    pydantic's `location` also has keys that a shorthand lets the author omit, and those are
    dropped.
    """
    keys = []
    for key in location:
        if isinstance(content, dict) and key in content:
            keys.append(str(key))
        elif isinstance(content, list) and isinstance(key, int) and key < len(content):
            keys.append(f"no. {key + 1}")
        else:
            if key == location[-1] and isinstance(key, str) and isinstance(content, dict):
                keys.append(key)
            continue
        content = content[key]
    return f", {' > '.join(keys)}" if keys else ""
