"""Measure how time and memory grow with the size of an activation store, using a tiny model."""

import json
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, product
from pathlib import Path
from typing import Any

import probe
from experiments.benchmarks.measures import Rows, peak_bytes, seconds
from experiments.benchmarks.workloads import save_llama

TIMES = ["今天", "昨天", "后来", "当时", "那天", "早上", "晚上", "去年", "刚才", "最近"]


def compare(*, pairs: int, **loading: Any) -> Rows:
    """Cache and sweep `pairs` pairs, and a tenth as many, and compare the times.

    Each step runs in a new process, so that its peak memory can be read.
    """
    found = {}
    for count in (pairs // 10, pairs):
        with tempfile.TemporaryDirectory() as name:
            _prepare(folder := Path(name), count)
            for step in (_write, _sweep):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    found[step, count] = pool.submit(step, folder, loading).result()
    for step, what in ((_write, "scoring and caching"), (_sweep, "sweeping")):
        (short, _), (long, peak) = found[step, pairs // 10], found[step, pairs]
        figures = f"{peak / 1e9:.2f} GB; {long / short:.1f}x the time of a tenth ({long:.0f} s)"
        yield f"{what} {pairs:,} pairs", figures


def _prepare(folder: Path, count: int) -> None:
    """Write a tiny model and `count` distinct pairs into `folder`.

    The built-in pairs are repeated as often as needed, each time after two different time adverbs.
    """
    suite = probe.load_suite("zh")
    per_paradigm = -(-count // len(suite.paradigms))
    with (folder / "pairs.jsonl").open("w", encoding="utf-8") as file:
        rows = (
            {"paradigm": name, "phenomenon": pair.phenomenon, "pair_id": number}
            | {"good": start + pair.sentence_good, "bad": start + pair.sentence_bad}
            for name in suite.paradigms
            for number, ((first, second), pair) in zip(
                range(per_paradigm), product(product(TIMES, TIMES), suite[name]), strict=False
            )
            for start in [first + second]
        )
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in islice(rows, count))
    text = "".join([*TIMES, *(sentence for pair in suite for sentence in pair.sentences)])
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    save_llama(folder / "model", text, vocab_size=len(set(text)) + 1, **sizes)


def _write(folder: Path, loading: dict[str, Any]) -> tuple[float, int]:
    model = probe.load_model(folder / "model", progress=False, **loading)

    def write() -> None:
        suite = probe.load_suite(folder / "pairs.jsonl")
        probe.score(model, suite, out=folder / "run", cache=True, progress=False)

    return seconds(write), peak_bytes()


def _sweep(folder: Path, loading: dict[str, Any]) -> tuple[float, int]:
    sweep, device = probe.sweep, loading["device"]
    return seconds(lambda: sweep(folder / "run", device=device, progress=False)), peak_bytes()
