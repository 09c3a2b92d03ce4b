"""Turn sentences into token ids, and keep the characters that each token covers.

No space or end token (EOS) is added to a sentence, and a long one is refused, never cut short.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import inf
from typing import Any, TypeVar

from activations.tokens.cutting import cutter_for
from activations.tokens.framing import AUTO, NONE, Framing, Prefix
from activations.tokens.spelling import Uncuttable
from paradigms.errors import DataError, ModelError, OptionError, warn
from paradigms.fingerprints import fingerprint
from paradigms.pairs import SIDES, Pair
from paradigms.regions import Span

_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence as the model sees it.

    `spans` gives the characters that each token covers. Special tokens and those of a prefix have
    None, and are not scored. `unknown` counts the unknown tokens. `words` gives the number of the
    word that the tokenizer puts each token in. `bare` says that nothing comes before the sentence
    in a causal model, so that its first token cannot be predicted.
    """

    ids: tuple[int, ...]
    spans: tuple[Span | None, ...]
    unknown: int
    words: tuple[int | None, ...]
    bare: bool = False

    @property
    def own(self) -> list[int]:
        """The positions of the tokens that spell the sentence."""
        return [position for position, span in enumerate(self.spans) if span is not None]

    @property
    def scored(self) -> list[int]:
        """The positions of the tokens that are scored and pooled, and count towards the length."""
        return self.own[1:] if self.bare else self.own


class Tokenizer:
    """A private copy of a transformers tokenizer, with padding and truncation switched off.

    For a `masked` model a sentence gets the tokenizer's own special tokens, such as [CLS] and
    [SEP]. For any other it gets exactly one token to start it (BOS), unless `framing` says
    otherwise. A sentence is refused if it has more than `context` tokens, or an id that is not
    below `vocabulary_size`. With a `decoder_opening`, the model is an encoder-decoder: those tokens
    start each sentence, and a prefix goes to the encoder.

    Attributes:
        opening: The tokens that are put before every sentence: BOS, then a prefix.
        encoder_input: The tokens that an encoder-decoder's encoder reads, or none.
        bos_token: The special token that a causal model's input starts with, if there is one.
        usual_bos: The token that starts a sentence by default, or None if there is no such token.
        record: For the provenance, the options of `framing` that are not at their defaults, and
            under "context" the whole text that they put before a sentence.
    """

    def __init__(
        self,
        source: Any,
        *,
        masked: bool,
        context: float = inf,
        vocabulary_size: float = inf,
        framing: Framing | None = None,
        decoder_opening: tuple[int, ...] = (),
    ) -> None:
        self._decoder_opening = decoder_opening
        self.encoder_input: tuple[int, ...] = ()
        self._cutter, self._source, self._masked = cutter_for(source), source, masked
        self._context, self._vocabulary_size = context, vocabulary_size
        self.unknown_id: int | None = source.unk_token_id
        self.mask_id: int = _mask_id(source) if masked else -1
        self.usual_bos = _usual_bos(source)
        self._eos_id = source.sep_token_id if source.eos_token_id is None else source.eos_token_id
        self.size = len(self._cutter.vocabulary())
        self._frame(framing or Framing())

    def framed(self, framing: Framing) -> "Tokenizer":
        """Make a tokenizer that puts another context before each sentence."""
        other = copy.copy(self)
        other._frame(framing)
        return other

    def _frame(self, framing: Framing) -> None:
        if (self._masked or self._decoder_opening) and (framing.bos != AUTO or framing.chat):
            model = "A masked model" if self._masked else "An encoder-decoder"
            raise OptionError(
                f"{model} reads a sentence with its own special tokens: drop "
                f"{'chat' if framing.chat else 'bos'}."
            )
        self.framing = framing
        text = framing.prefix if self._decoder_opening else framing.text(self._source)
        try:
            (self._frame_encoder if self._decoder_opening else self._frame_sentence)(text)
        except Uncuttable as reason:
            raise OptionError(f"The prefix cannot be used, as {reason}: reword it.") from None
        context = self.encoder_input or self.opening[bool(self.bos_token) :]
        # GPT-2 names its end token as the unknown one, though no text is unknown to it.
        if self.unknown_id in context and self.unknown_id != self._eos_id:
            warn("The prefix holds text that the tokenizer does not know.")
        self.record = framing.record | ({"context": text} if text else {})
        rules = self._cutter.settings, self.bos_token, self.mask_id, self._eos_id
        framed = [text, self.opening] if text or self._decoder_opening else []
        self.fingerprint = fingerprint(*rules, *framed)

    def _frame_encoder(self, text: str) -> None:
        """Give the encoder `text` as it is written. An empty one gets the usual special tokens."""
        self._prefix: Prefix | None = None
        self.opening = self._decoder_opening
        self.bos_token = self._cutter.token_of(self.opening[0])
        ids = self._cutter.cut(text, wrapped=False, specials=True).ids if text else ()
        self.encoder_input = tuple(ids or self._source("")["input_ids"] or [self.eos_id])
        self._check_length(len(self.encoder_input), "The prefix")
        self._check_ids(self.encoder_input, "The prefix")

    def _frame_sentence(self, text: str) -> None:
        self._prefix = Prefix(self._cutter, text, wrapped=self._masked) if text else None
        self.opening = self._prefix.ids if self._prefix else ()
        start = self._start(self.framing)
        # A prefix or a chat template may bring the start token itself, and it is never doubled.
        if start is not None and self.opening[:1] != (start,):
            self.opening = (start, *self.opening)
        first = self._cutter.token_of(self.opening[0]) if self.opening else None
        is_start = start is not None or first in self._cutter.special_tokens
        self.bos_token = first if is_start and not self._masked else None
        self._check_length(len(self.opening) + 1, "The prefix, with one token of a sentence,")

    def _start(self, framing: Framing) -> int | None:
        """Choose the id of the token that starts the input. A chat template needs none."""
        if self._masked or framing.bos == NONE or (framing.chat and framing.bos == AUTO):
            return None
        if (token := self.usual_bos if framing.bos == AUTO else framing.bos) is None:
            raise ModelError(
                "The tokenizer has no BOS or EOS token to start a sentence: set bos_token, or give "
                'bos a token or "none".'
            )
        if (start := self._cutter.id_of(token)) is None:
            raise OptionError(
                f'The tokenizer has no token {token!r} to start a sentence: give bos "auto", '
                f'"none", or a token as the vocabulary spells it, such as {self.usual_bos}.'
            )
        return start

    @cached_property
    def vocabulary(self) -> str:
        """A fingerprint of the mapping from tokens to ids."""
        return fingerprint(self._cutter.vocabulary())

    @property
    def words(self) -> list[int]:
        """The ids of the tokens that are made of letters, in the first half of the vocabulary.

        The second half is left out because in some models its tokens were never trained.
        """
        known = sorted((id_, text) for text, id_ in self._cutter.vocabulary().items())
        return [id_ for id_, text in known[: len(known) // 2] if text.strip("▁").isalpha()]

    @property
    def eos_id(self) -> int:
        """The id of the token that ends a sentence. A tokenizer like BERT's uses [SEP] for it."""
        if self._eos_id is None or self._eos_id >= self._vocabulary_size:
            raise ModelError("The tokenizer has no EOS token that the model knows: drop eos.")
        return int(self._eos_id)

    def token_of(self, id_: int) -> str:
        """Spell a token as the vocabulary does."""
        return self._cutter.token_of(id_) or ""

    def text_of(self, ids: Sequence[int]) -> str:
        """Spell some tokens as a reader would see them, special ones included."""
        return str(self._source.decode(list(ids))).strip()

    def with_eos(self, sentence: Sentence, pair: Pair) -> tuple[int, ...]:
        self._check_length(len(sentence.ids) + 1, f"A sentence of {pair.label}")
        return *sentence.ids, self.eos_id

    def plain_ids(self, texts: list[str]) -> Iterator[list[int]]:
        """Yield the token ids of each text, with no special tokens and no limit on length."""
        return self._cutter.plain_ids(texts)

    def encode(self, pair: Pair) -> tuple[Sentence, Sentence]:
        good, bad = (
            self._encode(text, f"The {side} sentence of {pair.label}")
            for side, text in zip(SIDES, pair.sentences, strict=True)
        )
        return good, bad

    def _encode(self, text: str, subject: str) -> Sentence:
        try:
            prefix = self._prefix
            cut = prefix.cut(text) if prefix else self._cutter.cut(text, wrapped=self._masked)
        except Uncuttable as reason:
            raise DataError(
                f"{subject} cannot be matched with its tokens, as {reason}: reword or remove it."
            ) from None
        if not any(cut.spans):
            raise DataError(f"{subject} has no tokens under this tokenizer: remove the pair.")
        if (bare := not (self.opening or self._masked)) and len(cut.ids) == 1:
            raise DataError(
                f'{subject} is one token, and bos "none" leaves the first token unscored: remove '
                "the pair, or drop that option."
            )
        blank = (None,) * len(self.opening)
        ids, words = (*self.opening, *map(_shared, cut.ids)), (*blank, *cut.words)
        spans = (*blank, *map(_shared, cut.spans))
        unknown = cut.ids.count(self.unknown_id)
        self._check_length(len(ids), subject)
        self._check_ids(ids, subject)
        return Sentence(ids, _shared(spans), unknown, _shared(words), bare)

    def _check_ids(self, ids: tuple[int, ...], subject: str) -> None:
        if max(ids) >= self._vocabulary_size:
            raise ModelError(
                f"{subject} has token id {max(ids)}, beyond the model's vocabulary of "
                f"{self._vocabulary_size}: use the model's own tokenizer."
            )

    def _check_length(self, length: int, subject: str) -> None:
        if length > self._context:
            raise DataError(
                f"{subject} has {length:,} tokens, special ones included, and the model takes "
                f"{self._context:,}: shorten or remove it, or use a model with a longer context."
            )


@lru_cache(maxsize=1 << 16)
def _shared(value: _Value) -> _Value:
    """Return an equal object that was seen before, so that millions of spans share memory."""
    return value


def _mask_id(source: Any) -> int:
    if source.mask_token_id is None:
        raise ModelError("This tokenizer has no mask token: use the masked model's own tokenizer.")
    return int(source.mask_token_id)


def _usual_bos(source: Any) -> str | None:
    """Choose the token that starts a sentence: BOS, else EOS, else [CLS] as in Chinese GPT-2."""
    tokens = source.bos_token, source.eos_token, source.cls_token
    return next((str(token) for token in tokens if token is not None), None)
