"""The doctor, and the check of devices that needs no GPU."""

import json
import re
import subprocess
import sys
import tomllib
import zipfile

import pytest
import torch

from activations.network.head import Head
from experiments import pack_doctor
from probe.workflows.doctor import examination
from probe.workflows.doctor.bench import Bench
from probe.workflows.doctor.jobs import JOBS
from tests.manual import ROOT


@pytest.mark.slow
def test_every_job_runs_on_a_stand_in_for_a_gpu_and_a_misplaced_tensor_does_not():
    arguments = [sys.executable, "-m", "tests.probe.on_stand_in"]
    process = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    found = json.loads(process.stdout.splitlines()[-1])
    assert found["sound"] == {job.name: ["agrees", ""] for job in JOBS if not job.only_cuda}
    assert list(found["spread"].values()) == [["agrees", ""]] * 8
    status, cause = found["left on the CPU"]["caching"]
    assert status == "failed" and "on the same device" in cause
    status, cause = found["not brought back"]["probing"]
    assert status == "failed" and ".numpy()" in cause


@pytest.fixture
def doctor(command, monkeypatch):
    """Run the command on the CPU, with scoring and the jobs that are given."""

    def run(*others):
        monkeypatch.setattr(examination, "JOBS", [JOBS[0], *others])
        return command("doctor", "--device", "cpu")[:2]

    return run


def test_a_missing_library_skips_its_job_and_is_named(doctor):
    status, printed = doctor(JOBS[0]._replace(name="other", run=lambda _: __import__("absent")))
    assert status == 0 and "1 of 2 jobs agree" in printed and "pairs/s" in printed
    assert "other: skipped, as the library absent is not installed." in printed


def test_a_job_that_fails_does_not_end_the_others(doctor):
    status, printed = doctor(JOBS[0]._replace(name="other", run=lambda _: 1 / 0), JOBS[0])
    assert status == 1 and "other: failed, as ZeroDivisionError" in printed and "2 of 3" in printed


def test_a_device_that_computes_slightly_wrong_scores_is_caught(doctor, monkeypatch):
    load, log_probs, models = Bench.model, Head.log_probs, []

    def loading(*arguments):
        models.append(load(*arguments))
        return models[-1]

    monkeypatch.setattr(Bench, "model", loading)
    # The second model is the one on the device under test.
    monkeypatch.setattr(Head, "log_probs", lambda *a: log_probs(*a) - 0.01 * (len(models) == 2))
    status, printed = doctor()
    assert status == 1 and "scoring, causal: disagrees" in printed


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_the_doctor_passes_on_a_gpu(command):
    status, printed, _ = command("doctor")
    assert status == 0 and "Skipped: 0." in printed, printed


def test_a_packed_wheel_loses_only_what_is_never_run(tmp_path):
    kept = ["a/testing/tools.py", "a-1.dist-info/RECORD"]
    with zipfile.ZipFile(wheel := tmp_path / "a-1-py3-none-any.whl", "w") as archive:
        for name in ("a/tests/test_a.py", *kept):
            archive.writestr(name, name)
    pack_doctor.slim(wheel)
    with zipfile.ZipFile(wheel) as archive:
        assert [archive.read(name).decode() for name in archive.namelist()] == kept


@pytest.mark.slow
def test_the_pack_holds_every_library_that_the_doctor_imports():
    """The last group, which does not fit, is left out."""
    *packed, _ = pack_doctor.GROUPS.values()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    absent = {*map(pack_doctor._name, project["dependencies"])} - {*" ".join(packed).split()}
    absent -= pack_doctor.PRESENT | {"jinja2", "regex", "tokenizers", "torch", "transformers"}
    code = (
        "import runpy; from importlib.machinery import PathFinder; find = PathFinder.find_spec\n"
        f"hidden = {[name.replace('-', '_') for name in absent]}\n"
        "PathFinder.find_spec = lambda name, *more: None if name in hidden else find(name, *more)\n"
        "runpy.run_module('probe', run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "doctor"], capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"the library (\w+) is not", done.stdout)) == {"transformer_lens"}
