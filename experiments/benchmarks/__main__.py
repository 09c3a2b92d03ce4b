"""Time pairprobe beside minicons, check that their scores agree, and print ratios.

minicons runs in an environment of its own, made on first use, because its masked scorer needs
transformers 4. Keep the machine otherwise idle.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from experiments.benchmarks import (
    growth,
    large_store,
    measures,
    patching,
    probing,
    release,
    weights,
    workloads,
)

WORK = [*workloads.ON_BENCHMARKS, "scaling", "probing", "wide", "patching", "study", "store"]
WORK += ["growth", "weights", "help"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=[*WORK, "random"], help="run only this")
    parser.add_argument(
        "--minicons", type=Path, default=Path(".venv-minicons"), help="minicons' environment"
    )
    parser.add_argument("--repeats", type=int, default=3, help="how often pairprobe is timed")
    parser.add_argument("--pairs", type=int, default=350_000, help="the size of the large store")
    parser.add_argument("--against", default=release.RELEASE, help="the commit to compare with")
    parser.add_argument("--device")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--backend")
    offline = parser.add_argument_group("--only random or weights: random models, with no network")
    offline.add_argument("--sample", type=int, default=180, help="pairs of each ba paradigm")
    offline.add_argument("--width", type=int, default=2048)
    offline.add_argument("--layers", type=int, default=16)
    return parser.parse_args()


def install_minicons(environment: Path) -> None:
    python = environment / "bin" / "python"
    check = [str(python), "-c", "import minicons"]
    if not python.exists() or subprocess.run(check, capture_output=True).returncode:
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        wanted = [f"torch=={torch.__version__.split('+')[0]}", "minicons==0.3.39", "transformers<5"]
        subprocess.run([python, "-m", "pip", "install", "-qq", *wanted], check=True)


def measure(name: str, arguments: argparse.Namespace) -> measures.Rows:
    loading: dict[str, Any] = {k: getattr(arguments, k) for k in ("device", "dtype", "backend")}
    python = arguments.minicons / "bin" / "python"
    options = {"rival_python": python, "repeats": arguments.repeats, **loading}
    if name == "help":
        yield from measures.start_up()
    elif name == "scaling":
        yield from measures.scaling(**loading)
    elif name == "probing":
        yield from probing.sweep(repeats=arguments.repeats, **loading)
    elif name == "wide":
        yield from probing.wide(repeats=arguments.repeats, **loading)
    elif name == "patching":
        yield from patching.compare(repeats=arguments.repeats, **loading)
        yield from release.patching(arguments.against)
    elif name == "study":
        yield from release.study(arguments.against)
    elif name == "growth":
        yield from growth.compare(pairs=200)
    elif name == "store":
        yield from large_store.compare(pairs=arguments.pairs, **loading)
    elif name == "weights":
        yield from weights.peaks(width=arguments.width, layers=arguments.layers, **loading)
    elif name == "random":
        rival = "minicons" if python.exists() else "plain transformers"  # It works offline.
        sizes = {key: getattr(arguments, key) for key in ("sample", "width", "layers")}
        with tempfile.TemporaryDirectory() as folder:
            work = workloads.random_llama(Path(folder), rival=rival, **sizes)
            yield from measures.compare(work, **options)
    else:
        install_minicons(arguments.minicons)
        yield from measures.compare(workloads.ON_BENCHMARKS[name](), **options)


def main() -> None:
    arguments = parse()
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads{gpu}, {arguments.dtype}")
    for name in arguments.only or WORK:
        for what, figure in measure(name, arguments):
            print(f"{name:<8} {what:<36} {figure}", flush=True)


if __name__ == "__main__":
    main()
