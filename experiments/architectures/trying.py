"""Try one architecture as a user would, and compare what comes out with plain transformers."""

import tempfile
import warnings
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import probe
from activations.architectures import Tap, unroll
from activations.backends.base import instead
from activations.models.pretrained import quietly
from activations.network.insides import INNER_SITES
from activations.network.rows import Rows
from activations.sites import SITES, Point, choose_points
from experiments.architectures.building import MASK, auto_class, build, tokenizer
from experiments.architectures.mechanisms import mechanisms
from paradigms.errors import first_line

TOLERANCE = 1e-3
COLUMNS = ["kind", "name", "outcome", "backend", "gap", "sites", "mechanisms", "shortcuts", "cause"]
# The other sites are no module's whole input or output, and are tried with the analyses.
_SITES = [site for site in SITES if site not in INNER_SITES]
# They share beginnings, and have lengths on both sides of the tiny models' window of 8 tokens.
PAIRS = [("a b c d e", "a b f d"), ("a g h i j k l m n o p q r s", "t g h")]


def attempt(kind: str, name: str, backend: Any = None, **overrides: Any) -> dict[str, Any]:
    """Give one row of the sweep. Its outcome is "scores", "refused", "not built" or "wrong".

    A model is not built if transformers itself cannot make a tiny one, or run it on token ids.
    """
    row = dict.fromkeys(COLUMNS, "") | {"kind": kind, "name": name}
    words = tokenizer(kind)
    with warnings.catch_warnings(), quietly(progress=False), tempfile.TemporaryDirectory() as place:
        warnings.simplefilter("ignore")
        folder = Path(place)
        try:
            build(kind, name, **overrides).save_pretrained(folder / "model")
            module = auto_class(kind).from_pretrained(folder / "model")
            expected = [_plain_log_probs(module, kind, _ids(words, kind, s)) for s in _sentences()]
        except Exception as error:
            return row | {"outcome": "not built", "cause": _cause(error, folder)}
        if not np.concatenate(expected).std() > 10 * TOLERANCE:
            return row | {"outcome": "not built", "cause": "its predictions hardly vary"}
        try:
            model = probe.load_model(
                folder / "model", tokenizer=words, backend=backend, device="cpu", progress=False
            )
        except probe.PairprobeError as error:
            return row | {"outcome": "refused", "cause": _cause(error, folder)}
        try:
            return row | _compared(model, module, kind, expected, folder)
        except Exception as error:  # A model that has loaded must work.
            return row | {"outcome": "wrong", "cause": _cause(error, folder)}


def _compared(
    model: Any, module: Any, kind: str, expected: list[list[float]], folder: Path
) -> dict[str, Any]:
    """Compare our model with the plain `module`, whose log-probabilities are `expected`."""
    found = probe.score(model, probe.load_suite(PAIRS), progress=False).tokens["lp"]
    parts = np.split(found.to_numpy(), np.cumsum([len(own) for own in expected])[:-1])
    gap = max(
        max(np.abs(ours - plain).max(), abs(ours.sum() - sum(plain)))
        for ours, plain in zip(parts, expected, strict=True)
    )
    points, cause = _points(model)
    faults = ["its scores differ"] * (not gap <= TOLERANCE or model.kind != kind)
    offered: dict[str, bool] = {}
    if points:
        ids = _ids(tokenizer(kind), kind, PAIRS[0][0])
        faults += _faults_in_sites(model, module, points, ids, folder)
        offered = mechanisms(model)
        faults += [f"its {name} is wrong" for name, right in offered.items() if not right]
    taken = {"head": model.network.own_head, "prefixes": model.network.packable}
    return {
        "outcome": "wrong" if faults else "scores",
        "backend": model.backend,
        "gap": f"{gap:.0e}",
        "sites": " ".join(_site_names(points, model.layers)),
        "mechanisms": " ".join(offered),
        "shortcuts": " ".join(shortcut for shortcut in taken if taken[shortcut]),
        "cause": "; ".join(faults[:3]) or cause,
    }


def _sentences() -> list[str]:
    return [sentence for pair in PAIRS for sentence in pair]


def _cause(error: Exception, folder: Path) -> str:
    return first_line(error).replace(str(folder / "model"), "The model")[:300]


def _ids(words: Any, kind: str, sentence: str) -> list[int]:
    ids = list(words(sentence)["input_ids"])
    if kind == "encoder-decoder":
        return [words.eos_token_id, *ids[:-1]]
    return [words.bos_token_id, *ids] if kind == "causal" else ids


def _logits(module: Any, ids: list[int]) -> Tensor:
    """Run one sequence through the plain model. An encoder reads an empty text."""
    inputs: dict[str, Any] = {"input_ids": torch.tensor([ids])}
    if module.config.is_encoder_decoder:
        # With a cache FSMT's decoder looks ahead, and T5Gemma takes the id 0 for padding.
        empty, target = torch.tensor([[0, 2]]), inputs["input_ids"]
        inputs = {"input_ids": empty, "attention_mask": torch.ones_like(empty), "use_cache": False}
        inputs |= {"decoder_input_ids": target, "decoder_attention_mask": torch.ones_like(target)}
    logits: Tensor = module(**inputs).logits
    return logits


@torch.no_grad()
def _plain_log_probs(module: Any, kind: str, ids: list[int]) -> list[float]:
    """Score one sentence alone, and one masked copy of it at a time, from the full logits."""

    def run(shown: list[int]) -> Any:
        return _logits(module, shown)[0].log_softmax(-1)

    if kind != "masked":
        found = run(ids)[range(len(ids) - 1), ids[1:]].tolist()
        return list(found if kind == "causal" else found[1:])
    places = range(1, len(ids) - 1)
    return [run([*ids[:n], MASK, *ids[n + 1 :]])[n, ids[n]].item() for n in places]


def _points(model: Any) -> tuple[list[Point], str]:
    """List the sites and layers that the model offers. If it offers none, also say why."""
    try:
        model.network.tap(choose_points(["resid"], 0, blocks=model.layers)[0])
    except probe.PairprobeError as error:
        return [], str(error)
    points = []
    for point in choose_points(_SITES, None, blocks=model.layers):
        with suppress(probe.PairprobeError):
            model.network.tap(point)
            points.append(point)
    return points, ""


def _site_names(points: list[Point], blocks: int) -> list[str]:
    """Name the sites among `points`, with a star for one that only some blocks have."""
    counts = {site: sum(point.site == site for point in points) for site in _SITES}
    return [site + "*" * (count < blocks) for site, count in counts.items() if count]


def _faults_in_sites(
    model: Any, module: Any, points: list[Point], ids: list[int], folder: Path
) -> list[str]:
    """Compare cached activations, and the effect of halving one, with plain torch hooks."""
    network, faults = model.network, []
    if network.architecture.shares_blocks:
        unroll(module)
    padded = network.architecture.name == "longformer"
    taps = {point: network.tap(point) for point in points}
    _, plain = _hooked(module, ids, taps)
    rows = Rows.causal([tuple(ids)])
    _, ours = network.observe(rows, points)
    options: Any = {"pooling": "token", "untrained": False, "reference": "none", "progress": False}
    probe.score(model, probe.load_suite(PAIRS), cache=folder / "cache", **options)
    store = probe.open_activations(folder / "cache")
    for layer in store.layers("resid"):
        ours[Point("resid", layer)] = torch.tensor(store.read_tokens(0, layer=layer)[0])
    for point, tap in taps.items():
        # Sorting makes the order of axes irrelevant. Longformer adds padding of its own.
        expected = plain[point][:, : len(ids)] if padded else plain[point]
        first, second = (own.flatten().sort().values for own in (ours[point], expected * tap.scale))
        if first.shape != second.shape or (first - second).norm() > TOLERANCE * second.norm():
            faults.append(f"{point} differs")
    for point in {point.site: point for point in points if point.layer < 3}.values():
        start = Point("resid", point.layer)
        saved = ours[start].reshape(1, len(ids), -1)
        hooks = {point: lambda value: value / 2}
        hooks[start] = instead(saved / 2 if point == start else saved)
        found = network.log_probs(rows, hooks, start=point.layer)
        logits, _ = _hooked(module, ids, {point: taps[point]}, factor=0.5)
        expected = logits[0].log_softmax(-1)[range(len(ids) - 1), ids[1:]]
        if not (found - expected).abs().max() <= TOLERANCE:
            faults.append(f"a patch of {point} differs")
    return faults


def _hooked(
    module: Any, ids: list[int], taps: dict[Point, Tap], factor: float = 1
) -> tuple[Tensor, dict[Point, Tensor]]:
    """Run the plain model with `taps` multiplied by `factor`. Returns its logits and those taps."""
    seen = {}

    def change(point: Point, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return type(value)([change(point, value[0]), *value[1:]])
        seen[point] = value.clone()
        return value * factor

    def before(point: Point, _: Any, args: Any, kwargs: Any) -> Any:
        if args:
            return change(point, args), kwargs
        first = next(iter(kwargs))
        return args, kwargs | {first: change(point, kwargs[first])}

    with ExitStack() as stack, torch.no_grad():
        for point, tap in taps.items():
            child = module.get_submodule(tap.path)
            if tap.end == "input":
                hook = child.register_forward_pre_hook(partial(before, point), with_kwargs=True)
            else:
                hook = child.register_forward_hook(lambda _, __, out, p=point: change(p, out))
            stack.enter_context(hook)
        return _logits(module, ids), seen
