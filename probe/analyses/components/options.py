"""The options that name what to knock out, which `score` and `knockout` share."""

from pathlib import Path

from probe.core.options import Option, under

PARTS = under(
    "Knocking out",
    Option(
        "heads",
        str,
        "Knock out this head, given by layer and number, as in 3.4.",
        many=True,
        flags="--head",
    ),
    Option("neurons", str, "Knock out this neuron, as in 3.250.", many=True, flags="--neuron"),
    Option(
        "directions",
        Path,
        "Knock out the direction in this file.",
        many=True,
        flags="--direction",
        in_grid=False,
    ),
    Option(
        "circuit",
        Path,
        "Knock out the edges of the circuit in this file.",
        flags="--circuit",
        in_grid=False,
    ),
)
[ABLATION] = under(
    "Knocking out",
    Option(
        "ablation",
        str,
        "What stands in for a part that is knocked out. The default is its mean over the data.",
        choices=("zero", "mean"),
    ),
)
WITHOUT = tuple(
    own._replace(name=f"without_{own.name}", flags=f"--without{own.flags[1:]}", in_grid=False)
    for own in PARTS
)
SCREEN = "probe.analyses.components.removal:screen"
