"""The description of an option, and the options that several analyses share.

An option has one name, one default and one explanation, in Python, on the command line and in a
grid's file. Its value is checked by the function that takes it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from activations.sites import SITES as SITE_NAMES


class Option(NamedTuple):
    """A keyword argument that a command, and usually also a grid, passes on.

    Attributes:
        name: The keyword.
        type: `str`, `int`, `float`, `bool` or `Path`.
        help: What it does, in whole sentences.
        default: The function's own default, or None to leave it unsaid. `...` makes it required.
        many: It takes one value or a list of them, so that its flag can be repeated.
        flags: Its flags, separated by spaces, if they are not simply made from `name`.
        choices: The values that it can take, if they are few.
        panel: The heading under which the command's help lists it.
        in_grid: Its name in a grid's file, if that is not `name`. False keeps it out of there.
    """

    name: str
    type: type
    help: str
    default: Any = None
    many: bool = False
    flags: str = ""
    choices: Sequence[str] = ()
    panel: str | None = None
    in_grid: str | bool = True


def under(panel: str, *options: Option) -> tuple[Option, ...]:
    """Have a command's help list these options under the heading `panel`."""
    return tuple(option._replace(panel=panel) for option in options)


CHOOSING = "Choosing pairs"

PARADIGMS = Option(
    "paradigms", str, "Use only this paradigm.", many=True, flags="--paradigm", panel=CHOOSING
)
PHENOMENA = Option(
    "phenomena", str, "Use only this phenomenon.", many=True, flags="--phenomenon", panel=CHOOSING
)
# A grid has one seed for all its analyses, and its worker chooses the device.
SEED = Option("seed", int, "The seed of all that is drawn at random.", 0, in_grid=False)
DEVICE = Option("device", str, "Where linear probes run: cpu, mps or cuda.", in_grid=False)
SITE = Option("site", str, f"The kind of activation: {', '.join(SITE_NAMES)}.", "resid")
SITES = SITE._replace(name="sites", default=None, many=True, flags="--site")
LAYERS = Option("layers", int, "Use only this layer.", many=True, flags="--layer")
REGIONS = Option("regions", str, "Use only this region.", many=True, flags="--region")
ALPHA = Option("alpha", float, "The exponent of length in the scores.", 0.5)
HELD_OUT = Option("held_out", float, "The share of each paradigm's pairs to test on.", 0.2)
