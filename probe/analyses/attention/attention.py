"""The public function `probe.attention`, which measures and blocks attention between regions."""

from collections.abc import Iterable, Sequence

import pandas as pd

from activations.models.model import Model
from activations.network.turns import in_turn
from activations.tokens.alignment import Alignment, align
from paradigms.errors import OptionError, suggest, whole_number
from paradigms.loading import load_suite
from paradigms.suite import Suite
from probe.analyses.attention.blocking import Blocking
from probe.analyses.attention.masses import mass_table, token_table
from probe.analyses.attention.record import WINDOW
from probe.analyses.attention.result import Attention
from probe.analyses.patching.design import Design, DesignName
from probe.analyses.patching.planning import plan
from probe.core.forecast import forecast
from probe.core.progress import announce, progress_bar
from probe.core.results import provenance, skipped_frame
from probe.storage.journal import Journal
from probe.storage.saving import Out, run_and_save


@in_turn
def attention(
    model: Model,
    suite: Suite,
    *,
    layers: int | Iterable[int] | None = None,
    example: str | None = None,
    knock_out: bool = True,
    from_regions: str | Iterable[str] | None = None,
    to_regions: str | Iterable[str] | None = None,
    window: int = WINDOW,
    design: DesignName | None = None,
    out: Out = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Attention:
    """Measure how much each head attends from one region to another, and test what that is for.

    Attention is measured on the whole good sentence and on the whole bad one. A weight alone is no
    finding, since a head can attend to a word and take nothing from it. So attention is also
    knocked out (Geva et al. 2023): one region is forbidden to attend to another, in every head of a
    window of layers. The result is the share of the model's preference that is lost.

    Args:
        model: A neural model from `load_model`.
        suite: The pairs, or anything that `load_suite` takes. Each paradigm is treated on its own.
        layers: The layers to measure and block, counted from 0. The default is all of them.
        example: The id of the pair whose attention is kept token by token. The default is the first
            pair of each paradigm.
        knock_out: Whether to block attention too. That costs up to two passes for each pair, window
            and two regions.
        from_regions: The regions whose attention is blocked, each in turn. "all" is every token.
            The default is "prediction", the token at which the model's choice is read.
        to_regions: The regions to which attention is blocked, each in turn. The default is all of
            them. A token may always attend to itself.
        window: How many layers in a row are blocked together. All the layers are blocked too.
        design: Which two inputs measure the preference, as in `patch`. Pairs with no regions of
            their own get those of this design.
        out: A run folder to add the results to. An interrupted run resumes from it.
        overwrite: Whether to replace the earlier results of this analysis in `out`.
        progress: Whether to show an estimate of the time needed, and a progress bar.

    Returns:
        An `Attention`. Printing it shows which attention each paradigm needs.

    Example:
        >>> found = probe.attention(model, suite["anaphor_gender"], to_regions="subject")
        >>> found.frame.query("from_region == 'pronoun' and to_region == 'subject'")
        >>> figure = found.plot()
    """
    model, suite = Model.current(model), load_suite(suite)
    model.network.widths(points := model.network.points(["pattern"], layers))
    window = whole_number("The window", window, minimum=1)
    if not knock_out and (from_regions, to_regions, window) != (None, None, WINDOW):
        raise OptionError(
            "Regions and a window say what to knock out: leave them out, or knock out."
        )
    planned = plan(suite, model.objective, design=design, analysis="attention", among=suite)
    designs = {own[0].pair.key[:2]: own for own in planned.paradigms}
    paradigms = {
        key: _cut(model, suite.take(indices), designs.get(key, []))
        for key, indices in suite.groups("paradigm").items()
    }
    known = [one.pair.pair_id for own in paradigms.values() for one in own]
    if example is not None and str(example) not in known:
        raise OptionError(f"No pair has the id {example!r}: {suggest(str(example), known)}")
    blocked = planned.paradigms if knock_out else []
    blocking = Blocking(model, blocked, [p.layer for p in points], from_regions, to_regions, window)
    measured = {one.pair.key for own in paradigms.values() for one in own}
    skipped = [
        (*row[:-1], "it has no knock-out, since " * (row[1:-1] in measured) + row[-1])
        for row in planned.skipped
        if knock_out or row[1:-1] not in measured
    ]

    def run(journal: Journal) -> Attention:
        tables: dict[str, list[pd.DataFrame]] = {"frame": [], "tokens": [], "knockouts": []}
        if progress:
            announce(forecast(model, {"blocking attention": blocking.work}))
        with progress_bar("Attention", blocking.work + len(measured), show=progress) as advance:
            for key, own in paradigms.items():
                shown = next((one for one in own if one.pair.pair_id == str(example)), own[0])
                found = {"frame": mass_table(model, own, points)}
                advance(len(own))
                found["tokens"] = token_table(model, shown, points)
                found["knockouts"] = blocking.table(key, journal, advance)
                how = {"design": str(designs[key][0].name) if key in designs else "none"}
                how["sample"] = Suite(one.pair for one in own).fingerprint
                for name, table in found.items():
                    names = pd.DataFrame({"suite": key[0], "paradigm": key[1]}, table.index)
                    tables[name].append(names.join(table).assign(**how))
        return Attention(
            **{name: pd.concat(own, ignore_index=True) for name, own in tables.items()},
            skipped=skipped_frame(skipped),
            provenance=provenance(model.provenance, suite, window=window, design=design),
        )

    return run_and_save(run, "attention", model, suite, out, overwrite, progress)


def _cut(model: Model, pairs: Suite, designs: Sequence[Design]) -> list[Alignment]:
    """Cut one paradigm's sentences into regions: their own, unless the design has found others."""
    found = [own.cut for own in designs if own.cut]
    alignments = [align(pair, model.tokenizer.encode(pair)) for pair in pairs]
    names = {name for own in alignments for name in own.names}
    return alignments if all(names.issuperset(own.names) for own in found) else found
