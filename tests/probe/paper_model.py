"""A linear model that can be solved on paper, and mirrors for it.

哥 has +1 in the first dimension and 姐 has -1. Every head attends evenly, and adds that dimension's
mean, times its gain, to the second, which the output reads as +1 for 他 and -1 for 她. The norms'
epsilon is so large that they do nothing, and the MLPs are zero. Nothing reads the other dimensions.

A context has five tokens with its BOS, and the gains sum to 8. So the log-odds of 他 are 2 * 8 / 5
after 哥, the gap between mirrors is twice that, and a head's share is its gain over 8.
"""

from itertools import product

import torch

import probe
from tests import tiny

GAINS = [[3, 1], [4, 0]]  # By layer and head.
GAP = 6.4


@torch.no_grad()
def build(backend="nnsight"):
    tokenizer = tiny.character_tokenizer()
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
    module = tiny.build("llama", tokenizer, **sizes, rms_norm_eps=1e12)
    embeddings = module.model.embed_tokens.weight
    for name, parameter in module.named_parameters():
        if parameter is not embeddings:
            parameter.fill_(1e6 if "norm" in name else 0)
    embeddings[:, :2] = 0
    embeddings[tokenizer.convert_tokens_to_ids([*"哥姐"]), 0] = torch.tensor([1.0, -1.0])
    module.lm_head.weight[tokenizer.convert_tokens_to_ids([*"他她"]), 1] = torch.tensor([1.0, -1.0])
    for block, gains in zip(module.model.layers, GAINS, strict=True):
        for head, gain in enumerate(gains):
            block.self_attn.v_proj.weight[12 * head, 0] = 1
            block.self_attn.o_proj.weight[1, 12 * head] = gain
    return probe.load_model(module, tokenizer=tokenizer, backend=backend, device="cpu")


def mirrors(paradigm="gender"):
    """72 pairs, which name no mirror and no region."""
    rows = []
    for first, second in product("那这我你小老", "也很不会都常"):
        for cue, right, wrong in ("哥他她", "姐她他"):
            context = f"{first}{cue}{second}说"
            rows.append(
                {"paradigm": paradigm, "good": f"{context}{right}。", "bad": f"{context}{wrong}。"}
                | {"features": {"gender": cue}}
            )
    return probe.load_suite(rows)
