"""Write the paragraph that says how a run's results were made, with its references."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from paradigms.benchmarks.catalogue import BENCHMARKS
from paradigms.generating import is_built_in
from probe.core.phrases import quoted, range_text
from probe.storage.run import Run

_USES = dict.fromkeys(("score", "surprisal"), "The model scored")
_USES |= {"sweep": "Probing used", "patch": "Patching used", "lens": "The lens used"}
_USES |= {"attention": "Attention was measured on", "knockout": "Knock-outs were scored on"}
_USES |= {"circuit": "Circuits were tested on", "faithfulness": "Faithfulness was tested on"}
_USES |= {"interchange": "Directions were tested on", "erase": "Erasure was tested on"}
_USES |= {"path": "Single edges were patched on"}


class Methods(NamedTuple):
    """The paragraph on methods, and the full reference of each work that it or the data cites."""

    text: str
    references: list[str]


def methods(run: Run) -> Methods:
    """Join the sentences of each analysis, and list only the works that those sentences cite."""
    text = " ".join(_sentences(run))
    known = (entry for own in run.presenters().values() for entry in own.references.items())
    cited = {reference for name, reference in known if name in text}
    data = {BENCHMARKS[name].citation for name in _benchmarks(run)}
    return Methods(text, sorted(cited | data))


def limits(run: Run) -> Iterator[str]:
    """Say what the findings cannot show, whatever their figures are."""
    yield "The findings hold for this model and these sentence patterns. Others may differ."
    if _has_built_in(run):
        yield "A language model wrote and labelled pairprobe's own pairs. No speaker checked them."
    if "sweep" in run.results:
        yield "That a layer holds a contrast does not show that the model uses it there."
    if "patch" in run.results:
        yield (
            "To find which word decides, what the model computes for a word is copied from one "
            "sentence into another. That shows that the word is enough to move its choice, and not "
            "that it is needed."
        )


def _has_built_in(run: Run) -> bool:
    return any(map(is_built_in, run.phenomena["suite"], run.phenomena["paradigm"]))


def _data(run: Run) -> Iterator[str]:
    """Say which data were used, and how much of them each analysis took."""
    parts = []
    for suite, own in run.phenomena.groupby("suite", sort=False):
        cited = f" ({_short(BENCHMARKS[suite].citation)})" if suite in _benchmarks(run) else ""
        paradigms, phenomena = own["paradigm"].nunique(), own["phenomenon"].nunique()
        kinds = f"{phenomena} {'phenomenon' if phenomena == 1 else 'phenomena'}"
        parts.append(f"{paradigms} paradigm{'s' * (paradigms > 1)} on {kinds} from {suite}{cited}")
    yield f"The data were {', and '.join(parts)}."
    for name, result in run.results.items():
        if (counts := _pairs_by_paradigm(name, result.frame)) is not None and len(counts):
            seed = result.provenance["settings"].get("seed")
            yield (
                f"{_USES.get(name, f'The analysis {name} used')} {counts.sum():,} "
                f"{'items' if name == 'surprisal' else 'pairs'}"
                + f", {range_text(counts)} from each of {len(counts)} paradigms" * (len(counts) > 1)
                + f" (seed {seed})" * (seed is not None)
                + "."
            )


def _pairs_by_paradigm(name: str, frame: pd.DataFrame) -> pd.Series | None:
    if "scope" in frame:
        frame = frame[frame["scope"] == "paradigm"].assign(paradigm=frame["scope_name"])
    if not {"suite", "paradigm"} <= {*frame}:
        return None
    groups = frame.groupby(["suite", "paradigm"])
    if name in ("score", "surprisal"):
        return groups["pair_id" if name == "score" else "item"].nunique()
    return groups["pairs"].max().dropna().astype(int) if "pairs" in frame else None


def _benchmarks(run: Run) -> list[str]:
    scores = run.results.get("score") or run.results.get("surprisal")
    suites = scores.provenance["benchmarks"] if scores else run.phenomena["suite"].unique()
    return [name for name in suites if name in BENCHMARKS]


def _short(reference: str) -> str:
    """Cite a work as in "Xiang et al. 2021", given its full reference."""
    authors, _, rest = reference.partition(" (")
    return f"{authors.partition(',')[0]}{' et al.' * (',' in authors)} {rest[:4]}"


def _sentences(run: Run) -> Iterator[str]:
    model, version = run.manifest["model"], run.manifest["libraries"]["pairprobe"]
    revision = f" (revision {model['revision']})" if model["revision"] else ""
    yield f"{model['name']}{revision} was run in {model['dtype']} with pairprobe {version}."
    yield from _context(model)
    yield from _data(run)
    if _has_built_in(run):
        yield "pairprobe's built-in pairs are model-labelled, and not validated by speakers."
    for presenter in run.presenters().values():
        yield from presenter.methods()
    if run.results.keys() - {"score", "surprisal"}:
        yield "Layer k of the residual stream is the input of block k, so 0 is the embeddings."


def _context(model: Mapping[str, Any]) -> Iterator[str]:
    """Say what came before each sentence."""
    if model["kind"] == "encoder-decoder":
        read = quoted(model["context"]) if "context" in model else "an empty text"
        yield f"Its encoder read {read}, and its decoder was scored and analysed."
        return
    if start := model.get("bos_token"):
        yield f"Its input started with the token {start}."
    elif model.get("bos") == "none":
        unscored = "" if "context" in model else ", so a sentence's first token was not scored"
        yield f"Its input had no start token{unscored}."
    if model.get("chat"):
        yield (
            "Each sentence was the assistant's reply in the model's chat template, after the "
            f"unscored text {quoted(model['context'])}."
        )
    elif "context" in model:
        yield f"Each sentence followed the unscored prefix {quoted(model['context'])}."
