"""Linking functions: from a sentence's log-probability and length to its score."""

import math
from numbers import Real
from typing import Literal, get_args

import numpy as np
import pandas as pd

from paradigms.errors import OptionError, one_of

Link = Literal["slln_lp", "lp", "mean_lp", "pen_lp"]
LINKS: tuple[Link, ...] = get_args(Link)


def check_link(link: str, alpha: float) -> Link:
    if not isinstance(alpha, Real) or not 0 <= alpha <= 1:
        raise OptionError(f"alpha must be between 0 (summed LP) and 1 (mean LP), not {alpha!r}.")
    return one_of("link", link, LINKS)


def judge(frame: pd.DataFrame, link: Link, alpha: float) -> pd.DataFrame:
    """Add scores and outcomes to a frame that has `lp_*` and `tokens_*`.

    A pair is correct only if good > bad. A tie is counted apart, and is not correct.
    """
    link = check_link(link, alpha)
    good, bad = (
        frame[f"lp_{side}"] / _divisor(link, frame[f"tokens_{side}"], alpha)
        for side in ("good", "bad")
    )
    return frame.assign(
        link=link,
        alpha=float(alpha) if link == "slln_lp" else math.nan,
        score_good=good,
        score_bad=bad,
        outcome=np.select([good > bad, good < bad], ["correct", "wrong"], "tie"),
    )


def _divisor(link: Link, tokens: pd.Series, alpha: float) -> pd.Series:
    if link == "pen_lp":
        return ((5 + tokens) / 6) ** 0.8
    return tokens ** {"lp": 0.0, "mean_lp": 1.0, "slln_lp": float(alpha)}[link]
