"""Devices, placement and memory. All but the tests marked `gpu` run on a CPU."""

import errno
import socket
import threading
from functools import partial

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import probe
from activations.architectures import Architecture
from activations.backends.base import BACKENDS
from activations.models.lstm import LstmConfig, LstmForCausalLM
from activations.network.batching import Budget
from activations.network.copies import working_copy
from activations.network.devices import choose_device, choose_devices
from activations.network.network import Network
from activations.network.placement import Placement
from activations.network.pooling import Recorder
from activations.objectives import sentences
from activations.sites import choose_points
from activations.store import writing
from activations.store.writing import BackgroundWriter
from activations.tokens.alignment import align
from activations.tokens.bags import bags
from activations.tokens.queries import Procedure
from probe import PairprobeError
from probe.analyses.probing.linear import Linear
from probe.analyses.probing.targets import Problem

GB = 1 << 30


@pytest.fixture
def two_gpus(monkeypatch):
    """With 10 GB free on the first, and 2 on the second."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    free = {0: 10 * GB, torch.device("cuda:0"): 10 * GB, torch.device("cuda:1"): 2 * GB}
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free[device], 16 * GB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 0)


def test_a_model_too_large_for_one_gpu_is_spread(two_gpus):
    both = [torch.device("cuda:0"), torch.device("cuda:1")]
    assert choose_devices(None, weight_bytes=7 * GB) == [torch.device("cuda")]
    assert choose_devices(None, weight_bytes=9 * GB) == both == choose_devices("cuda:0, cuda:1")
    assert choose_devices("cuda:1", weight_bytes=9 * GB) == both[1:]
    with pytest.raises(PairprobeError, match="of one kind"):
        choose_devices("cuda:0,cpu")


def test_the_budget_follows_the_gpu_with_least_memory(two_gpus):
    first, both = (
        Budget.for_devices(choose_devices(names), bytes_per_width=4096 * 4).tokens
        for names in ("cuda:0", "cuda:0,cuda:1")
    )
    assert first / both == pytest.approx(5, rel=0.01)


def test_memory_that_torch_keeps_for_reuse_counts_as_free(two_gpus, monkeypatch):
    budget = partial(Budget.for_devices, choose_devices("cuda:1"), bytes_per_width=4096 * 4)
    before = budget().tokens
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 7 * GB)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: GB)
    assert budget().tokens / before == pytest.approx((2 + 6) / 2, rel=0.01)
    assert choose_devices(None, weight_bytes=9 * GB) == [torch.device("cuda")]


def short_of_memory(model, monkeypatch, *, most):
    """Fail half-way through any pass of more than `most` tokens. Returns the sizes that failed."""
    failed = []
    network = model.network
    block = network._module.get_submodule(network.architecture.block_paths[-1])

    def allocate(_, inputs):
        if (tokens := inputs[0].shape[:2].numel()) > most:
            failed.append(tokens)
            raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setitem(block._forward_pre_hooks, -1, allocate)
    monkeypatch.setattr(network.budget, "tokens", network.budget.tokens)  # Restored afterwards.
    return failed


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("architecture", ["llama", "bert"])
def test_scoring_backs_off_when_memory_runs_out(
    tiny_model, architecture, backend, monkeypatch, tmp_path
):
    model, suite = (
        tiny_model(architecture, backend),
        probe.load_suite("zh", phenomena="ba", sample=4),
    )

    def results(name):
        scores = probe.score(model, suite, cache=tmp_path / name, untrained=False, score_sample=2)
        store = probe.open_activations(tmp_path / name)
        return scores.tokens["lp"].tolist(), store.read(layer=0), store.read(layer=3)

    expected = results("roomy")
    failed = short_of_memory(model, monkeypatch, most=200)
    torch.testing.assert_close(results("tight"), expected, atol=1e-4, rtol=1e-4)
    assert 1 <= len(failed) <= 5


@pytest.mark.filterwarnings("ignore:Attribution for")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("method", ["exact", "attribution"])
def test_patching_backs_off_when_memory_runs_out(tiny_model, edits, backend, method, monkeypatch):
    model = tiny_model("bert", backend)
    options = {"method": method, "layers": [1]} | ({"steps": 1} if method != "exact" else {})
    expected = probe.patch(model, edits["longer"], **options).frame["patched"]
    failed = short_of_memory(model, monkeypatch, most=100)
    found = probe.patch(model, edits["longer"], **options).frame["patched"]
    np.testing.assert_allclose(found, expected, atol=5e-4)
    assert failed


@pytest.mark.parametrize(
    ("analysis", "options", "column"),
    [
        (probe.interchange, {"fits": ["whole", "das"], "steps": 1, "control": False}, "score"),
        (probe.erase, {"how": "one_by_one"}, "margin"),
        (probe.erase, {"how": "at_once"}, "intact_margin"),
        (probe.patch, {"intervention": "mean"}, "patched"),
    ],
)
def test_interventions_back_off_when_memory_runs_out(
    tiny_model, analysis, options, column, monkeypatch
):
    model, suite = tiny_model("llama"), probe.load_suite("zh", paradigms="anaphor_gender", sample=8)
    expected = analysis(model, suite, layers=1, **options).frame[column]
    failed = short_of_memory(model, monkeypatch, most=40)
    found = analysis(model, suite, layers=1, **options).frame[column]
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert failed and expected.any()


def test_probes_back_off_when_cublas_runs_out_of_memory(monkeypatch):
    rows, fit, most = np.arange(40), Linear._fit, 2
    features = np.random.default_rng(0).normal(size=(40, 6))
    problems = [Problem(rows % 2, rows[rows % 5 != n], rows[rows % 5 == n]) for n in range(5)]
    scores = partial(Linear("logistic", torch.device("cpu")).scores, features, problems, 2)
    expected = scores()

    def short(self, x, y, *rest):
        if len(y) > most:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`")
        return fit(self, x, y, *rest)

    monkeypatch.setattr(Linear, "_fit", short)
    np.testing.assert_allclose(scores(), expected, atol=1e-3)
    most = 0
    with pytest.raises(PairprobeError, match="out of memory on one probe"):
        scores()


def test_autocast_does_not_reach_the_lstm_cell():
    module, seen = LstmForCausalLM(LstmConfig(vocab_size=8, hidden_size=4)).train(), []
    for own in (module.layers[0].cell, module.lm_head):
        own.register_forward_hook(lambda *_: seen.append(torch.is_autocast_enabled("cpu")))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        module(torch.tensor([[1, 2]]))
    assert seen == [False, True]


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("wait", [False, True])
def test_a_lock_left_on_a_file_system_without_flock_is_named(tmp_path, monkeypatch, wait):
    def absent(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", absent)
    monkeypatch.setattr(writing, "_PATIENCE", 0.1)
    with writing.exclusive(tmp_path):
        left = (tmp_path / ".lock").read_text().replace(socket.gethostname(), "another-node")
    (tmp_path / ".lock").write_text(left)
    refused = pytest.raises(PairprobeError, match=r"or was killed.*delete .*\.lock")
    with refused, writing.exclusive(tmp_path, wait=wait):
        pass
    (tmp_path / ".lock").unlink()
    with writing.exclusive(tmp_path, wait=wait):
        pass


@pytest.mark.parametrize("analysis", [probe.score, probe.patch])
def test_memory_too_small_for_one_sentence(tiny_model, edits, analysis, monkeypatch):
    model = tiny_model("bert")
    before = model.network.budget.tokens
    short_of_memory(model, monkeypatch, most=5)
    with pytest.raises(PairprobeError, match="ran out of memory"):
        analysis(model, edits)
    assert model.network.budget.tokens == before


def test_another_error_is_not_taken_for_lack_of_memory():
    with pytest.raises(RuntimeError, match="shape"):
        Budget(100).run([1, 2], lambda _: torch.ones(2).view(3), tokens=1, slots=1)


def test_writing_overlaps_computing_and_its_failure_is_raised():
    computed, written = threading.Event(), []
    with BackgroundWriter(overlap=True) as writer:
        writer.write(lambda: written.append(computed.wait(10)))
        computed.set()
    assert written == [True]
    with pytest.raises(ZeroDivisionError), BackgroundWriter(overlap=True) as writer:
        writer.write(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError), BackgroundWriter(overlap=True) as writer:
        writer.write(lambda: 1 / 0)
        writer.write(lambda: written.append("too late"))
    assert written == [True]


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "bert"])
def test_a_sweep_over_two_devices_reads_nothing_back_until_its_end(
    fresh, tiny_model, edits, architecture, monkeypatch
):
    """Fake tensors have devices and no data: to mix devices, or to read a value, is an error."""
    module, _ = fresh(architecture)
    model = tiny_model(architecture)
    alignments = [align(pair, model.tokenizer.encode(pair)) for pair in edits]
    points = choose_points(["resid", "head", "attn", "neuron", "mlp"], None, blocks=3)
    recorder = Recorder(alignments, bags(alignments, ["mean", "region"]), points)
    placement = Placement(
        Architecture(module).block_paths, [torch.device("cpu", n) for n in (1, 2)]
    )
    monkeypatch.setattr(sentences.Reads, "collect", lambda reads, _: reads._values)
    with FakeTensorMode(allow_non_fake_inputs=True):
        copy = working_copy(module, placement=placement, dtype=torch.float32)
        network = Network(copy, "nnsight", placement)
        network.own_head, network.packable = True, model.network.packable
        objective = type(model.objective)(model.tokenizer, network)
        every = [q for a in alignments for q in objective.queries(Procedure(), a.pair, a.sentences)]
        values = objective.log_probs(every, recorder)
    assert {str(batch.device) for batch in values} == {"cpu:1"}
    homes = {point: recorder.pooled[point].device.index for point in points}
    assert [homes[point] for point in points if point.site == "mlp"] == [1, 1, 2]


@pytest.mark.parametrize(
    ("gpus", "mps", "chosen"), [(2, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_the_device_is_chosen_automatically(monkeypatch, gpus, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert choose_device(None).type == chosen
    with pytest.raises(PairprobeError, match="no device cuda:2"):
        choose_device("cuda:2")
    with pytest.raises(PairprobeError, match="Unknown device 'gpu'"):
        choose_device("gpu")


@pytest.mark.gpu
@pytest.mark.skipif(choose_device(None).type == "cpu", reason="no accelerator")
@pytest.mark.filterwarnings("ignore:Attribution for")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("architecture", ["llama", "bert"])
@pytest.mark.parametrize("method", ["exact", "attribution"])
@pytest.mark.parametrize("devices", [None, "cuda:0,cuda:1"])
def test_an_accelerator_agrees_with_the_cpu(
    fresh, small_suite, tmp_path, backend, architecture, method, devices
):
    if devices and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    module, tokenizer = fresh(architecture)
    found = []
    for device in ("cpu", devices):
        model = probe.load_model(module, tokenizer=tokenizer, backend=backend, device=device)
        run = probe.study(
            model, small_suite, out=tmp_path / str(device), patch_sample=2, method=method
        )
        store = probe.open_activations(run.path)
        arrays = [store.read(layer=2, features=features) for features in store.features]
        found.append(
            [run.scores.frame["lp_good"].values, run.effects.frame["patched"].values, *arrays]
        )
    assert model.device.type != "cpu" and module.device.type == "cpu"
    torch.testing.assert_close(*found, atol=2e-3, rtol=1e-3, equal_nan=True)
