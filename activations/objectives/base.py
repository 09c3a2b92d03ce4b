"""What every objective provides.

An objective is the task that a language model was trained on, such as predicting the next token
or a masked one. It decides which inputs score a sentence, and where each token's probability is
read. Analyses ask `model.objective` for these, and never test what kind of model they have.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, get_args

from activations.network.network import Network
from activations.network.pooling import Recorder
from activations.network.rows import Ids
from activations.objectives.sentences import Advance, LogProbs, ignore
from activations.tokens.queries import Pll, Procedure, Query
from activations.tokens.tokenizer import Sentence, Tokenizer
from paradigms.errors import OptionError, one_of
from paradigms.pairs import Pair

ModelKind = Literal["causal", "masked", "encoder-decoder"]


@dataclass
class Objective(ABC):
    """A way to score sentences. The defaults are for a model that reads from left to right.

    Attributes:
        tokenizer: The model's tokenizer.
        kind: The name that results record, and that `Model.kind` gives.
        left_to_right: Whether a token is predicted from the tokens before it alone. One pass over
            the intact sentence then scores every token, and also gives the activations to cache.
        part_pairs: How many pairs are scored between two saves. Sentences share their common
            prefixes only within such a part, so a left-to-right model gains from large parts.
    """

    tokenizer: Tokenizer
    kind: ClassVar[ModelKind] = "causal"
    left_to_right: ClassVar[bool] = True
    part_pairs: ClassVar[int] = 2048

    @abstractmethod
    def log_probs(
        self, queries: Iterable[Query], recorder: Recorder | None = None, advance: Advance = ignore
    ) -> LogProbs:
        """Give the log-probability of each scored token of each query, and fill `recorder`."""

    def prediction(self, ids: Ids, position: int, stop: int | None = None) -> tuple[Ids, int]:
        """Give the input that predicts the token at `position`, and where in it to read that.

        The tokens from `position` up to `stop` are hidden from the model too.
        """
        return ids, position - 1

    def inputs(self, ids: Ids, positions: Iterable[int]) -> dict[Ids, list[tuple[int, int]]]:
        """Give the inputs that score the tokens at `positions`, each with what to read from it.

        A read is a position in the input, and the token whose probability is wanted there.
        """
        found: dict[Ids, list[tuple[int, int]]] = {}
        for position in positions:
            shown, at = self.prediction(ids, position)
            found.setdefault(shown, []).append((at, ids[position]))
        return found

    def reading(self, tokenizer: Tokenizer) -> Self:
        """Make the same objective with another tokenizer, which frames sentences differently."""
        other = copy.copy(self)
        other.tokenizer = tokenizer
        return other

    def cost(self, sentence: Sentence) -> int:
        """Count the tokens that go through the model when `sentence` is scored alone."""
        return len(sentence.ids)

    def settings(self, procedure: Procedure) -> dict[str, object]:
        """Refuse a procedure that does not suit the model, and describe it for the provenance."""
        pll, segmenter = one_of("PLL variant", procedure.pll, get_args(Pll)), procedure.segmenter
        if pll != "original" and self.left_to_right:
            raise OptionError("A PLL variant is for masked models, and this is causal: drop `pll`.")
        if segmenter is not None and pll != "word-l2r":
            raise OptionError('A segmenter is used only with pll="word-l2r": add that, or drop it.')
        if procedure.eos and not self.left_to_right:
            raise OptionError("A masked model does not predict a sentence's end: drop eos.")
        name = "jieba" if pll == "word-l2r" else None
        if segmenter is not None:
            name = f"custom:{getattr(segmenter, '__name__', 'segmenter')}"
        variant = None if self.left_to_right else pll
        return {"pll_variant": variant, "segmenter": name, "eos": bool(procedure.eos)}

    def queries(
        self, procedure: Procedure, pair: Pair, sentences: tuple[Sentence, Sentence]
    ) -> tuple[Query, Query]:
        """Make the queries that score a pair's good and bad sentence."""
        good, bad = (self._query(procedure, pair, side, own) for side, own in enumerate(sentences))
        # Sentences with the same tokens must tie, even if a segmenter finds other words in them.
        return good, good if good.ids == bad.ids else bad

    def _without_context(self, found: LogProbs) -> LogProbs:
        """Drop the values of a prefix's tokens, from those of every token but the first."""
        count = len(self.tokenizer.opening) - 1
        return {query: values[count:] for query, values in found.items()} if count > 0 else found

    def _query(self, procedure: Procedure, pair: Pair, side: int, sentence: Sentence) -> Query:
        return Query(self.tokenizer.with_eos(sentence, pair) if procedure.eos else sentence.ids)


@dataclass
class NeuralObjective(Objective):
    """An objective that runs a network. transformers loads such a model with `auto_class`."""

    network: Network
    auto_class: ClassVar[str]

    def running(self, network: Network) -> Self:
        """Make the same objective on a view of its network."""
        other = copy.copy(self)
        other.network = network
        return other

    @classmethod
    def decoder_opening(cls, module: Any, tokenizer: Any) -> Ids:
        """Give the tokens that start an encoder-decoder's decoder. Other models have none."""
        return ()
