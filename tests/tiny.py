"""Tiny random-weight models with real tokenizers, and the slow, obviously right way to score."""

import torch
import transformers
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from paradigms.loading import load_suite

PAIRS = {
    "substitution": ("哥哥批评了他自己。", "姐姐批评了他自己。"),
    "longer": ("那个女孩总是责怪她自己。", "爸爸总是责怪她自己。"),
    "insertion": ("妈妈把衣服洗干净了。", "妈妈把了衣服洗干净了。"),
    "deletion": ("妈妈想把衣服洗干净。", "妈妈想把衣服洗。"),
    "initial": ("哥哥洗衣服。", "把哥哥洗衣服。"),
    "moved": ("哥哥没有把杯子打碎。", "哥哥把杯子没有打碎。"),
    "english": ("The cat near us is here.", "The dog near us is here."),
    "final": ("The dogs bark", "The dogs barks"),
}

_SMALL = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
_ENCODER = {**_SMALL, "intermediate_size": 48, "max_position_embeddings": 64}
# Grouped queries, and heads whose sizes do not add up to the width.
_DECODER = {**_ENCODER, "num_key_value_heads": 2, "head_dim": 12}
CONFIGS = {
    "gpt2": {"n_embd": 32, "n_layer": 3, "n_head": 4, "n_positions": 64},
    "gpt_neox": _ENCODER,
    "llama": _DECODER,
    "qwen2": _DECODER,
    "qwen3": _DECODER,
    "gemma2": {
        **_DECODER,
        "sliding_window": 4,
        "final_logit_softcapping": 2.0,
        "attn_logit_softcapping": 1.0,
        "query_pre_attn_scalar": 6,
    },
    "mistral": {**_DECODER, "sliding_window": 4},
    "granite": {
        **_ENCODER,
        "residual_multiplier": 0.4,
        "logits_scaling": 3.0,
        "embedding_multiplier": 2.0,
        "attention_multiplier": 0.2,
    },
    "bloom": {"hidden_size": 32, "n_layer": 3, "n_head": 4},
    "bert": _ENCODER,
    "roberta": _ENCODER,
    "xlm-roberta": _ENCODER,
}
MASKED = ("bert", "roberta", "xlm-roberta")
# These cannot share prefixes, for their short windows or ALiBi, and say so when they load.
SLOWER = ("gemma2", "mistral", "bloom")


def _corpus():
    pairs = [pair.sentences for pair in load_suite("zh", phenomena=["anaphor", "ba"], sample=10)]
    return [sentence for pair in (*PAIRS.values(), *pairs) for sentence in pair]


def character_tokenizer():
    """Like bert-base-chinese's: a token per character, with [CLS] and [SEP]."""
    specials = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
    texts = _corpus() + [s for pair in load_suite("zh") for s in pair.sentences]
    characters = sorted({char for text in texts for char in text} - {" "})
    pieces = specials + characters + [f"##{c}" for c in characters if c.isascii()]
    backend = Tokenizer(models.WordPiece({p: i for i, p in enumerate(pieces)}, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=False)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    names = ["cls_token", "pad_token", "sep_token", "unk_token", "mask_token"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, **dict(zip(names, specials, strict=True))
    )


def byte_tokenizer(size=420):
    """Like GPT-2's: byte-level BPE, which splits some characters and merges others."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(_corpus(), trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|endoftext|>")


def build(architecture, tokenizer, *, seed=0, **overrides):
    """Every parameter is random, biases and norms too, so that none can be ignored unnoticed."""
    settings = {**CONFIGS.get(architecture, _ENCODER), "vocab_size": len(tokenizer), **overrides}
    ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}
    config = transformers.AutoConfig.for_model(architecture, **settings, **ids)
    auto = "AutoModelForMaskedLM" if architecture in MASKED else "AutoModelForCausalLM"
    module = getattr(transformers, auto).from_config(config, attn_implementation="eager")
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            is_gain = parameter.ndim == 1 and name.endswith("weight")
            parameter.copy_(torch.randn(parameter.shape, generator=generator) * 0.25 + is_gain)
    return module.eval()


def plain_ids(module, tokenizer, sentence):
    if module.config.model_type in MASKED:
        return tokenizer(sentence)["input_ids"]
    start = tokenizer.cls_token_id if tokenizer.eos_token is None else tokenizer.eos_token_id
    return [start, *tokenizer(sentence, add_special_tokens=False)["input_ids"]]


@torch.no_grad()
def plain_log_probs(module, tokenizer, sentence):
    """One sentence at a time, one masked copy at a time, from full logits."""
    ids = plain_ids(module, tokenizer, sentence)
    if module.config.model_type not in MASKED:
        log_probs = module(torch.tensor([ids])).logits[0].log_softmax(-1)
        return [log_probs[i - 1, ids[i]].item() for i in range(1, len(ids))]
    values = []
    for i in range(1, len(ids) - 1):
        masked = torch.tensor([[*ids[:i], tokenizer.mask_token_id, *ids[i + 1 :]]])
        values.append(module(masked).logits[0, i].log_softmax(-1)[ids[i]].item())
    return values
