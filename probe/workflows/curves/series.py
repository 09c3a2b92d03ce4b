"""Find the checkpoints of a training, and how many tokens each has seen."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from activations.models.trained import read_record
from paradigms.errors import ModelError, OptionError, StorageError, as_list, whole_number
from probe.training.ownership import CHECKPOINTS

Revisions = str | Iterable[str] | Mapping[str, int | None]
IN_MEMORY = "Models in memory"

# A step of Pythia has 1,024 sequences of 2,048 tokens (Biderman et al. 2023). The pattern leaves
# out the models named -v0, which had other batch sizes.
_PYTHIA, _PYTHIA_STEP = re.compile(r"EleutherAI/pythia-[\d.]+[mb](-deduped)?", re.I), 2_097_152
_STEP = re.compile(r"(?:step|checkpoint|ckpt)[-_]?(\d+)(?![\w.])", re.I)
_SIGNS_OF_A_MODEL = ("config.json", "training.json", "*.safetensors", "*.bin")


class Checkpoint(NamedTuple):
    """One saved state of a model in training.

    `source` is its folder or its name on the hub. `fault` says why the checkpoint cannot be used,
    if so, and `tokens_seen` may then be None. `model` is the model, if the user gave it.
    """

    name: str
    source: str
    revision: str | None
    tokens_seen: int | None
    fault: str | None = None
    model: Any = None


def in_memory(models: object, revisions: Revisions | None) -> list[Checkpoint]:
    """List the models of a mapping from the tokens seen to the model, in that order."""
    if not isinstance(models, Mapping) or not models or revisions is not None:
        raise OptionError(
            "Give the checkpoints as a folder, as a name on the hub with its revisions, or as "
            "models by the number of tokens that each has seen, as in {0: first, 10_000: second}."
        )
    counts = (whole_number("A checkpoint's number of tokens", own, minimum=0) for own in models)
    return [Checkpoint(f"tokens-{n}", IN_MEMORY, "", n, model=models[n]) for n in sorted(counts)]


def find_checkpoints(
    source: str | os.PathLike[str], revisions: Revisions | None, tokens_per_step: int | None
) -> list[Checkpoint]:
    """List the checkpoints of a folder or a hub model, ordered by the tokens they have seen."""
    if tokens_per_step is not None:
        whole_number("The number of tokens per step", tokens_per_step, minimum=1)
    name = os.path.expanduser(os.fspath(source))  # noqa: PTH111 (it may be a hub name)
    wanted = (
        dict(revisions) if isinstance(revisions, Mapping) else dict.fromkeys(as_list(revisions))
    )
    for tokens in (tokens for tokens in wanted.values() if tokens is not None):
        whole_number("A checkpoint's number of tokens", tokens, minimum=0)
    if os.path.isdir(name):  # noqa: PTH112
        found = _in_folder(Path(name), wanted, tokens_per_step)
    elif not wanted:
        raise OptionError(f"{name} is not a folder: check it, or name its revisions on the hub.")
    else:
        per_step = tokens_per_step or (_PYTHIA_STEP if _PYTHIA.fullmatch(name) else None)
        found = [
            Checkpoint(own, name, own, _by_name(own, per_step) if tokens is None else tokens)
            for own, tokens in wanted.items()
        ]
    seen: dict[int | None, str] = {}
    for one in (one for one in found if not one.fault):
        if (other := seen.setdefault(one.tokens_seen, one.name)) != one.name:
            raise OptionError(
                f"{other} and {one.name} have both seen {one.tokens_seen:,} tokens: name the "
                "checkpoints of one training as revisions."
            )
    return sorted(found, key=lambda one: one.tokens_seen or 0)


def _in_folder(
    folder: Path, wanted: Mapping[str, int | None], per_step: int | None
) -> list[Checkpoint]:
    """List the `wanted` checkpoints of a local folder, or all of them if none is named."""
    root = folder / CHECKPOINTS if (folder / CHECKPOINTS).is_dir() else folder
    present = {
        path.name: path
        for path in sorted(root.iterdir())
        if path.is_dir() and not path.name.startswith(".") and _is_checkpoint(path)
    }
    if not present:
        raise ModelError(
            f"{folder} holds no checkpoints: give a folder with a model's folder for each, or "
            "score a single model."
        )
    for name in wanted.keys() - present.keys():
        raise OptionError(f"{root} has no checkpoint {name}: choose from {', '.join(present)}.")
    return [_local(present[name], wanted.get(name), per_step) for name in wanted or present]


def _is_checkpoint(path: Path) -> bool:
    return bool(_STEP.search(path.name)) or any(any(path.glob(s)) for s in _SIGNS_OF_A_MODEL)


def _local(path: Path, tokens: int | None, per_step: int | None) -> Checkpoint:
    """Describe one checkpoint folder. Unless `tokens` is given, find out how many it has seen."""
    try:
        record = read_record(path)
        if record is None and path.parent.name == CHECKPOINTS and read_record(path.parent.parent):
            raise StorageError(f"{path} has lost its training.json: restore it from a copy.")
    except StorageError as error:
        return Checkpoint(path.name, str(path), None, None, str(error))
    if not (path / "config.json").exists():
        return Checkpoint(path.name, str(path), None, None, f"{path} has no config.json.")
    if tokens is None:
        tokens = record.get("tokens_seen") if record else None if per_step else _counted(path)
    tokens = _by_name(path.name, per_step) if tokens is None else tokens
    return Checkpoint(path.name, str(path), None, tokens)


def _counted(path: Path) -> int | None:
    """Read the number of tokens seen from the record that the transformers Trainer keeps.

    The Trainer writes 0 unless it was asked to count, and the result is then None.
    """
    try:
        state = json.loads((path / "trainer_state.json").read_text(encoding="utf-8"))
        return int(state["num_input_tokens_seen"]) or None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _by_name(name: str, per_step: int | None) -> int:
    """Work out the tokens seen from the step in a checkpoint's name, such as `step1000`."""
    step = _STEP.search(name)
    if step and (per_step or not int(step[1])):
        return int(step[1]) * (per_step or 0)
    raise OptionError(
        f"Cannot tell how many tokens {name} has seen: "
        + ("give the tokens per step, or " if step else "")
        + f"give each checkpoint with its count, as in the revision {name}=1000000."
    )
