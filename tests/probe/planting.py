"""Stores with planted activations, whose axes are (layer, pair, side, width)."""

import numpy as np

import probe
from activations.sites import Point
from activations.store.layout import Header
from activations.store.writer import write_part
from activations.tokens.alignment import Alignment
from activations.tokens.bags import Bag


def neutral_suite(paradigms=1, size=100, *, together=3, name="custom"):
    """Every sentence is one word of its own, so the surface says nothing."""
    return probe.load_suite(
        {"suite": name, "paradigm": f"p{p}", "phenomenon": f"f{p // together}"}
        | {"good": f"g{name}{p}x{i}", "bad": f"b{name}{p}x{i}"}
        for p in range(paradigms)
        for i in range(size)
    )


def noise(suite, seed, layers=3, width=16):
    shape = layers, len(suite), 2, width
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def plant(folder, suite, model, untrained="noise", *, weights="w"):
    arrays = {"model": model}
    if untrained is not None:
        own = noise(suite, 10_000, len(model), model.shape[-1])
        arrays["untrained"] = own if isinstance(untrained, str) else untrained
    settings = {"model": {"weights": weights}, "data": suite.fingerprint, "pooling": ["mean"]}
    settings |= {"untrained_seed": None if untrained is None else 0}
    settings["layers"] = {"resid": list(range(len(model)))}
    folder.mkdir(exist_ok=True)
    write_part(
        folder,
        Header(0, 1, settings, {"model": {"name": "planted", "weights": weights, "tokenizer": ""}}),
        alignments=[Alignment(pair, (None, None), ([], []), [], []) for pair in suite],
        log_probs=[None] * 2 * len(suite),
        rows=[Bag("mean", i, side, "mean", ()) for i in range(len(suite)) for side in (0, 1)],
        arrays={
            name: {Point("resid", k): a.reshape(2 * len(suite), -1) for k, a in enumerate(values)}
            for name, values in arrays.items()
        },
        heads=lambda _: 1,
    )
    return probe.open_activations(folder)


def curves(probes, measure="accuracy"):
    return probes.frame.pivot_table(index="layer", columns="features", values=measure)
