"""What a release's files hold, as the public API reads them."""

import numpy as np
import pandas as pd

import probe


def contents(folder):
    """For each table, column and array, its length and its sum or its distinct texts."""
    run, store = probe.open_run(folder / "run"), probe.open_activations(folder / "run")
    tables = {"findings": run.frame, "skipped": run.skipped, "stored pairs": store.frame}
    for name in (
        "scores",
        "probes",
        "transfer",
        "effects",
        "faithfulness",
        "interchange",
        "erasure",
    ):
        tables[name] = getattr(run, name).frame
    tables |= {"tokens": run.scores.tokens, "pair_effects": run.effects.per_pair}
    tables |= {name: getattr(run.probes, name) for name in ("verdicts", "neurons", "information")}
    tables["slor"] = run.scores.accuracy(link="slor", unigrams=folder / "unigrams.json")
    curves, grid = probe.open_curves(folder / "curves"), probe.open_grid(folder / "grid")
    for name in ("frame", "accuracy", "summary", "probes", "effects"):
        tables[f"curves {name}"] = getattr(curves, name)
    tables |= {f"grid {name}": own for name, own in {"units": grid.frame, **grid.tables}.items()}
    tables["generated"] = probe.generate(folder / "templates", pairs=4).frame
    if folder.name != "v1":
        tables |= _since_the_second(folder)
    found = {f"{name}: {c}": _digest(own[c]) for name, own in tables.items() for c in own.columns}
    for features in store.features:
        for position in store.positions:
            array = store.read(layer=1, position=position, features=features)
            found[f"store: {features}, {position}"] = [array.size, float(np.nansum(np.abs(array)))]
    weights = probe.load_direction(folder / "direction.json").weights
    return found | {"direction": [len(weights), float(np.abs(weights).sum())]}


def _since_the_second(folder):
    """The tables of the analyses and files that the first release did not have."""
    run, items = (probe.open_run(folder / name) for name in ("run", "items"))
    names = "directions", "lens", "attention", "knockouts", "circuits", "paths"
    results = {name: getattr(run, name) for name in names}
    results |= {name: getattr(items, name) for name in ("surprisals", "regression")}
    tables = {
        f"{name} {field}": own
        for name, result in results.items()
        for field, own in vars(result).items()
        if isinstance(own, pd.DataFrame)
    }
    edges = probe.load_circuit(folder / "circuit.json").edges
    return tables | {"circuit file": pd.DataFrame({"edge": edges})}


def _digest(column):
    known = column.dropna()
    if column.dtype.kind in "biuf":
        return [len(known), float(known.astype(float).abs().sum())]
    return [len(known), *sorted(set(map(str, known)))[:3]]
