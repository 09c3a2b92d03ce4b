"""For each phenomenon, in plain words: does the model know it, and is it encoded, and where?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from paradigms.regions import ALL
from probe.analyses.patching.maps import leading_maps
from probe.analyses.patching.section import restored
from probe.analyses.probing.wording import answer, described
from probe.core.phrases import names_text
from probe.storage.run import Run

QUESTIONS = {
    "known": "Does the model know it?",
    "decodable": "Is it encoded, and from which layer?",
    "restored": "Where does patching restore it?",
}
_KEY = ["suite", "phenomenon"]
CHANCE, _HIGH = 0.5, 0.75


def answers(run: Run) -> pd.DataFrame:
    """Answer the `QUESTIONS` for each phenomenon, as far as the run's analyses can."""
    phenomena = run.phenomena
    scores, probes, effects = map(run.results.get, ("score", "sweep", "patch"))
    rows = []
    overall = dict(iter(scores.accuracy("phenomenon").groupby(_KEY))) if scores else {}
    pairs = dict(iter(scores.frame.groupby(_KEY))) if scores else {}
    accuracy = scores.accuracy("paradigm") if scores else phenomena[:0]
    verdicts = (
        described(probes) if probes else pd.DataFrame(columns=["suite", "scope", "scope_name"])
    )
    maps = leading_maps(effects.frame) if effects else {}
    for (suite, name), own in phenomena.groupby(_KEY, sort=False):
        row, names = {"suite": suite, "phenomenon": name}, list(own["paradigm"])
        if (suite, name) in overall:
            each = accuracy[(accuracy["suite"] == suite) & accuracy["paradigm"].isin(names)]
            row["known"] = " ".join(_known(overall[suite, name].iloc[0], each, pairs[suite, name]))
        theirs = verdicts[verdicts["suite"] == suite]
        across = theirs[(theirs["scope"] == "phenomenon") & (theirs["scope_name"] == name)]
        within = theirs[(theirs["scope"] == "paradigm") & theirs["scope_name"].isin(names)]
        if len(across) or len(within):
            row["decodable"] = answer(across, within)
        if patched := [maps[suite, paradigm] for paradigm in names if (suite, paradigm) in maps]:
            row["restored"] = " ".join(restored(patched))
        rows.append(row)
    table = pd.DataFrame(rows, columns=[*_KEY, *QUESTIONS], dtype="string")
    return table.dropna(subset=list(QUESTIONS), how="all", ignore_index=True)


def _known(overall: pd.Series, each: pd.DataFrame, pairs: pd.DataFrame) -> Iterator[str]:
    """Say whether the model knows a phenomenon, from its accuracy `overall` and on `each` paradigm.

    A tie is no preference for the bad sentence, so ties are never a reason to answer no. The answer
    is hedged where choosing by the number of tokens alone would do as well.
    """
    tied = each["ties"] / each["pairs"]
    above, below = each["low"] > CHANCE, each["high"] + tied < CHANCE
    lead = (
        np.sign(pairs["tokens_bad"] - pairs["tokens_good"]).groupby(pairs["paradigm"]).mean().mean()
    )
    by_length, most = (1 + abs(lead)) / 2, overall["high"] + tied.mean()
    if overall["low"] <= CHANCE:
        if most >= CHANCE:
            yield "Not shown."
        else:
            yield "No." if most < 1 - by_length else "Wrong, perhaps by length alone."
    elif overall["low"] <= by_length:
        yield "Perhaps by length alone."
    else:
        yield (
            "At least in part." if overall["low"] < _HIGH else "Yes." if above.all() else "Mostly."
        )
    yield (
        f"Its accuracy on {overall['pairs']:,} {'pair' if overall['pairs'] == 1 else 'pairs'}"
        + f", by the region {overall['region']}" * (overall["region"] != ALL)
        + ", averaged over paradigms," * (len(each) > 1)
        + f" is {overall['accuracy']:.0%}"
        + f" (95% interval {overall['low']:.0%} to {overall['high']:.0%})"
        + f", with {overall['ties']:,} tied" * bool(overall["ties"])
        + "."
    )
    suspect = CHANCE < overall["low"] <= by_length or 1 - by_length <= most < CHANCE
    if suspect or by_length >= CHANCE + 0.05:
        rules = {"fewer": (1 + lead) / 2, "more": (1 - lead) / 2}
        which = "fewer" if (lead > 0) == (overall["accuracy"] >= CHANCE) else "more"
        yield f"Always choosing the sentence with {which} tokens would give {rules[which]:.0%}."
    if len(each) > 1:
        rest = {"clearly below it on": below, "undecided on": ~above & ~below}
        others = (
            f"; {how} {names_text(each['paradigm'][at])}" for how, at in rest.items() if at.any()
        )
        share = f"{above.sum()} of {len(each)} paradigms"
        yield f"It is clearly above chance on {share}{''.join(others)}."
