"""The `crossed` design of patching, which compares a pair's context with that of its mirror.

A pair's mirror has another cue, which makes the other target grammatical: "the man hurt
himself/*herself" mirrors "the woman hurt herself/*himself". The model is run on the mirror's
context (the base), with activations from the pair's own context (the source). The metric is log
P(the pair's good target) - log P(its bad target).

A target of several tokens needs runs of its own: one in a causal model, and one for each token in a
masked model, which fills them in from left to right.
"""

from collections.abc import Iterator
from dataclasses import replace

from activations.network.rows import Ids, shared_start
from activations.objectives.base import Objective
from activations.tokens.alignment import Alignment, align
from activations.tokens.tokenizer import Sentence
from paradigms.mirrors import NoMirror, cross
from paradigms.pairs import Pair
from paradigms.regions import SPECIAL, Span
from probe.analyses.patching.design import Design, Read, Run, Unusable
from probe.core.statistics.arrays import indices_by


def design_crossed(pair: Pair, mirror: Pair | None, objective: Objective, couple: str) -> Design:
    """Prepare a pair for patching from its own context into that of its mirror.

    `couple` is the identifier that the two share. Raises `Unusable` if there is no mirror, or if
    the model would see the same context in both.
    """
    if mirror is None:
        absent = "its mirror is not among the pairs given"
        raise Unusable("it has no mirror" if pair.mirror is None else absent)
    try:
        right, wrong, target = cross(pair, mirror)
    except NoMirror as reason:
        raise Unusable(str(reason)) from None
    both = [align(contexts, objective.tokenizer.encode(contexts)) for contexts in (right, wrong)]
    spans = [next(r.spans for r in own.pair.regions if r.name == target) for own in both]
    # In each of the two contexts, find the tokens of the right target and those of the wrong one.
    source, base = (
        _target_tokens([own.sentences[side] for own in both], [own[side] for own in spans])
        for side in (0, 1)
    )
    merged: dict[tuple[Ids, Ids], Run] = {}
    for alignment, *places, weight in zip(both, source, base, (1.0, -1.0), strict=True):
        for run in _runs(alignment, target, (places[0], places[1]), weight, objective):
            first = merged.get((run.source, run.base))
            reads = (*first.reads, *run.reads) if first else run.reads
            merged[run.source, run.base] = replace(first or run, reads=reads)
    if any(run.source == run.base for run in merged.values()):
        erased = both[0].sentences[0].ids == both[0].sentences[1].ids
        raise Unusable(
            "the tokenizer gives it and its mirror the same context"
            if erased
            else "its cue follows its target, where a causal model cannot see it"
        )
    runs = tuple(merged.values())
    split = any(len({read.base for read in run.reads}) > 1 for run in runs)
    good, bad = both
    sentences, labels = (good.sentences[0], bad.sentences[0]), (good.labels[0], bad.labels[0])
    cut = Alignment(pair, sentences, labels, list(dict.fromkeys(good.names + bad.names)), [])
    return Design(pair, "crossed", runs, couple, split_target=split, cut=cut)


def _target_tokens(sentences: list[Sentence], spans: list[Span]) -> list[slice]:
    """Locate the tokens of the right and the wrong target word, in two sentences of one context.

    A target takes in every token that overlaps its characters or differs between the sentences. If
    one target is empty, both are extended by the next token, so that there is something to predict.
    """
    good, bad = (sentence.ids for sentence in sentences)
    if good == bad:
        raise Unusable("the tokenizer gives both targets the same tokens")
    head = shared_start(good, bad)
    tail = shared_start(good[head:][::-1], bad[head:][::-1])
    for sentence, (start, end) in zip(sentences, spans, strict=True):
        for at, span in enumerate(sentence.spans):
            if span and max(start, span[0]) < min(end, span[1]):
                head, tail = min(head, at), min(tail, len(sentence.ids) - at - 1)
    if min(len(good), len(bad)) == head + tail:
        if not tail or sentences[0].spans[-tail] is None:
            raise Unusable("one of its targets is empty, and nothing follows to stand for it")
        tail -= 1
    return [slice(head, len(ids) - tail) for ids in (good, bad)]


def _runs(
    alignment: Alignment,
    target: str,
    places: tuple[slice, slice],
    weight: float,
    objective: Objective,
) -> Iterator[Run]:
    """Yield the model inputs that measure one target word in a pair's context and in its mirror's.

    `alignment` aligns the two contexts, and `places` has the target's tokens in each. `weight` is 1
    for the pair's grammatical target and -1 for its ungrammatical one.
    """
    (source, base), (origin, place) = (s.ids for s in alignment.sentences), places
    tokens, causal = source[origin], objective.left_to_right
    if tokens != base[place]:
        raise Unusable("the tokenizer cuts its target differently in the two contexts")
    if causal and not (origin.start and place.start):
        raise Unusable("its target is its first token, which nothing predicts")
    names = [*alignment.names, SPECIAL]
    labels = [list(own) for own in alignment.labels]
    for side, (own, stretch) in enumerate(zip(labels, places, strict=True)):
        own[stretch] = [target] * len(tokens)
        if causal:
            del own[stretch.start :]
            span = alignment.sentences[side].spans[len(own) - 1]
            if span and len(own) > 1 and not alignment.pair.sentences[side][slice(*span)].strip():
                own[-1] = own[-2]  # A lone space before the target joins the region before it.
    if causal:
        used = {*labels[0], *labels[1]} - {SPECIAL}
        before = names[: names.index(target)]
        names = [name for name in names if name in before or name in used - {target}]
    origins, positions = map(indices_by, labels)
    groups = {name: (origins.get(name, []), positions.get(name, [])) for name in names}
    reads = [
        Read(origin.start + n - causal, place.start + n - causal, token, weight)
        for n, token in enumerate(tokens)
    ]
    if causal:
        yield Run.of(source[: origin.stop - 1], base[: place.stop - 1], reads, groups, causal=True)
        return
    for read in reads:
        first, _ = objective.prediction(source, read.source, origin.stop)
        second, _ = objective.prediction(base, read.base, place.stop)
        yield Run.of(first, second, [read], groups, causal=False)
