"""Spell out one pair of a paradigm as it was patched, so that a reader can see its regions."""

import json
from collections.abc import Sequence

from activations.network.rows import Ids
from activations.tokens.tokenizer import Tokenizer
from paradigms.regions import SPECIAL
from probe.analyses.patching.columns import BLANK
from probe.analyses.patching.design import Design


def example(designs: Sequence[Design], tokenizer: Tokenizer) -> dict[str, str]:
    """Describe one of the pairs, as a row of a table.

    `regions` lists in JSON each region's name, its text in the grammatical input, and its text in
    the other one. `right` and `wrong` are the two words that the metric compares, if any.
    """
    design = next((own for own in designs if not own.shifted), designs[0])
    design = design.reversed() if design.runs[0].noising else design
    run, spaced = design.runs[0], any(" " in text for text in design.pair.sentences)
    source, base = list(run.source), list(run.base)
    for read in run.reads if design.compares_sentences and not run.causal else ():
        source[read.source] = base[read.base] = read.token  # Each token is masked in its turn.

    def text(ids: Ids | list[int]) -> str:
        found = tokenizer.text_of(ids)
        found = found if run.causal else found.replace(tokenizer.token_of(tokenizer.mask_id), BLANK)
        return found if spaced else found.replace(" ", "")

    rows = [
        (name, text([source[at] for at in origins]), text([base[at] for at in places]))
        for name, (origins, places) in run.groups.items()
        if name != SPECIAL
    ]
    reads = [] if design.compares_sentences else [own for run in design.runs for own in run.reads]
    right, wrong = ([own.token for own in reads if own.weight * sign > 0] for sign in (1, -1))
    shown = {"pair_id": design.pair.pair_id, "regions": json.dumps(rows, ensure_ascii=False)}
    return shown | {"right": text(right), "wrong": text(wrong)}
