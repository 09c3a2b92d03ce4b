"""Importing pairprobe and loading a model leave the environment variables alone."""

import os
import subprocess
import sys

import pytest
import torch

import probe
from activations.network import kernels

# Some libraries set variables of their own when imported, so each change is traced to its caller.
IMPORT_EVERYTHING = """
import importlib, os, pkgutil, sys

OURS = ("paradigms", "activations", "probe", "__main__")

def report(event, arguments):
    if event in ("os.putenv", "os.unsetenv"):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"] in ("os", "collections.abc", "_collections_abc"):
            frame = frame.f_back
        if frame.f_globals["__name__"].split(".")[0] in OURS:
            print(os.fsdecode(arguments[0]))

sys.addaudithook(report)
for name in OURS[:3]:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if module.name != "probe.__main__":
            importlib.import_module(module.name)
os.environ.setdefault("PLANTED", "1")
"""


def test_no_module_sets_a_variable_when_it_is_imported():
    clean = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    command = [sys.executable, "-c", IMPORT_EVERYTHING]
    done = subprocess.run(command, env=clean, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "PLANTED\n"), done.stderr


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
def test_onednn_is_given_its_limits_only_for_a_moment(fresh, monkeypatch):
    names, seen = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"), []

    def look(*given):
        seen.append([os.environ.get(name) for name in names])
        return given and torch.nn.functional.linear(*given[:3])

    monkeypatch.delenv(names[0], raising=False)
    monkeypatch.setenv(names[1], "7")
    monkeypatch.setattr(kernels, "onednn_is_faster", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", look)
    module, tokenizer = fresh("gpt2")
    probe.load_model(module, tokenizer=tokenizer, device="cpu")
    look()
    assert seen == [["48", "7"], ["48", "7"], [None, "7"]]
