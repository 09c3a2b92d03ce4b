import gc
import os
import shutil
import warnings
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import matplotlib
import pytest
from filelock import FileLock
from matplotlib import pyplot
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import probe
from activations.network.network import Network
from paradigms import references
from paradigms.generating import built_in_suite
from probe.cli.app import run
from probe.reporting import html
from probe.reporting.html import image
from tests import small_reference, tiny, toy_grammar

matplotlib.use("Agg")


@pytest.fixture(autouse=True, scope="session")
def no_benchmark_downloads(tmp_path_factory):
    """Keep the tests, and fixtures of every scope, away from the user's data and cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAIRPROBE_MIRROR", "unreachable:")
        patch.setenv("PAIRPROBE_CACHE", str(tmp_path_factory.getbasetemp() / "no-cache"))
        patch.delenv("PAIRPROBE_DATA", raising=False)
        yield


@pytest.fixture(autouse=True, scope="session")
def reduced_reference():
    """Use the small reference. A test of the built-in one asks for `whole_reference`."""
    with pytest.MonkeyPatch.context() as patch:
        small_reference.use(patch)
        yield


@pytest.fixture
def whole_reference(monkeypatch):
    monkeypatch.setattr(references, "built_in_suite", built_in_suite)


@pytest.fixture(autouse=True, scope="session")
def unrendered_reports():
    """Build each figure of a report, but do not render it, which takes most of a report's time.

    A module that tests reports asks for `rendered_reports`.
    """

    def unrendered(draw):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Glyph .* missing from")
            draw(Figure(layout="constrained"))
        return "data:,"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(html, "image", unrendered)
        yield


@pytest.fixture(scope="module")
def rendered_reports():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(html, "image", image)
        yield


@pytest.fixture(autouse=True, scope="module")
def quick_garbage_collection():
    """Spare the collector the million objects of imported libraries and shared fixtures.

    Curves and grids collect after each model, which would take most of a second every time.
    """
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def command(capsys):
    def call(*arguments):
        capsys.readouterr()
        return run([str(argument) for argument in arguments]), *capsys.readouterr()

    return call


@pytest.fixture
def passes(monkeypatch):
    """The rows of every forward pass."""
    seen, honest = [], Network.log_probs
    monkeypatch.setattr(
        Network, "log_probs", lambda s, r, *a, **k: seen.append(r) or honest(s, r, *a, **k)
    )
    return seen


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture(scope="session")
def shared():
    """Other people's data, kept beside the checkout and never in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the benchmarks are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def tokenizer_for():
    masked, causal = tiny.character_tokenizer(), tiny.byte_tokenizer()
    return lambda architecture: masked if architecture in tiny.MASKED else causal


@pytest.fixture(scope="session")
def fresh(tokenizer_for):
    """Make a (module, tokenizer) that the test may change."""

    def make(architecture, **options):
        tokenizer = tokenizer_for(architecture)
        return tiny.build(architecture, tokenizer, **options), tokenizer

    return make


@pytest.fixture(scope="session")
def tiny_model(fresh):
    @cache
    def load(architecture, backend="nnsight", dtype="float32"):
        module, tokenizer = fresh(architecture)
        with pytest.warns(match="slow") if architecture in tiny.SLOWER else nullcontext():
            return probe.load_model(
                module, tokenizer=tokenizer, backend=backend, dtype=dtype, device="cpu"
            )

    return load


@pytest.fixture(scope="session")
def model_folder(fresh, tmp_path_factory):
    @cache
    def save(architecture, seed=0):
        folder = tmp_path_factory.mktemp(architecture)
        for part in fresh(architecture, seed=seed):
            part.save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="session")
def edits():
    """One paradigm of one pair for each kind of edit."""
    rows = [{"paradigm": k, "good": good, "bad": bad} for k, (good, bad) in tiny.PAIRS.items()]
    return probe.load_suite(rows)


@pytest.fixture(scope="session")
def small_suite():
    return probe.load_suite("zh", paradigms=["anaphor_gender", "anaphor_number"], sample=10)


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory, worker_id):
    """A folder that all the workers of one test run share."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session")
def toy_corpus(common_folder):
    path = common_folder / "corpus" / "toy.txt"
    with FileLock(common_folder / "corpus.lock"):
        if not path.exists():
            path.parent.mkdir()
            toy_grammar.write_corpus(path)
    return path


@pytest.fixture(scope="session")
def trained(toy_corpus, common_folder):
    """A finished training on the toy grammar, which tests must leave as it is."""

    @cache
    def train(arch):
        options = {"arch": arch, "tokens": 60_000, "checkpoints": 6, **toy_grammar.TINY}
        with FileLock(common_folder / f"{arch}.lock"):  # The second worker finds it finished.
            return probe.train(toy_corpus, out=common_folder / arch, **options)

    return train
