"""Work out from the stored tables what the first half found, and what the second confirmed."""

from collections.abc import Iterator, Mapping

import pandas as pd

import probe
from experiments.study.config import Config
from experiments.study.data import HALVES, PHENOMENA, phenomenon_of
from experiments.study.tables import Stored


def head_effects(heads: pd.DataFrame, half: str, phenomenon: str) -> pd.Series:
    """Give each head's mean effect over a phenomenon's paradigms, from the largest down."""
    own = heads[(heads["suite"] == half) & heads["paradigm"].str.startswith(f"{phenomenon}_")]
    names = [f"{layer:.0f}.{head:.0f}" for layer, head in own[["layer", "head"]].to_numpy()]
    return own["effect"].groupby(names).mean().dropna().sort_values(ascending=False, kind="stable")


def own_edges(name: str, circuits: Mapping[str, probe.Circuit]) -> tuple[str, ...]:
    """Give the edges of a paradigm's circuit that no circuit of another phenomenon has."""
    others = (own for key, own in circuits.items() if phenomenon_of(key) != phenomenon_of(name))
    shared = {edge for own in others for edge in own.edges}
    return tuple(edge for edge in circuits[name].edges if edge not in shared)


def onsets(stored: Stored) -> pd.DataFrame:
    """List the crossed paradigms that are encoded in a half, with the first such `layer`."""
    rows = stored("verdicts").query("scope == 'paradigm' and split == 'pair'")
    rows = rows.rename(columns={"scope_name": "paradigm", "onset_layer": "layer"})
    return rows.query("verdict == 'encoded'")[["model", "suite", "paradigm", "layer"]]


def known(stored: Stored) -> pd.DataFrame:
    """List the paradigms that are clearly above chance in a half, also on their pairs with 把."""
    keys = ["model", "suite", "paradigm"]
    sides = stored("sides").rename(columns={"side": "paradigm"})
    rows = pd.concat([stored("accuracy"), sides]).query("suite in @HALVES")
    return rows.groupby(keys, sort=False)["low"].min().reset_index().query("low > 0.5")[keys]


def lens_onsets(stored: Stored) -> pd.DataFrame:
    """List the paradigms that have an onset under the lens in both halves, with both layers."""
    rows = stored("lens_onsets").pivot_table("onset", ["model", "paradigm"], "suite")
    return rows.reindex(columns=HALVES).dropna().astype(int).reset_index()


def located(stored: Stored) -> pd.DataFrame:
    """Give each map's `outcome`: it is located if some region carries the contrast."""
    rows = stored("maps")
    words = {True: "located by patching", False: "not located"}
    outcome = rows["finding"].str.contains("carries").map(words)
    return rows[["model", "suite", "paradigm"]].assign(outcome=outcome)


def at_the_target(stored: Stored) -> pd.DataFrame:
    """Keep the effects at the target, or in a causal model at the region just before it.

    Maps in which a token changes position are left out.
    """
    steady = stored("maps").query("suite in @HALVES and design == 'crossed' and shifted_pairs == 0")
    rows, found = stored("effects").merge(steady[["model", "suite", "paradigm"]]), []
    examples = {pair.paradigm: pair for pair in probe.load_suite("zh_crossed", sample=2)}
    for (_, name), own in rows.groupby(["model", "paradigm"], sort=False):
        pair, patched = examples[str(name)], set(own["region"])
        regions = [region.name for region in pair.regions]
        before = [
            region for region in regions[: regions.index(str(pair.target)) + 1] if region in patched
        ]
        found.append(own[(own["region"] == before[-1]) & ~own["fixed"].astype(bool)])
    return pd.concat(found) if found else rows


def replication(stored: Stored) -> pd.DataFrame:
    """Name the paradigms of which each claim holds in both halves, or in only one."""
    claims = {"known": known(stored), "encoded": onsets(stored)}
    claims["the cue moves the choice"] = stored("maps").query("gap_low > 0")
    return pd.DataFrame(row for claim, rows in claims.items() for row in _halves(claim, rows))


def _halves(claim: str, rows: pd.DataFrame) -> Iterator[dict[str, object]]:
    for model, own in rows.groupby("model", sort=False):
        for name in PHENOMENA:
            mine = own[own["paradigm"].str.startswith(f"{name}_")]
            first, second = (set(mine["paradigm"][mine["suite"] == half]) for half in HALVES)
            sets = {"both": first & second, "first": first - second, "second": second - first}
            named = {key: " ".join(sorted(found)) for key, found in sets.items()}
            row = {"claim": claim, "model": model, "phenomenon": name}
            yield row | {"replicated": len(sets["both"]), "claimed": len(first)} | named


def chosen_heads(stored: Stored, config: Config) -> pd.DataFrame:
    """Name each phenomenon's top heads in each half, strongest first."""
    rows = []
    for model, heads in stored("heads").groupby("model", sort=False):
        count = config.sizes_for(str(model)).heads
        for name in PHENOMENA:
            tops = {half: head_effects(heads, half, name).index[:count] for half in HALVES}
            row = {
                "model": model,
                "phenomenon": name,
                "again": len(set.intersection(*map(set, tops.values()))),
            }
            rows.append(row | {half: " ".join(own) for half, own in tops.items()})
    return pd.DataFrame(rows)
