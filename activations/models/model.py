"""A loaded model: its objective, its tokenizer, and the identity that results are filed under."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from math import inf
from typing import Any

import torch

from activations.architectures import Architecture
from activations.backends.base import BackendError, BackendName
from activations.models.adapters import inner_model
from activations.models.identity import model_fingerprint
from activations.models.modifications import has_modified_head, modifications
from activations.models.twins import twin_network
from activations.models.wrappers import unwrapped
from activations.network.batching import is_out_of_memory
from activations.network.checks import checked_network
from activations.network.copies import give_up_weights, working_copy
from activations.network.devices import dtype_name
from activations.network.network import Network
from activations.network.placement import Placement, is_large
from activations.network.turns import in_turn
from activations.objectives.base import ModelKind, NeuralObjective, Objective
from activations.tokens.framing import Framing
from activations.tokens.tokenizer import Tokenizer
from paradigms.errors import ModelError, OptionError
from paradigms.fingerprints import fingerprint


class Model:
    """A language model that is ready to score sentences. Get one from `load_model`.

    Attributes:
        name: The hub name, folder or file that the model was loaded from.
        revision: The hub commit that was read, or None for a model that is not from the hub.
        kind: "causal" if a token is predicted from those before it, as in GPT-2 and in n-gram
            models, "masked" if it is predicted from both sides, as in BERT, or "encoder-decoder",
            as in T5.
        backend: The library that reads and patches activations: "transformer-lens" or "nnsight".
            It is None for an n-gram model.
        device: The device that the model runs on, or the first of several.
        dtype: The precision that the model runs in.
        layers: The number of blocks, which is 0 for an n-gram model. Of an encoder-decoder's
            blocks, only the decoder's count.

    Example:
        >>> import probe
        >>> model = probe.load_model("openai-community/gpt2")
        >>> model.kind
        'causal'
    """

    name: str
    kind: ModelKind
    revision: str | None = None
    backend: BackendName | None = None
    device: torch.device = torch.device("cpu")
    dtype: torch.dtype = torch.float32
    layers: int = 0

    def __init__(self, name: str, objective: Objective, *, architecture: str, weights: str) -> None:
        self.name, self.objective, self._weights = name, objective, weights
        self.kind, self.tokenizer, self._type = objective.kind, objective.tokenizer, architecture
        self._loaded_as = {"shared_prefixes": False, "given_dtype": "float32"}

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self._type}>"

    @property
    def network(self) -> Network:
        """The network whose activations are read and patched. An n-gram model raises an error."""
        if not isinstance(self.objective, NeuralObjective):
            raise ModelError(
                f"{self.name} is an n-gram model, and has no activations to cache, probe or patch: "
                "only score it, or use a neural model."
            )
        return self.objective.network

    @property
    def identity(self) -> dict[str, str | None]:
        """Everything about the model that can change a score.

        Saved results are reused only for a model whose identity is equal to theirs.
        """
        return {
            "weights": self._weights,
            "tokenizer": self.tokenizer.fingerprint,
            "kind": self.kind,
            "dtype": dtype_name(self.dtype),
            "device": self.device.type,
            "backend": self.backend,
        }

    @property
    def provenance(self) -> dict[str, Any]:
        """What results record of the model: its name, its architecture and its fingerprints."""
        return {
            "name": self.name,
            "revision": self.revision,
            "architecture": self._type,
            **self._loaded_as,
            "layers": self.layers,
            **self.identity,
            "vocabulary": self.tokenizer.vocabulary,
            "vocabulary_size": self.tokenizer.size,
            "bos_token": self.tokenizer.bos_token,
            **self.tokenizer.record,
        }

    def with_context(
        self, *, bos: str | None = None, prefix: str | None = None, chat: bool | None = None
    ) -> "Model":
        """Make a model that reads each sentence after another context, and shares these weights.

        The options are those of `load_model`. One that is not given stays as it is.

        Args:
            bos: The token that starts the input: "auto", "none", or a token of the vocabulary.
            prefix: A text to put before every sentence, or "" for none.
            chat: Whether each sentence is the assistant's reply in the model's chat template.

        Returns:
            The model, for any analysis. This model is not changed.

        Example:
            >>> prompted = model.with_context(prefix="妈妈说。")
            >>> probe.score(prompted, suite).accuracy()
        """
        given: dict[str, Any] = {"bos": bos, "prefix": prefix, "chat": chat}
        framing = replace(
            self.tokenizer.framing, **{k: v for k, v in given.items() if v is not None}
        )
        if framing == self.tokenizer.framing:
            return self
        other = copy.copy(self)
        other.tokenizer = self.tokenizer.framed(framing)
        other.objective = self.objective.reading(other.tokenizer)
        return other

    @staticmethod
    def current(model: object) -> "Model":
        """Check that `model` came from `load_model`, and bring it up to date.

        A transformers model that was given to `load_model` may have been trained or hooked since.
        Every analysis calls this first, so that it runs that model as it now is.

        Args:
            model: What the user passed as the model.

        Returns:
            The same model.
        """
        if not isinstance(model, Model):
            raise OptionError(f"Expected a model from load_model, not a {type(model).__name__}.")
        if isinstance(model, NeuralModel):
            model.catch_up()
        return model


class NeuralModel(Model):
    """A model made from a transformers module, of which it runs a private copy.

    `borrowed` says that the user passed the module in, and so may still change it. Otherwise the
    module is left without weights, which only the copy then holds. The first of `backends` that
    runs the model as plain transformers does is used.
    """

    objective: NeuralObjective
    backend: BackendName

    def __init__(
        self,
        name: str,
        module: Any,
        tokenizer: Any,
        objective: type[NeuralObjective],
        *,
        revision: str | None,
        backends: Sequence[BackendName],
        placement: Placement,
        dtype: torch.dtype,
        borrowed: bool,
        framing: Framing,
    ) -> None:
        plain = inner_model(whole := unwrapped(module))
        layout = Architecture(plain)
        masked, limit = not objective.left_to_right, layout.context or inf
        ours = Tokenizer(
            tokenizer,
            masked=masked,
            context=limit,
            vocabulary_size=layout.vocabulary,
            framing=framing,
            decoder_opening=objective.decoder_opening(plain, tokenizer),
        )
        self.name, self.revision, self.layers = name, revision, layout.blocks
        self.device, self.dtype, self._placement = placement.devices[0], dtype, placement
        self._module, self._borrowed = module, borrowed
        weights = model_fingerprint(whole)
        for self.backend in backends:
            with suppress(BackendError) if self.backend != backends[-1] else nullcontext():
                self._build(objective, ours, plain, weights)
                break
        if not borrowed:
            give_up_weights(plain)

    def __repr__(self) -> str:
        return (
            f"<Model {self.name}: {self.kind}, {self.layers} layers, {dtype_name(self.dtype)} on "
            f"{'+'.join(map(str, self._placement.devices))}, through {self.backend}>"
        )

    @in_turn
    def catch_up(self) -> None:
        """Copy the user's module again if it has changed since it was last copied."""
        if self._borrowed:
            whole = unwrapped(self._module)
            if (weights := model_fingerprint(whole)) != self._weights:
                self._build(type(self.objective), self.tokenizer, inner_model(whole), weights)

    def altered(self, network: Network, without: str, key: str) -> "NeuralModel":
        """Make the model that runs `network`, in which the parts `without` are knocked out.

        `key` is a fingerprint of all that the knock-out depends on.
        """
        other = copy.copy(self)
        other.objective = self.objective.running(network)
        other.name, other._borrowed = f"{self.name} without {without}", False
        other._weights = fingerprint(self._weights, without, key)
        other._loaded_as = {**self._loaded_as, "without": without}
        return other

    @in_turn
    def untrained(self, *, seed: int, streamed: bool = False) -> tuple[Network, str]:
        """Build the same architecture with random weights. Returns it and its fingerprint.

        It is `streamed` to the device block by block if that is asked for, or if it is large.
        """
        with self._loading():
            network, weights = twin_network(
                self._plain,
                parameters=self._parameters,
                streamed=streamed or is_large(self._parameters),
                seed=seed,
                backend=self.backend,
                placement=self._placement,
                dtype=self.dtype,
            )
        network.follow(self.network)
        return network, weights

    def _build(
        self, objective: type[NeuralObjective], tokenizer: Tokenizer, plain: Any, weights: str
    ) -> None:
        """Make the network from `plain`, the transformers model without its wrappers."""
        if (changes := modifications(plain)) and self.backend == "transformer-lens":
            raise ModelError(
                "TransformerLens reads some weights directly, and could overlook this model's "
                f"{' and '.join(changes)}: load it with the nnsight back end."
            )
        with self._loading():
            module = working_copy(plain, placement=self._placement, dtype=self.dtype)
            causal = objective.left_to_right
            network = checked_network(module, self.backend, self._placement, causal=causal)
        # A small change to the output layer would pass the check of applying it in pieces.
        network.own_head &= not (changes and has_modified_head(plain))
        made, architecture = objective(tokenizer, network), network.architecture.name
        super().__init__(self.name, made, architecture=architecture, weights=weights)
        self._plain, self._parameters = plain, plain.num_parameters()
        given, shares = dtype_name(plain.dtype), bool(network.packable)
        self._loaded_as = {"shared_prefixes": shares, "given_dtype": given, **changes}

    @contextmanager
    def _loading(self) -> Iterator[None]:
        """Make tensors that can carry gradients, and explain a lack of memory in one line."""
        try:
            with torch.inference_mode(False):
                yield
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise ModelError(
                f"The weights of {self.name}, or of its untrained twin, do not fit in memory: name "
                "more GPUs, use bfloat16, or score without the twin."
            ) from None
