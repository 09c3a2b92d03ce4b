"""Run sentences through a network, for their token log-probabilities and their activations.

Sentences with the same ids are computed once, so they tie exactly.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from activations.models.model import Model
from activations.models.network import Network
from activations.passes.batching import batches
from activations.passes.pooling import Recorder
from activations.passes.rows import Ids, Rows
from activations.tokens.tokenizer import Sentence

LogProbs = dict[Ids, NDArray[np.float64]]
# Told the number of tokens in each finished batch.
Advance = Callable[[int], object]


def token_log_probs(
    model: Model,
    sentences: Iterable[Sentence],
    *,
    recorder: Recorder | None = None,
    advance: Advance = lambda _: None,
) -> LogProbs:
    """The log-probability of each scored token, by the sentence's ids.

    A causal model fills `recorder` in the same pass. A masked model gives pseudo-log-likelihoods,
    one masked copy per token, and fills it in a pass of its own over the intact sentences.
    """
    distinct = {sentence.ids: sentence for sentence in sentences}
    if model.kind == "masked":
        if recorder is not None:
            record(model.network, recorder, advance=advance)
        return _masked(model, distinct.values(), advance)
    found: LogProbs = {}
    sequences = dict.fromkeys([*distinct, *(recorder.sequences if recorder else ())])
    for batch in batches(model.network, sequences, length=len, read_all=True):
        hooks = recorder.hooks(batch) if recorder else None
        values = model.network.log_probs(Rows.causal(batch), hooks).cpu().double().numpy()
        found.update(zip(batch, values.reshape(len(batch), -1), strict=True))
        advance(len(batch) * len(batch[0]))
    return found


def record(network: Network, recorder: Recorder, *, advance: Advance) -> None:
    for batch in batches(network, recorder.sequences, length=len, read_all=False):
        network.log_probs(Rows.intact(batch), recorder.hooks(batch))
        advance(len(batch) * len(batch[0]))


def _masked(model: Model, sentences: Iterable[Sentence], advance: Advance) -> LogProbs:
    items = [(sentence.ids, position) for sentence in sentences for position in sentence.scored]
    found = defaultdict(list)
    for batch in batches(model.network, items, length=lambda item: len(item[0]), read_all=False):
        rows = Rows.masked(batch, mask_id=model.tokenizer.mask_id)
        for (ids, _), value in zip(batch, model.network.log_probs(rows).tolist(), strict=True):
            found[ids].append(value)
        advance(rows.ids.numel())
    return {ids: np.array(values) for ids, values in found.items()}
