"""Slow twins for lenses, knock-outs and circuits, with plain transformers and torch hooks."""

from contextlib import ExitStack, contextmanager

import torch

from tests import tiny

_LLAMA = "model.layers", "self_attn.o_proj", "mlp.down_proj"
# The blocks, and the output projections of attention and of the MLP.
PATHS = {
    "gpt2": ("transformer.h", "attn.c_proj", "mlp.c_proj"),
    "gpt_neox": ("gpt_neox.layers", "attention.dense", "mlp.dense_4h_to_h"),
    "bloom": ("transformer.h", "self_attention.dense", "mlp.dense_4h_to_h"),
    "bert": ("bert.encoder.layer", "attention.output.dense", "output.dense"),
    **dict.fromkeys(("llama", "qwen3", "gemma2", "granite"), _LLAMA),
}


def blocks(module):
    return module.get_submodule(PATHS[module.config.model_type][0])


def projection(module, site, layer):
    """Give the linear layer whose input is the site head or neuron."""
    return blocks(module)[layer].get_submodule(
        PATHS[module.config.model_type][1 + (site == "neuron")]
    )


@contextmanager
def hooked(before=(), after=()):
    """Apply functions to the inputs and the outputs of modules, given as (module, function)."""
    with ExitStack() as stack, torch.no_grad():
        for own, change in before:
            hook = lambda _, args, change=change: (change(args[0].clone()), *args[1:])  # noqa: E731
            stack.enter_context(own.register_forward_pre_hook(hook))
        for own, change in after:
            stack.enter_context(
                own.register_forward_hook(lambda _, __, out, f=change: f(out.clone()))
            )
        yield


def summed(module, tokenizer, suite):
    """Give each pair's two log-probabilities."""
    return [
        [sum(tiny.plain_log_probs(module, tokenizer, s)) for s in pair.sentences] for pair in suite
    ]


def metric(module, run, side, **inputs):
    """Give the patching metric of a run's source or base."""
    with torch.no_grad():
        log_probs = module(torch.tensor([getattr(run, side)]), **inputs).logits[0].log_softmax(-1)
    return sum(own.weight * log_probs[getattr(own, side), own.token].item() for own in run.reads)


class Edges:
    """Runs a source of the same length as its base, while some edges carry the base's values.

    Each input is computed by a whole pass of its own, in which every earlier node is made to write
    what that input should get from it.
    """

    def __init__(self, module, run):
        self.module, self.run, self.kind = module, run, module.config.model_type
        self.heads = module.config.num_attention_heads
        self.groups = getattr(module.config, "num_key_value_heads", self.heads)
        self.base, self.source = (self._written(side) for side in ("base", "source"))

    def metric(self, is_cut):
        now = {"embeddings": self.source["embeddings"]}

        def writing(receiver):
            def value(node):
                return (self.base if is_cut(f"{node} -> {receiver}") else now)[node]

            before = [(blocks(self.module)[0], lambda _: value("embeddings"))]
            after = []
            for layer in range(len(blocks(self.module))):
                if f"head {layer}.0" in now:
                    names = [f"head {layer}.{n}" for n in range(self.heads)]
                    joined = torch.cat([value(name) for name in names], -1)
                    before.append((projection(self.module, "head", layer), lambda _, z=joined: z))
                if f"mlp {layer}" in now:
                    own = value(f"mlp {layer}")
                    after.append((projection(self.module, "neuron", layer), lambda _, m=own: m))
            return before, after

        for layer in range(len(blocks(self.module))):
            settings = []
            for name, own, columns in self._inputs(layer):
                values = self._output(own, *writing(name))[..., columns]
                settings.append((own, lambda out, c=columns, v=values: out.index_copy(-1, c, v)))
            z = self._written("source", settings)
            now |= {name: own for name, own in z.items() if name.startswith(f"head {layer}.")}
            mlp = projection(self.module, "neuron", layer)
            now[f"mlp {layer}"] = self._output(mlp, *writing(f"mlp {layer}"))
        with hooked(*writing("logits")):
            return metric(self.module, self.run, "source")

    def _inputs(self, layer):
        """Yield each query, key and value's name, its projection, and its columns in that."""
        block, width = blocks(self.module)[layer], self.module.config.hidden_size
        size = getattr(self.module.config, "head_dim", None) or width // self.heads
        for index, name in enumerate(("query", "key", "value")):
            for unit in range(self.groups if index else self.heads):
                path, start = {
                    "gpt2": ("attn.c_attn", index * width + unit * size),
                    "gpt_neox": ("attention.query_key_value", (3 * unit + index) * size),
                    "llama": (f"self_attn.{name[0]}_proj", unit * size),
                    "bert": (f"attention.self.{name}", unit * size),
                }[self.kind]
                yield (
                    f"{name} {layer}.{unit}",
                    block.get_submodule(path),
                    torch.arange(size) + start,
                )

    def _output(self, own, before, after):
        seen = []
        with hooked(before, [*after, (own, lambda out: seen.append(out) or out)]):
            metric(self.module, self.run, "source")
        return seen[0]

    def _written(self, side, after=()):
        seen = {}

        def keep(names):
            return lambda own: (
                seen.update(zip(names, own.chunk(len(names), -1), strict=True)) or own
            )

        before, after = [(blocks(self.module)[0], keep(["embeddings"]))], [*after]
        for layer in range(len(blocks(self.module))):
            names = [f"head {layer}.{n}" for n in range(self.heads)]
            before.append((projection(self.module, "head", layer), keep(names)))
            after.append((projection(self.module, "neuron", layer), keep([f"mlp {layer}"])))
        with hooked(before, after):
            metric(self.module, self.run, side)
        return seen
