"""The jobs that the doctor runs. Each imports its analysis itself, as a library may be missing."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from activations.backends.base import BackendName
from activations.network.rows import Rows
from activations.objectives.base import ModelKind
from probe.workflows.doctor.bench import Bench


class Trial(NamedTuple):
    """One run of a job: on the device under test, or on the CPU for `reference`."""

    bench: Bench
    model: Any
    devices: Sequence[torch.device]
    folder: Path
    reference: bool


# The arrays to compare, and how many of the job's units were processed.
Found = tuple[Sequence[Any], int]


class Job(NamedTuple):
    """Something to run on both devices.

    Attributes:
        tolerance: The largest difference allowed, as a share of the largest value in its array.
        kind: The kind of model that the job is given, if any.
        backend: The back end on the device. The CPU's results always come through nnsight.
        only_cuda: Whether the job is left out on other devices.
    """

    name: str
    run: Callable[[Trial], Found]
    unit: str
    tolerance: float
    kind: ModelKind | None = None
    backend: BackendName = "nnsight"
    only_cuda: bool = False


def _score(trial: Trial) -> Found:
    from probe.analyses.scoring.score import score

    suite = trial.bench.suite if trial.model.kind == "causal" else trial.bench.paradigm
    return [score(trial.model, suite, progress=False).tokens["lp"]], len(suite)


def _verified(trial: Trial) -> Found:
    """Compare each pair's outcome under verified precision with its outcome in float32."""
    from probe.analyses.scoring.score import score

    precision: Any = "plain" if trial.reference else "verified"
    with warnings.catch_warnings(action="ignore"):  # A device without a fast format says so.
        frame = score(trial.model, trial.bench.suite, precision=precision, progress=False).frame
    margins = frame["score_good"] - frame["score_bad"]
    return [margins.clip(-0.01, 0.01) * 100], len(frame)


def _cache(trial: Trial) -> Found:
    from activations.store.reader import open_activations
    from probe.analyses.scoring.score import score

    suite = trial.bench.paradigm
    score(trial.model, suite, cache=trial.folder, reference="none", progress=False)
    store, last = open_activations(trial.folder), trial.model.layers
    return [store.read(layer=last, features=own) for own in store.features], len(suite)


def _from_folder(trial: Trial) -> Found:
    model = trial.bench.from_folder(trial.folder, ",".join(map(str, trial.devices)))
    return _score(trial._replace(model=model))


def _streamed(trial: Trial) -> Found:
    """Run an untrained twin as that of a large model is run, against one that is held whole."""
    twin, _ = trial.model.untrained(seed=0, streamed=not trial.reference)
    sentences = [trial.model.tokenizer.encode(pair)[0].ids for pair in trial.bench.paradigm]
    return [twin.log_probs(Rows.causal(sentences)).cpu()], len(sentences)


def _probe(trial: Trial) -> Found:
    """Fit each kind of linear probe to five folds of noise, in which a signal is planted."""
    from probe.analyses.probing.learners import linear
    from probe.analyses.probing.targets import Problem

    size = trial.bench.size
    rows = np.arange(size.probed)
    features = np.random.default_rng(0).standard_normal((len(rows), size.width), np.float32)
    features[:, :4] += (labels := rows % 2)[:, None]
    folds = [rows % 5 == fold for fold in range(5)]
    problems = [Problem(labels=labels, train=rows[~own], test=rows[own]) for own in folds]
    kinds = {"logistic": None, "sparse": 4, "mean_difference": None}
    probes = [
        linear(kind, sparsity=own, device=str(trial.devices[0])) for kind, own in kinds.items()
    ]
    found = [np.concatenate(own.scores(features, problems, 2)) for own in probes]
    return found, len(probes) * len(problems)


def _patch(trial: Trial, **options: Any) -> Found:
    from probe.analyses.patching.patch import patch

    suite = trial.bench.paradigm.sample(trial.bench.size.layers)
    frame = patch(trial.model, suite, progress=False, **options).frame
    return [frame["patched"] - frame["base"]], len(suite)


def _interchange(trial: Trial, **options: Any) -> Found:
    from probe.analyses.interchange.interchange import interchange

    suite = trial.bench.paradigm
    found = interchange(trial.model, suite, layers=1, control=False, progress=False, **options)
    return [found.frame["score"]], len(suite)


def _erase(trial: Trial, columns: Sequence[str], **options: Any) -> Found:
    from probe.analyses.erasure.erase import erase

    frame = erase(trial.model, trial.bench.paradigm, progress=False, **options).frame
    return [frame[name] for name in columns], len(trial.bench.paradigm)


def _lens(trial: Trial) -> Found:
    from probe.analyses.lens.lens import lens

    found = lens(trial.model, suite := _few(trial), progress=False)
    return [found.per_pair["lp_good"], found.pair_attribution["logits"]], len(suite)


def _attention(trial: Trial) -> Found:
    from probe.analyses.attention.attention import attention

    found = attention(trial.model, suite := _few(trial), progress=False)
    return [found.frame["good"], found.knockouts["gap_blocked"]], len(suite)


def _knock_out(trial: Trial) -> Found:
    from probe.analyses.knockouts.knockout import knockout

    parts: dict[str, Any] = {"heads": "0.1", "neurons": "1.0", "draws": 2}
    found = knockout(trial.model, suite := _few(trial), **parts, progress=False)
    return [found.per_pair["lp_good"]], len(suite)


def _circuit(trial: Trial) -> Found:
    """Compare what does not depend on the order of the edges, which rounding may change."""
    from probe.analyses.circuits.circuit import circuit
    from probe.analyses.scoring.score import score

    found = circuit(trial.model, suite := _few(trial), steps=1, exact=4, edges=1, progress=False)
    without = score(trial.model, suite, without_circuit=found.circuit(), progress=False)
    random = found.frame.query("chosen == 'random'")["patched"]
    largest = [found.edges[name].abs().nlargest(1) for name in ("estimate", "exact")]
    return [random, *largest, without.frame["lp_good"]], len(suite)


def _few(trial: Trial) -> Any:
    return trial.bench.paradigm.sample(8)


def _train(trial: Trial, *, arch: Any, dtype: Any = "float32") -> Found:
    from probe.training.train import train

    size, corpus = trial.bench.size, trial.folder / "corpus.txt"
    corpus.write_text("\n".join(trial.bench.sentences), encoding="utf-8")
    training = train(
        corpus,
        out=trial.folder / "model",
        tokenizer="word",
        arch=arch,
        size=size.preset,
        tokens=size.tokens,
        context=size.width // 6 + 8,
        batch_size=16,
        learning_rate=3e-4,  # Low enough that rounding errors do not grow from step to step.
        checkpoints=2,
        dtype="float32" if trial.reference else dtype,
        device=str(trial.devices[0]),
        progress=False,
    )
    loss = training.frame["held_out_loss"].to_numpy()
    return [loss, loss[:1] - loss[1:]], size.tokens


_exact = partial(_patch, sites=["resid", "attn", "mlp"])
_attribute = partial(_patch, method="attribution")
_directions = partial(_interchange, fits=["whole", "mean_difference", "random"])
_das = partial(_interchange, fits="das", steps=3)
_one_layer = partial(_erase, columns=["margin"], layers=1, how="one_by_one")
_at_once = partial(_erase, columns=["intact_margin", "margin"], how="at_once")
_LENS: BackendName = "transformer-lens"

# Jobs that share a model stand together, since only one model is kept on the device.
JOBS = [
    Job("scoring, causal", _score, "pairs", 1e-4, "causal"),
    Job("scoring, verified", _verified, "pairs", 0.1, "causal"),
    Job("caching", _cache, "pairs", 1e-3, "causal"),
    Job("loading a folder", _from_folder, "pairs", 1e-4, "causal"),
    Job("a large model's twin", _streamed, "sentences", 1e-4, "causal"),
    Job("patching, exact", _exact, "pairs", 1e-2, "causal"),
    Job("patching, attribution", _attribute, "pairs", 1e-2, "causal"),
    Job("interchange", _directions, "pairs", 1e-2, "causal"),
    Job("interchange, DAS", _das, "pairs", 5e-2, "causal"),
    Job("erasure, one layer", _one_layer, "pairs", 2e-2, "causal"),
    Job("erasure, at once", _at_once, "pairs", 5e-2, "causal"),
    Job("lens", _lens, "pairs", 1e-3, "causal"),
    Job("attention", _attention, "pairs", 1e-2, "causal"),
    Job("knock-outs", _knock_out, "pairs", 1e-4, "causal"),
    Job("circuit", _circuit, "pairs", 1e-2, "causal"),
    Job("TransformerLens, causal", _score, "pairs", 1e-4, "causal", _LENS),
    Job("TransformerLens, attribution", _attribute, "pairs", 1e-2, "causal", _LENS),
    Job("scoring, masked", _score, "pairs", 1e-4, "masked"),
    Job("TransformerLens, masked", _cache, "pairs", 1e-3, "masked", _LENS),
    Job("probing", _probe, "probes", 2e-2),
    *(
        Job(
            f"training, {arch}, {dtype}",
            partial(_train, arch=arch, dtype=dtype),
            "tokens",
            tolerance,
            only_cuda=dtype != "float32",
        )
        for arch in ("neox", "lstm")
        # In float16 the first steps may be skipped while the loss scale settles.
        for dtype, tolerance in {"float32": 5e-2, "bfloat16": 0.2, "float16": 0.5}.items()
    ),
]
