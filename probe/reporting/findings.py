"""The table of findings, which joins each paradigm's accuracy, probe and patching in one row."""

from operator import add
from typing import Any

import pandas as pd

from probe.analyses.patching.maps import leading_maps
from probe.analyses.patching.result import Effects
from probe.analyses.probing.result import Probes
from probe.analyses.probing.wording import verdict_text
from probe.core.phrases import share_text
from probe.storage.run import Run

_KEY = ["suite", "paradigm"]
_PROBING = ["probed", "probe", "peak_layer", "untrained", "surface", "verdict", "onset_layer"]
_REFERENCE = ["alignment", "placebo", "rule"]
_COLUMNS = [*_KEY, "pairs", "accuracy", "low", "high", "ties", *_PROBING, "patching", *_REFERENCE]
_IN_REPORT = {
    "Scored": "Pairs scored",
    "Probe (layer)": "Probe (its best layer)",
    "Untrained": "Probe, untrained",
    "Surface": "Probe, surface",
    "Alignment (placebos)": "Alignment (best placebo)",
}
# What to say with the table, for each column that it may have.
LEGENDS = {
    "Accuracy [95%]": "Accuracy is the share of pairs whose good sentence the model prefers.",
    "Verdict": "A probe counts only where it beats its two baselines, and then shows at most that "
    "a contrast is decodable. A contrast is encoded where its alignment is clearly beyond the "
    "best placebo's. It is “reversed” if the good sentences are the ones that look like errors.",
    "Patching": "A region “carries” the contrast where patching it alone restores a third or more "
    "of the gap.",
}


def legend(text: pd.DataFrame) -> str:
    """Explain a table of findings that has been written as text."""
    return " ".join(own for name, own in LEGENDS.items() if name in text)


def findings(run: Run) -> pd.DataFrame:
    """Give a row for each paradigm. If it was probed or patched in several ways, one is shown."""
    scores, probes, effects = map(run.results.get, ("score", "sweep", "patch"))
    items: Any = run.results.get("surprisal")
    predicts = items and len(items.predictions) and not scores
    tables = [
        *([scores.accuracy("paradigm")] if scores else []),
        *([items.accuracy().rename(columns={"items": "pairs"})] if predicts else []),
        *([_probing(probes)] if probes else []),
        *([_patching(effects)] if effects else []),
    ]
    rows: dict[tuple[str, str], dict[str, object]] = {}
    for table in tables:
        for row in table.to_dict("records"):
            rows.setdefault((row["suite"], row["paradigm"]), {}).update(row)
    frame = pd.DataFrame(list(rows.values()), columns=_COLUMNS).astype(dict.fromkeys(_KEY, str))
    frame = run.phenomena[[*_KEY, "phenomenon"]].drop_duplicates(_KEY).merge(frame, on=_KEY)
    return frame.astype(
        dict.fromkeys(("pairs", "ties", "peak_layer", "onset_layer", "rule"), "Int64")
    )


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Write the findings as a table of text, for the terminal and the report."""
    frame = frame.reindex(columns=_COLUMNS)  # Older tables have fewer.

    def text(template: str, *names: str) -> list[str]:
        rows = frame[list(names)].itertuples(index=False)
        return ["–" if any(map(pd.isna, row)) else template.format(*row) for row in rows]

    several = frame["suite"].nunique() > 1
    how = ["" if pd.isna(own) or own == "resid, mean" else f" {own}" for own in frame["probed"]]
    columns = {
        "Paradigm": text("{}/{}" if several else "{1}", "suite", "paradigm"),
        "Scored": text("{}", "pairs"),
        "Accuracy [95%]": map(share_text, frame["accuracy"], frame["low"], frame["high"]),
        "Probe (layer)": map(add, text("{:.2f} ({})", "probe", "peak_layer"), how),
        "Untrained": text("{:.2f}", "untrained"),
        "Surface": text("{:.2f}", "surface"),
        "Alignment (placebos)": text("{:z.2f} ({:.2f})", "alignment", "placebo"),
        "Verdict": map(verdict_text, frame["verdict"], frame["onset_layer"], frame["rule"]),
        "Patching": text("{}", "patching"),
    }
    return pd.DataFrame({name: list(own) for name, own in columns.items()}, index=frame.index)


def for_report(frame: pd.DataFrame, run: Run) -> pd.DataFrame:
    """Do as `as_text`, with each figure's baseline, and without the columns that are empty."""
    text, scores = as_text(frame), run.results.get("score")
    if scores:
        rows = frame[_KEY].merge(scores.accuracy("paradigm"), on=_KEY, how="left")
        text.insert(3, "Guessing", ["–" if pd.isna(own) else "0.50" for own in rows["accuracy"]])
        text.insert(4, "People", ["–" if pd.isna(own) else f"{own:.2f}" for own in rows["human"]])
    return text.loc[:, (text != "–").any()].rename(columns=_IN_REPORT)


def _probing(probes: Probes) -> pd.DataFrame:
    best = probes.leading.query("scope == 'paradigm'")
    how = best[["probe", "site", "position"]].to_numpy()
    probed = [", ".join(own).removeprefix("logistic, ") for own in how]
    best = best.assign(paradigm=best["scope_name"], probe=best["model"], probed=probed)
    return best[[*_KEY, *_PROBING, *_REFERENCE]]


def _patching(effects: Effects) -> pd.DataFrame:
    rows = [(*key, found.summary) for key, found in leading_maps(effects.frame).items()]
    return pd.DataFrame(rows, columns=[*_KEY, "patching"])
