"""What can be told of a model without running it: its blocks, its sizes, and its family.

`FAMILIES` holds one record for each `model_type` of transformers that our conformance tests cover.
A record adds RelP, shortcuts in half precision, and sites that need no search. The sites of any
other model are found and checked when they are first used, by `activations.network.locating`.
"""

import copy
import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from torch import nn

from activations.sites import Point, Site

# The model type of our own LSTM.
LSTM = "pairprobe_lstm"
# The settings that may hold the number of blocks, and how far back a token sees.
_DEPTHS = "num_hidden_layers", "num_layers", "decoder_layers", "num_decoder_layers"
_WINDOWS = "sliding_window", "attention_chunk_size", "window_size", "attention_window_size"
_MEDIA = re.compile("audio|image|vision|visual")


class Tap(NamedTuple):
    """The first input or output of the module at `path`. Multiplied by `scale`, it is a site."""

    path: str
    end: Literal["input", "output"]
    scale: float = 1.0

    @property
    def bare(self) -> "Tap":
        """The same place in the model, without the scale."""
        return Tap(self.path, self.end)


@dataclass(frozen=True)
class Family:
    """The layout of the models that share one kind of block. Paths are relative to the block.

    Attributes:
        sites: The module that holds each site that the family offers, other than `resid`.
        expansions: The modules whose output the MLP's neurons are computed from. A gated MLP has
            two. The estimator RelP needs them.
        after_mixing: A module after attention whose output is all that the rest of the block
            takes. From there on, the last block can drop the tokens that are not scored.
        attends: Whether the blocks use attention. Packing and TransformerLens both need it.
        scales: For each site whose module's output is multiplied before it is used, the setting
            in the model's configuration that holds the factor.
        logit_divisor: The setting that holds a number by which the logits are divided.
        logit_cap: The setting that holds the bound to which the logits are softly capped.
    """

    sites: dict[Site, Tap]
    expansions: tuple[str, ...] = ()
    after_mixing: str | None = None
    attends: bool = True
    scales: dict[Site, str] = field(default_factory=dict)
    logit_divisor: str | None = None
    logit_cap: str | None = None


def _transformer(attention: str, mlp: str, *expansions: str) -> Family:
    """Describe a block by the output projections of its attention and of its MLP."""
    inputs = {"head": Tap(attention, "input"), "neuron": Tap(mlp, "input")}
    outputs = {"attn": Tap(attention, "output"), "mlp": Tap(mlp, "output")}
    return Family(inputs | outputs, expansions)


_LLAMA = _transformer("self_attn.o_proj", "mlp.down_proj", "mlp.gate_proj", "mlp.up_proj")
_BERT = _transformer("attention.output.dense", "output.dense", "intermediate.dense")
_BERT = replace(_BERT, after_mixing="attention.output.LayerNorm")
# Gemma 2 normalises what attention and the MLP give before it adds that to the residual stream.
_GEMMA = _LLAMA.sites | {
    "attn": Tap("post_attention_layernorm", "output"),
    "mlp": Tap("post_feedforward_layernorm", "output"),
}
_GRANITE = dict.fromkeys(("attn", "mlp"), "residual_multiplier")
FAMILIES: dict[str, Family] = {
    "gpt2": _transformer("attn.c_proj", "mlp.c_proj", "mlp.c_fc"),
    "gpt_neox": _transformer("attention.dense", "mlp.dense_4h_to_h", "mlp.dense_h_to_4h"),
    "bloom": _transformer("self_attention.dense", "mlp.dense_4h_to_h", "mlp.dense_h_to_4h"),
    "gemma2": replace(_LLAMA, sites=_GEMMA, logit_cap="final_logit_softcapping"),
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3"), _LLAMA),
    "granite": replace(_LLAMA, scales=_GRANITE, logit_divisor="logits_scaling"),
    **dict.fromkeys(("bert", "roberta", "xlm-roberta"), _BERT),
    LSTM: Family({}, attends=False),
}


class Architecture:
    """The layout of one model: its family's record, and the sizes in its configuration.

    `context` is the most tokens that the model takes. `window` is how far back a token sees in
    layers with a sliding window. Each is None where there is no limit. `block_paths` is empty if
    no list of blocks is found. With `shares_blocks`, those paths exist only after `unroll`.
    `stream` says where each layer of `resid` is. With `encodes` the model is an encoder-decoder,
    and all this describes its decoder.
    """

    def __init__(self, module: Any) -> None:
        self.encodes = bool(setting(module.config, "is_encoder_decoder"))
        self.config = config = _text_config(module)
        self.name: str = (module.config if self.encodes else config).model_type
        self.known = self.name in FAMILIES
        self.family = family = FAMILIES.get(self.name, Family({}))
        self.shares_blocks = self.name == "albert"
        self.block_paths = _shared_paths(config) if self.shares_blocks else _block_paths(module)
        self.stream = _stream(config, self.block_paths)
        self.blocks = max(0, len(self.stream) - 1)
        self.heads = _size(config, "decoder_attention_heads", "num_attention_heads") or 0
        table = getattr(module.get_input_embeddings(), "weight", None)
        self.vocabulary: int = config.vocab_size if table is None else len(table)
        self.width: int = _size(config, "hidden_size", "d_model") or 1
        self.context = _context(module, config)
        self.window = min(filter(None, (_size(config, name) for name in _WINDOWS)), default=None)
        self.logit_scale = 1 / getattr(config, family.logit_divisor) if family.logit_divisor else 1
        self.logit_cap = getattr(config, family.logit_cap) if family.logit_cap else None
        self._scales = {site: getattr(config, name) for site, name in family.scales.items()}

    @property
    def trial_encoder_input(self) -> tuple[int, ...]:
        """Some tokens for the encoder to read in checks, or none if there is no encoder."""
        return (self.vocabulary // 2, self.vocabulary // 3) if self.encodes else ()

    def heads_at(self, site: Site) -> int:
        """Count a block's heads. Under grouped-query attention there are fewer keys and values."""
        grouped = site in ("key", "value") and _size(self.config, "num_key_value_heads")
        return grouped or self.heads

    def start_of(self, point: Point) -> int:
        """Return the first block that has to be run again after a change at `point`."""
        return min(point.layer, self.blocks - 1)

    def tap(self, point: Point) -> Tap | None:
        """Give the module that holds `resid`, or a site that the model's family lists."""
        if point.site == "resid":
            return self.stream[point.layer]
        if (tap := self.family.sites.get(point.site)) is None:
            return None
        block = self.block_paths[self.start_of(point)]
        return Tap(f"{block}.{tap.path}", tap.end, self._scales.get(point.site, tap.scale))


def setting(config: Any, name: str) -> Any:
    """Read a setting. Returns None if the configuration lacks it, or has one for each layer."""
    try:
        return getattr(config, name, None)
    except RuntimeError:
        return None


def unroll(module: Any) -> None:
    """Give each of ALBERT's layers a block of its own to hook. The weights stay shared."""
    config, encoder = module.config, module.base_model.encoder
    groups, count = encoder.albert_layer_groups, config.num_hidden_layers
    shared = {id(own): own for own in (config, *groups.parameters(), *groups.buffers())}
    chosen = (groups[int(layer / (count / len(groups)))] for layer in range(count))
    encoder.albert_layer_groups = nn.ModuleList(copy.deepcopy(g, dict(shared)) for g in chosen)
    config.num_hidden_groups = count


def _text_config(module: Any) -> Any:
    """Give the settings of the part that predicts text, which may be nested in the others."""
    if not setting(module.config, "is_encoder_decoder"):
        return module.config.get_text_config()
    return setting(module.config, "decoder") or module.config


def _size(config: Any, *names: str) -> int | None:
    """Give the first of these settings that is a positive whole number."""
    values = (setting(config, name) for name in names)
    return next((value for value in values if type(value) is int and value > 0), None)


def _shared_paths(config: Any) -> tuple[str, ...]:
    return tuple(f"albert.encoder.albert_layer_groups.{n}" for n in range(config.num_hidden_layers))


def _block_paths(module: Any) -> tuple[str, ...]:
    """Find the blocks, as the outermost list of modules that has a module for each layer.

    Of several such lists, one for images or sound is passed over, and so is one with few weights.
    """
    config = _text_config(module)
    counts = {_size(config, name) for name in _DEPTHS}
    lists = {
        path: child
        for path, child in module.named_modules()
        if isinstance(child, nn.ModuleList) and len(child) in counts
    }
    found = [path for path in lists if not any(path.startswith(f"{p}.") for p in lists)]
    if len(found) > 1 or setting(module.config, "is_encoder_decoder"):
        for_text = set(module.get_decoder().modules())
        found = [path for path in found if lists[path] in for_text and not _MEDIA.search(path)]
        weights = {path: sum(own.numel() for own in lists[path].parameters()) for path in found}
        found = [path for path in found if weights[path] > 0.9 * sum(weights.values())]
    return tuple(f"{path}.{index}" for path in found for index in range(len(lists[path])))


def _stream(config: Any, block_paths: tuple[str, ...]) -> list[Tap]:
    if config.model_type in ("xlm", "flaubert") and not setting(config, "pre_norm"):
        # These have no module for a block, but their embeddings and each layer end in a norm.
        norms = ["layer_norm_emb", *(f"layer_norm2.{layer}" for layer in range(config.n_layers))]
        return [Tap(f"transformer.{norm}", "output") for norm in norms]
    inputs = [Tap(path, "input") for path in block_paths]
    return inputs + [Tap(path, "output") for path in block_paths[-1:]]


def _context(module: Any, config: Any) -> int | None:
    length = _size(config, "max_position_embeddings", "max_target_positions", "max_seq_len")
    embeddings = getattr(module.base_model, "embeddings", None)
    reserved = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    if length is not None and reserved is not None:
        length -= reserved + 1  # RoBERTa numbers its positions from just after the padding id.
    return length
