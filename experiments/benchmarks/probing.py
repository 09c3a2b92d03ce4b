"""Time a logistic sweep against a plain loop of scikit-learn fits on the same folds and labels."""

import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import probe
from experiments.benchmarks.measures import Rows, peak_bytes, seconds
from experiments.benchmarks.workloads import save_llama

# The public API gives accuracies, and the comparison needs the folds and each prediction.
from probe.analyses.probing.learners import linear
from probe.analyses.probing.splits import by_pair
from probe.analyses.probing.targets import GRAMMATICALITY, Problem, labels_of

# The features and the labels of a sweep's three curves.
_CURVES: Any = [("model", "true"), ("untrained", "true"), ("model", "permuted")]


def sweep(*, repeats: int, **loading: Any) -> Rows:
    model = probe.load_model("google-bert/bert-base-chinese", progress=False, **loading)
    suite = probe.load_suite("zhoblimp", paradigms="anaphor_gender_agreement")
    with tempfile.TemporaryDirectory() as folder:
        probe.score(model, suite, cache=folder, score_sample=1, reference="none", progress=False)
        yield from against_a_loop(probe.open_activations(folder), repeats, loading["device"])


def wide(*, repeats: int, **loading: Any) -> Rows:
    """Sweep 33 layers of width 4,096, on few pairs and on many.

    The activations are those of a random Llama whose blocks are thin, so that it runs on a CPU. The
    loop is slow, so it is compared on some of the layers. The peak of memory is for all of them.
    """
    every = probe.load_suite("zh", phenomena=["anaphor", "ba"], sample=160)
    text = "".join(sentence for pair in every for sentence in pair.sentences)
    sizes = {"num_attention_heads": 2, "head_dim": 8, "intermediate_size": 32}
    sizes |= {"hidden_size": 4096, "num_hidden_layers": 32, "vocab_size": len(set(text)) + 1}
    few = probe.load_suite([pair.sentences for pair in every[::10]])
    with tempfile.TemporaryDirectory() as folder:
        save_llama(Path(folder, "model"), text, **sizes)
        model = probe.load_model(Path(folder, "model"), progress=False, **loading)
        for suite, step in ((few, 4), (probe.load_suite([p.sentences for p in every]), 16)):
            home = Path(folder, str(len(suite)))
            probe.score(model, suite, cache=home, score_sample=1, reference="none", progress=False)
            store, layers = probe.open_activations(home), list(range(0, 33, step))
            for label, figure in against_a_loop(store, repeats, loading["device"], layers):
                yield f"{len(suite):,} pairs: {label}", figure


def against_a_loop(
    store: probe.ActivationStore, repeats: int, device: str | None, layers: list[int] | None = None
) -> Rows:
    pairs, every = list(store.suite), store.layers("resid")
    layers = layers or every
    labels, folds = labels_of(pairs, GRAMMATICALITY, "", seed=0), by_pair(pairs, 5, 0).folds
    predictions: dict[tuple[Any, int], Any] = {}

    def matrix(curve: Any, layer: int) -> Any:
        return store.read(layer=layer, features=curve[0]).reshape(2 * len(pairs), -1)

    def loop(curve: Any) -> None:
        with threadpool_limits(1):  # The loop is twice as fast on one thread.
            for layer in layers:
                fit = partial(_predictions, matrix(curve, layer))
                predictions[curve, layer] = [*map(fit, labels.problems(curve[1], folds))]

    ours = partial(probe.sweep, store, device=device, progress=False)
    ours(layers=0)
    ours = partial(ours, layers=layers)
    times = [[seconds(ours), *(seconds(partial(loop, c)) for c in _CURVES)] for _ in range(repeats)]
    whole, *looped = map(statistics.median, zip(*times, strict=True))
    yield "the default sweep", f"{whole:.2f} s, with the surface baseline and the verdict"
    yield "against a loop over its three curves", f"{sum(looped) / whole:.1f}x as fast"
    yield "against a loop over the model's alone", f"{looped[0] / whole:.1f}x as fast"
    alike = []
    for (curve, layer), theirs in predictions.items():
        problems = labels.problems(curve[1], folds)
        logistic = linear("logistic", sparsity=None, device=device)
        scores = logistic.scores(matrix(curve, layer), problems, 2)
        alike.append(np.concatenate(scores).argmax(axis=1) == np.concatenate(theirs))
    worst = np.mean(alike, axis=1).min()
    yield "predictions alike", f"{np.mean(alike):.2%}, and {worst:.1%} at the worst layer"
    peaks = []
    for some in (every[:2], every):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            peaks.append(pool.submit(_peak, store.path, some, device).result())
    memory = f"{peaks[1] / 1e9:.2f} GB, or {peaks[1] / peaks[0]:.2f}x that of 2 layers"
    yield f"peak memory for {len(every)} layers", memory


def _predictions(features: Any, problem: Problem) -> Any:
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=2000))
    model.fit(features[problem.train], problem.labels[problem.train])
    return model.predict(features[problem.test])


def _peak(path: Any, layers: list[int], device: str | None) -> int:
    probe.sweep(path, layers=layers, device=device, progress=False)
    return peak_bytes()
