"""The ways in which a block makes its queries, keys, values and the input of its MLP.

No family names its layout. A model gets the first one whose modules all its blocks have, and that
passes a check when it is first used. So a family that we do not list gets these sites too, if it
is built like one of these.
"""

from typing import NamedTuple

PROJECTED = "query", "key", "value"


class Layout(NamedTuple):
    """The modules through which a block reads the residual stream. Paths start at the block.

    Attributes:
        projections: The linear layers that give queries, keys and values, or one that gives all.
        norms: The norm that belongs to attention, and the one that belongs to the MLP.
        mlp: The module whose input is all that the MLP reads, and that nothing else reads.
        by_head: Whether a single projection gives each head's query, key and value side by side.
            Otherwise it gives all the queries, then all the keys, and then all the values.
        post_norm: Whether each norm is applied to the residual stream itself, after the part has
            been added to it, as in BERT. Otherwise it is applied only to what the part reads.
        output_norm: A norm through which attention's output goes before it is added.
    """

    projections: tuple[str, ...]
    norms: tuple[str, str]
    mlp: str = "mlp"
    by_head: bool = False
    post_norm: bool = False
    output_norm: str | None = None

    @property
    def paths(self) -> list[str]:
        return [*self.projections, *self.norms, self.mlp, *filter(None, [self.output_norm])]


_APART = "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"
_NORMS = "input_layernorm", "post_attention_layernorm"
LAYOUTS = {
    "GPT-2": Layout(("attn.c_attn",), ("ln_1", "ln_2")),
    "GPT-NeoX": Layout(("attention.query_key_value",), _NORMS, by_head=True),
    "BLOOM": Layout(("self_attention.query_key_value",), _NORMS, by_head=True),
    "Gemma 2": Layout(_APART, (_NORMS[0], "pre_feedforward_layernorm"), output_norm=_NORMS[1]),
    "Llama": Layout(_APART, _NORMS),
    "Phi-3": Layout(("self_attn.qkv_proj",), _NORMS),
    "OPT": Layout(_APART, ("self_attn_layer_norm", "final_layer_norm"), "fc1"),
    "ModernBERT": Layout(("attn.Wqkv",), ("attn_norm", "mlp_norm")),
    "BERT": Layout(
        ("attention.self.query", "attention.self.key", "attention.self.value"),
        ("attention.output.LayerNorm", "output.LayerNorm"),
        "intermediate.dense",
        post_norm=True,
    ),
    "DistilBERT": Layout(
        ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        ("sa_layer_norm", "output_layer_norm"),
        "ffn.lin1",
        post_norm=True,
    ),
}
