"""Fingerprint what a model computes, so that one model's results are never served for another."""

import json
import uuid
from typing import Any

import torch
import xxhash

from activations.models.copies import callers_hooks
from paradigms.fingerprints import fingerprint

# Where a configuration came from and how it is run, rather than what it computes.
_INCIDENTAL = {"_name_or_path", "architectures", "dtype", "transformers_version", "use_cache"}


def model_fingerprint(module: Any) -> str:
    """Covers every weight and the configuration.

    What a caller's hook does cannot be known, so a model with hooks never has the same
    fingerprint twice, and nothing stored is reused for it.
    """
    digest = xxhash.xxh3_128()
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        digest.update(f"{name} {tuple(tensor.shape)} {tensor.dtype}".encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    config = json.loads(module.config.to_json_string(use_diff=True))
    settings = {key: value for key, value in config.items() if key not in _INCIDENTAL}
    unknowable = uuid.uuid4().hex if any(True for _ in callers_hooks(module)) else None
    return fingerprint(digest.hexdigest(), settings, unknowable)
