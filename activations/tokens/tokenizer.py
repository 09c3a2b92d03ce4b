"""Sentences to token ids with character spans: one BOS, no EOS, no added space, no truncation."""

import json
from dataclasses import dataclass
from typing import Any

import tokenizers

from activations.sites import Kind
from paradigms.errors import DataError, ModelError
from paradigms.fingerprints import fingerprint
from paradigms.pairs import SIDES, Pair
from paradigms.regions import Span


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence as the model sees it. Special tokens have no span, and are not scored."""

    ids: tuple[int, ...]
    spans: tuple[Span | None, ...]
    unknown: int

    @property
    def scored(self) -> list[int]:
        return [position for position, span in enumerate(self.spans) if span is not None]


class Tokenizer:
    """A private copy of a tokenizer, whose padding and truncation settings play no part."""

    def __init__(self, source: Any, *, kind: Kind, context: int | None, vocabulary_size: int):
        if not hasattr(source, "backend_tokenizer"):
            raise ModelError(
                f"A {type(source).__name__} gives no character offsets: use a fast tokenizer."
            )
        if len(source) <= len(set(source.all_special_ids)):
            # transformers builds an empty tokenizer for a folder that has no tokenizer files.
            raise ModelError("The tokenizer has no vocabulary: save it in the model's folder.")
        settings = json.loads(source.backend_tokenizer.to_str())
        settings |= {"padding": None, "truncation": None}
        if settings["model"].get("dropout"):
            settings["model"]["dropout"] = None
        self._backend = tokenizers.Tokenizer.from_str(json.dumps(settings))
        self._backend.encode_special_tokens = True  # "[MASK]" in a sentence is text.
        self._context, self._vocabulary_size = context, vocabulary_size
        self._unknown_id: int | None = source.unk_token_id
        self.mask_id: int = _mask_id(source) if kind == "masked" else -1
        self.bos_token: str | None = _bos_token(source) if kind == "causal" else None
        self._bos_id = self._backend.token_to_id(self.bos_token) if self.bos_token else None
        self.fingerprint = fingerprint(settings, self.bos_token, self.mask_id)

    def encode(self, pair: Pair) -> tuple[Sentence, Sentence]:
        good, bad = (
            self._encode(text, f"The {side} sentence of {pair.label}")
            for side, text in zip(SIDES, pair.sentences, strict=True)
        )
        return good, bad

    def _encode(self, text: str, subject: str) -> Sentence:
        encoding = self._backend.encode(text, add_special_tokens=self._bos_id is None)
        ids = tuple(encoding.ids)
        added = encoding.special_tokens_mask
        spans = tuple(None if a else span for a, span in zip(added, encoding.offsets, strict=True))
        unknown = ids.count(self._unknown_id) if self._unknown_id is not None else 0
        if not any(spans):
            raise DataError(f"{subject} has no tokens under this tokenizer: remove the pair.")
        if self._bos_id is not None:
            ids, spans = (self._bos_id, *ids), (None, *spans)
        if self._context is not None and len(ids) > self._context:
            raise DataError(
                f"{subject} has {len(ids):,} tokens, special ones included, and the model takes "
                f"{self._context:,}: shorten or remove it."
            )
        if max(ids) >= self._vocabulary_size:
            raise ModelError(
                f"{subject} has token id {max(ids)}, beyond the model's vocabulary of "
                f"{self._vocabulary_size}: use the model's own tokenizer."
            )
        return Sentence(ids, spans, unknown)


def _mask_id(source: Any) -> int:
    if source.mask_token_id is None:
        raise ModelError("The model is masked, but the tokenizer has no mask token: use its own.")
    return int(source.mask_token_id)


def _bos_token(source: Any) -> str:
    """Chinese GPT-2 models often come with BERT's tokenizer, and start with [CLS]."""
    for token in (source.bos_token, source.eos_token, source.cls_token):
        if token is not None:
            return str(token)
    raise ModelError("The tokenizer has no BOS or EOS token to start a sentence: set bos_token.")
