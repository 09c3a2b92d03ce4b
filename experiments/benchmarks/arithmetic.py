"""How fast this machine multiplies matrices, and how much multiplying a scoring cannot avoid."""

import time

import pandas as pd
import torch
import transformers


def matrix_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second: the best of several products, at the best of a few large shapes."""
    shapes = [(2048, 768, 3072), (2048, 2048, 2048)]
    shapes += [] if device.type == "cpu" else [(8192, 8192, 8192)]
    best = 0.0
    for rows, inner, columns in shapes:
        left, right = (torch.randn(n, inner, device=device, dtype=dtype) for n in (rows, columns))
        for _ in range(12):
            left[0, 0].item()  # Waits for the device.
            start = time.perf_counter()
            torch.nn.functional.linear(left, right)[0, 0].item()
            best = max(best, 2 * rows * inner * columns / (time.perf_counter() - start))
    return best


def needed_operations(model: str, kind: str, tokens: pd.DataFrame) -> float:
    """Products with weight matrices, for each distinct prefix or masked input once.

    Attention, padding and repeated prefixes count as waste, so this never flatters us.
    """
    config = transformers.AutoConfig.from_pretrained(model)
    with torch.device("meta"):
        module = transformers.AutoModel.from_config(config)
    blocks = next(m for m in module.modules() if isinstance(m, torch.nn.ModuleList))
    body = sum(weight.numel() for weight in blocks.parameters() if weight.ndim == 2)
    head = config.vocab_size * config.hidden_size
    keys = ["suite", "paradigm", "pair_id", "side"]
    sentences = set(tokens.groupby(keys)["token_id"].agg(tuple))
    if kind == "causal":
        prefixes = {ids[:length] for ids in sentences for length in range(len(ids))}
        return float(2 * len(prefixes) * (body + head))
    inputs = {(ids[:at], ids[at + 1 :]) for ids in sentences for at in range(len(ids))}
    length = sum(len(before) + len(after) + 3 for before, after in inputs)  # [CLS], [MASK], [SEP]
    last_mlp = 2 * config.hidden_size * config.intermediate_size  # Needed at the mask alone.
    return float(2 * (length * (body - last_mlp) + len(inputs) * (last_mlp + head)))
