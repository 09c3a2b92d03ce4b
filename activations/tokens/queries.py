"""What a model is asked about a sentence: with or without EOS, and with which tokens masked."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from activations.tokens.tokenizer import Sentence, Tokenizer
from paradigms.errors import OptionError, one_of
from paradigms.pairs import Pair
from paradigms.words import Segmenter, is_unspaced, word_spans

Pll = Literal["original", "word-l2r"]


class Query(NamedTuple):
    """Equal queries have equal log-probabilities."""

    ids: tuple[int, ...]
    # For a masked model: each scored position, and where the tokens masked with it stop.
    masks: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Procedure:
    pll: Pll = "original"
    segmenter: Segmenter | None = None
    eos: bool = False

    def check(self, tokenizer: Tokenizer) -> None:
        masked = tokenizer.kind == "masked"
        if one_of("PLL variant", self.pll, get_args(Pll)) != "original" and not masked:
            raise OptionError(
                "A PLL variant is for masked models, and this one is causal: drop it."
            )
        if self.segmenter is not None and self.pll != "word-l2r":
            raise OptionError('A segmenter serves pll="word-l2r": give that too, or drop it.')
        if self.eos and masked:
            raise OptionError("A masked model does not predict a sentence's end: drop eos.")

    def settings(self, tokenizer: Tokenizer) -> dict[str, object]:
        segmenter = "jieba" if self.pll == "word-l2r" else None
        if self.segmenter is not None:
            segmenter = f"custom:{getattr(self.segmenter, '__name__', 'segmenter')}"
        variant = self.pll if tokenizer.kind == "masked" else None
        return {"pll_variant": variant, "segmenter": segmenter, "eos": bool(self.eos)}

    def queries(
        self, tokenizer: Tokenizer, pair: Pair, sentences: tuple[Sentence, Sentence]
    ) -> tuple[Query, Query]:
        good, bad = (
            self._query(tokenizer, pair, text, sentence)
            for text, sentence in zip(pair.sentences, sentences, strict=True)
        )
        # A contrast that the tokenizer erases must tie, however its words are cut.
        return good, good if good.ids == bad.ids else bad

    def _query(self, tokenizer: Tokenizer, pair: Pair, text: str, sentence: Sentence) -> Query:
        if tokenizer.kind == "causal":
            return Query(tokenizer.with_eos(sentence, pair) if self.eos else sentence.ids)
        scored = sentence.scored
        stops = {position: position + 1 for position in scored}
        if self.pll == "word-l2r":
            for position in sorted(self._continuations(text, sentence), reverse=True):
                stops[position - 1] = stops[position]
        return Query(sentence.ids, tuple(stops.items()))

    def _continuations(self, text: str, sentence: Sentence) -> list[int]:
        """The tokens that go on with the word of the token before.

        In spaced scripts the tokenizer's own words count, as in Kauf and Ivanova (2023). For
        Chinese those are single characters or whole sentences, so a segmenter decides.
        """
        segmented = self.segmenter is not None or is_unspaced(text)
        starts = {start for start, _ in word_spans(text, self.segmenter)} if segmented else set()
        found = []
        for position in sentence.scored:
            before, span = sentence.spans[position - 1], sentence.spans[position]
            if position and before and span:
                start = span[1] - len(text[slice(*span)].lstrip())
                if self.segmenter or is_unspaced(text[max(0, start - 1) : start + 1]):
                    same = start < before[1] or start not in starts
                else:
                    same = sentence.words[position] == sentence.words[position - 1]
                found += [position] * same
        return found
