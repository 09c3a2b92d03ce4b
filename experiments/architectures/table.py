"""Write the manual's page of architectures from the results of the sweep."""

import csv
from pathlib import Path

import transformers

_ROOT = Path(__file__).parents[2]
RESULTS = _ROOT / "experiments" / "results" / "architectures.csv"
PAGE = _ROOT / "docs" / "supported-models.md"
_SHORTCUTS = {"head": "output layer", "prefixes": "prefixes"}
_TEXT = """# Supported models

This page lists every architecture in the causal and masked auto classes of transformers {version},
and every encoder-decoder of text, by its `model_type`. `python -m experiments.architectures` writes
it, on a CPU in float32.

The script builds a model of 4 blocks with random weights, biases and norms, saves it, and loads the
folder with default options. It scores four sentences of 3 to 14 words together, and compares each
token and each sentence with a plain forward pass. It caches the residual stream, and compares each
site, and a patch of each, with plain torch hooks. Attention windows are set to 8 tokens. It then
runs each [analysis of mechanisms](mechanisms.md) that the model accepts, and checks an outcome that
is known in advance: the lens ends in the usual score, attributions add up, attention sums to 1, and
all edges together restore the whole gap.

| Outcome | Architectures |
|---|---|
| Score within 0.001 nats of plain transformers | {scores} of the {built} that were built |
| Of those, offer `resid` | {resid} |
| Of those, offer `attn`, `mlp` and `head` in every block | {inner} |
| Of those, offer the lens | {lens} |
| Of those, offer direct attribution | {attribution} |
| Of those, offer attention patterns | {attention} |
| Of those, offer queries, keys, values and circuits | {circuit} |
| Refused, with the cause | {refused} |
| Give a wrong score or activation | {wrong} |
| Not built, so untested | {unbuilt} |

A real checkpoint is [checked when it loads](models.md#what-is-refused), and its settings may give
it another back end or other sites than the tiny model had.

## Scored

A star marks a [site](models.md#sites-and-layers) that only some blocks have. The last column lists
the [shortcuts](models.md#what-is-run-more-slowly) that were taken.

| Type | Kind | Back end | Sites | Mechanisms | Shortcuts |
|---|---|---|---|---|---|
{scored}

## Refused

| Type | Kind | Message |
|---|---|---|
{refusals}

## Not built

The script could not make a tiny model of these that plain transformers runs on token ids:
{missing}.
"""


def read(path: Path = RESULTS) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def has_inner_sites(row: dict[str, str]) -> bool:
    return {"attn", "mlp", "head"} <= set(row["sites"].split())


def page(rows: list[dict[str, str]], version: str = transformers.__version__) -> str:
    rows = sorted(rows, key=lambda row: (row["name"], row["kind"]))
    scores, refused, wrong, unbuilt = (
        [row for row in rows if row["outcome"] == outcome]
        for outcome in ("scores", "refused", "wrong", "not built")
    )
    return _TEXT.format(
        version=".".join(version.split(".")[:2]),
        built=len(rows) - len(unbuilt),
        scores=len(scores),
        resid=sum(bool(row["sites"]) for row in scores),
        inner=sum(map(has_inner_sites, scores)),
        **{
            name: sum(name in row["mechanisms"].split() for row in scores)
            for name in ("lens", "attribution", "attention", "circuit")
        },
        refused=len(refused),
        wrong=len(wrong),
        unbuilt=len(unbuilt),
        scored="\n".join(map(_scored, scores)),
        refusals="\n".join(_line(row, row["cause"]) for row in refused),
        missing=", ".join(f"`{row['name']}` ({row['kind']})" for row in unbuilt),
    )


def _scored(row: dict[str, str]) -> str:
    sites = ", ".join(row["sites"].replace("*", r"\*").split())
    shortcuts = ", ".join(_SHORTCUTS[name] for name in row["shortcuts"].split())
    cells = sites, ", ".join(row["mechanisms"].split()), shortcuts
    return _line(row, row["backend"], *(cell or "none" for cell in cells))


def _line(row: dict[str, str], *cells: str) -> str:
    return "| " + " | ".join([f"`{row['name']}`", row["kind"], *cells]) + " |"
