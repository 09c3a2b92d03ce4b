"""Time scoring and start-up. Each measurement yields rows of (label, result) to print.

The time to load a model is never included.
"""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

import probe
from activations.network.rounding import fast_format
from experiments.benchmarks.arithmetic import Rates, matrix_rates, needed_operations
from experiments.benchmarks.workloads import PYTHIA, Workload
from probe.analyses.scoring.linking import Linking

Rows = Iterator[tuple[str, str]]


def compare(work: Workload, *, rival_python: Path, repeats: int, **loading: Any) -> Rows:
    """Time pairprobe and its rivals on one workload, and stop if their scores disagree."""
    model = probe.load_model(work.model, progress=False, **loading)
    probe.score(model, work.suite[:4], progress=False)
    results: list[probe.Scores] = []
    alone, caching, measured, plain, verified = [], [], [], [], []
    fast = model.dtype == torch.float32 and fast_format(model.device)
    checked: list[probe.Scores] = []
    for _ in range(repeats):  # The timings alternate, so that a slow spell affects them all.
        measured.append(matrix_rates(model.device, model.dtype))
        alone.append(
            seconds(lambda: results.append(probe.score(model, work.suite, progress=False)))
        )
        caching.append(_seconds_caching(model, work.suite))
        score = partial(probe.score, model, work.suite, progress=False)
        if model.network.onednn:
            with mock.patch.object(model.network, "onednn", False):
                plain.append(seconds(score))
        if fast:
            verified.append(seconds(lambda own=score: checked.append(own(precision="verified"))))  # type: ignore[misc]
    ours, scores = statistics.median(alone), results[0]
    reached = needed_operations(work.model, model.kind, scores.tokens) / ours
    yield (
        "pairprobe",
        f"{ours:.1f} s ({min(alone):.1f} to {max(alone):.1f}) for {len(work.suite):,} pairs",
    )
    for name, rate in zip(Rates._fields, np.median(measured, axis=0), strict=True):
        yield (
            f"share of the {name} matrix rate",
            f"{reached / rate:.0%} of {rate / 1e9:,.0f} GFLOP/s",
        )
    low, middle, high = np.quantile(np.divide(caching, alone), [0, 0.5, 1])
    yield "with caching", f"{middle:.2f}x scoring alone ({low:.2f} to {high:.2f})"
    times = {"": ours}
    if plain:
        times[", without oneDNN"] = statistics.median(plain)
    if fast:
        times[", verified"], frame = statistics.median(verified), checked[0].frame
        exact, flips = (frame["precision"] == "float32").mean(), _flips(scores, _log_probs(frame))
        speed = f"{ours / times[', verified']:.2f}x as fast"
        yield f"verified, in {fast}", f"{speed}, with {exact:.0%} in float32 and {flips} flipped"
    job = {
        "model": work.model,
        "kind": model.kind,
        "device": str(model.device),
        "dtype": model.provenance["dtype"],
        "sentences": [sentence for pair in work.suite for sentence in pair.sentences],
        "batch_sizes": work.batch_sizes,
    }
    log_probs = _log_probs(scores.frame)
    for rival in work.rivals:
        python = rival_python if rival == "minicons" else Path(sys.executable)
        theirs = _run_rival(python, job | {"scorer": rival})
        gap = np.abs(log_probs - theirs["log_probs"]).max()
        detail = f"{theirs['seconds']:.1f} s at batch size {theirs['batch_size']}"
        yield (
            f"against {rival}",
            (
                f"{theirs['seconds'] / ours:.2f}x as fast ({detail}, transformers "
                f"{theirs['transformers']}); scores within {gap:.2g} nats"
            ),
        )
        for how, own in list(times.items())[1:]:
            yield f"against {rival}{how}", f"{theirs['seconds'] / own:.2f}x as fast"
        if fast:
            half = _run_rival(python, job | {"scorer": rival, "dtype": "bfloat16"})
            speed = f"{half['seconds'] / times[', verified']:.2f}x as fast"
            flips = _flips(scores, half["log_probs"])
            yield f"against {rival} in bfloat16", f"{speed}; it flips {flips} outcomes"
        if job["dtype"] == "float32" and not gap <= work.tolerance:
            raise SystemExit(
                f"The scores differ from those of {rival} by more than {work.tolerance}."
            )


def scaling(**loading: Any) -> Rows:
    """Compare the time and peak memory of caching two samples, each in a new process."""
    found = []
    for sample in (10, 100):
        suite = probe.load_suite("zhoblimp", sample=sample)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            found.append((len(suite), *pool.submit(_cache_once, suite, loading).result()))
    (few, short, small), (many, long, large) = found
    yield f"{many:,} against {few:,} pairs, time", f"{long / short:.1f}x ({long:.0f} s)"
    yield "peak memory", f"{large / small:.2f}x ({large / 2**20:,.0f} MB)"


def start_up() -> Rows:
    command = [str(Path(sys.executable).with_name("pairprobe")), "--help"]
    times = [
        seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(7)
    ]
    yield "pairprobe --help", f"{statistics.median(times):.2f} s"


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _log_probs(frame: Any) -> Any:
    return frame[["lp_good", "lp_bad"]].to_numpy().ravel()


def _flips(scores: probe.Scores, log_probs: Any) -> int:
    """Count the pairs whose outcome changes if their sentences have these log-probabilities."""
    good, bad = np.reshape(log_probs, (-1, 2)).T
    judged = Linking().judge(scores.frame.assign(lp_good=good, lp_bad=bad))
    return int((judged["outcome"] != scores.frame["outcome"]).sum())


def _seconds_caching(model: probe.Model, suite: probe.Suite) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return seconds(
            lambda: probe.score(
                model, suite, cache=folder, untrained=False, reference="none", progress=False
            )
        )


def _cache_once(suite: probe.Suite, loading: dict[str, Any]) -> tuple[float, int]:
    taken = _seconds_caching(probe.load_model(PYTHIA, progress=False, **loading), suite)
    return taken, peak_bytes()


def peak_bytes() -> int:
    """Read this process's peak memory, on Linux only.

    `getrusage` will not do, because a child process inherits its parent's peak there.
    """
    status = Path(f"/proc/{os.getpid()}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def _run_rival(python: Path, job: dict[str, Any]) -> Any:
    script = Path(__file__).with_name("rival.py")
    done = subprocess.run([python, script], input=json.dumps(job), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{job['scorer']} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])
