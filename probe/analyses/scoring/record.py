"""The record of scoring, which run folders, the report, grids and the command line read."""

from pathlib import Path

from probe.analyses.components.options import ABLATION, SCREEN, WITHOUT
from probe.analyses.scoring.columns import TEXT_COLUMNS
from probe.core import options as shared
from probe.core.analysis import Analysis, Table
from probe.core.options import Option

_LINKS = ("slln_lp", "lp", "mean_lp", "pen_lp", "slor", "morcela")


# In a grid, `unigrams` and `pll` are set for each model.
LINKING = shared.under(
    "Scoring",
    Option("link", str, "How a log-probability becomes a score.", "slln_lp", choices=_LINKS),
    Option("alpha", float, "The exponent of length in slln_lp.", 0.5),
    Option("beta", float, "The weight of unigram probability in morcela."),
    Option("gamma", float, "The constant that morcela adds."),
    Option("unigrams", Path, "The unigram table that slor and morcela need.", in_grid=False),
)
REGION, PLL, EOS, PRECISION = shared.under(
    "Scoring",
    Option("region", str, "Score only the critical region, or a region of this name.", "all"),
    Option(
        "pll", str, "How a masked model scores: original or word-l2r.", "original", in_grid=False
    ),
    Option("eos", bool, "Score a causal model's end of sentence too.", False),
    Option(
        "precision",
        str,
        "With verified, score in bfloat16 or TF32, and the close pairs again in float32.",
        choices=("plain", "verified"),
    ),
)
FOR_VERDICTS = shared.under(
    "Verdicts",
    Option(
        "reference",
        str,
        "The pairs behind the verdict encoded, named as for --data. The word run takes the data's "
        "other phenomena, and none takes no reference. The default is the built-in suite of the "
        "data's language.",
        many=True,
        in_grid=False,
    ),
    Option(
        "placebos",
        str,
        "Paradigms in which both sentences are fine, to use beside the built-in ones.",
        many=True,
        in_grid=False,
    ),
)
SCORE_SAMPLE = Option(
    "score_sample",
    int,
    "Score only so many of the pairs taken from each paradigm.",
    panel=shared.CHOOSING,
    in_grid="sample",
)
_CACHING = shared.under(
    "Caching",
    Option("cache", bool, "Cache activations too.", False, in_grid=False),
    shared.SITES,
    shared.LAYERS,
    Option(
        "pooling",
        str,
        "How tokens are pooled.",
        many=True,
        choices=("mean", "last", "region", "region_last", "token"),
    ),
    Option("untrained", bool, "Cache a twin of the model with random weights too.", True),
)


RECORD = Analysis(
    name="score",
    summary="Score pairs or items, and with --cache store their activations for probing.",
    options=(
        *(*_CACHING, *LINKING, REGION, PLL, EOS, PRECISION, *FOR_VERDICTS),
        *(*WITHOUT, ABLATION._replace(in_grid=False), SCORE_SAMPLE, shared.SEED),
    ),
    tables={
        "frame": Table("scores"),
        "_tokens": Table("tokens", detail=True, repetitive=TEXT_COLUMNS),
    },
    function="probe.analyses.scoring.score:score",
    screen=SCREEN,
    result="probe.analyses.scoring.result:Scores",
    presenter="probe.analyses.scoring.section:ScoresPresenter",
)
