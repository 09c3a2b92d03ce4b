"""The models and pairs that are timed, the scorers to compare with, and their tolerances."""

from dataclasses import dataclass
from pathlib import Path

import tokenizers
import torch
import transformers

import probe

PYTHIA = "EleutherAI/pythia-70m"


@dataclass(frozen=True)
class Workload:
    model: str
    suite: probe.Suite
    rivals: tuple[str, ...]
    batch_sizes: tuple[int, ...]
    tolerance: float  # In nats per sentence, in float32.


def gpt2() -> Workload:
    whole = probe.load_suite("blimp")
    suite = probe.Suite([*whole["anaphor_gender_agreement"], *whole["wh_island"][:300]])
    return Workload("openai-community/gpt2", suite, ("minicons",), (8, 16, 32, 64, 128), 0.002)


def pythia() -> Workload:
    paradigms = ["anaphor_gender_agreement", "BA_negation", "question_A_not_A"]
    suite = probe.load_suite("zhoblimp", paradigms=paradigms)
    # Its logits are near 1,000, so float32 scores move with the shape of the batch.
    return Workload(PYTHIA, suite, ("minicons", "padding to 64"), (4, 8, 16, 32, 64), 0.15)


def bert() -> Workload:
    suite = probe.load_suite("zhoblimp", sample=1)
    return Workload("google-bert/bert-base-chinese", suite, ("minicons",), (1, 2, 4, 8, 16), 0.002)


def random_llama(folder: Path, *, rival: str, sample: int, width: int, layers: int) -> Workload:
    """Make a workload that needs no network or data: a Llama with random weights, on ba pairs.

    At width 2,048 and 16 layers the model has 1.2 billion parameters.
    """
    suite = probe.load_suite("zh", phenomena="ba", sample=sample)
    save_llama(
        folder,
        "".join(sentence for pair in suite for sentence in pair.sentences),
        vocab_size=64 * width,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
    )
    sizes = tuple(size for size in (8, 32, 128, 512) if size <= max(8, len(suite)))
    return Workload(str(folder), suite, (rival,), sizes, 0.002)


def save_llama(folder: Path, text: str, **sizes: int) -> None:
    """Save a Llama with random weights, and a tokenizer with a token per character of `text`."""
    save_tokenizer(folder, text)
    sizes.setdefault("intermediate_size", 4 * sizes["hidden_size"])
    config = transformers.LlamaConfig(tie_word_embeddings=True, **sizes)
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def save_tokenizer(folder: Path, text: str) -> None:
    """Save a tokenizer with a token for each character of `text`."""
    vocabulary = {token: index for index, token in enumerate(["<s>", *sorted(set(text))])}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="<s>"
    )
    tokenizer.save_pretrained(folder)
    # transformers 4, which minicons runs on, knows the class by this name only.
    settings = folder / "tokenizer_config.json"
    settings.write_text(
        settings.read_text().replace("TokenizersBackend", "PreTrainedTokenizerFast")
    )


ON_BENCHMARKS = {"gpt2": gpt2, "pythia": pythia, "bert": bert}
