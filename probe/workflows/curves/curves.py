"""`probe.curves`, which scores, probes and patches each checkpoint of a training in turn."""

import gc
import os
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd

from activations.backends.base import BackendName
from activations.models.loading import load_model
from activations.models.model import Model
from activations.network.devices import Devices, choose_devices
from activations.store.writing import exclusive
from activations.tokens.framing import Framing
from paradigms.errors import ModelError, OptionError, StorageError, as_path, warn, whole_number
from paradigms.items import Items
from paradigms.loading import load_suite
from paradigms.suite import Suite
from probe.analyses.patching.summary import PREVIEW_BELOW
from probe.analyses.scoring.linking import ALPHA, Link, Linking, OwnLink
from probe.analyses.scoring.unigrams import UnigramSource
from probe.core.progress import announce
from probe.core.results import provenance
from probe.core.statistics.units import units_of
from probe.training.folder import UNIGRAMS
from probe.training.ownership import CHECKPOINTS
from probe.workflows.curves.page import write_curves_report
from probe.workflows.curves.result import TABLES, Curves, curve_tables, curves_of, open_curves
from probe.workflows.curves.series import (
    IN_MEMORY,
    Checkpoint,
    Revisions,
    find_checkpoints,
    in_memory,
)
from probe.workflows.curves.shapes import CHANCE, THRESHOLD
from probe.workflows.curves.tables import WHEN, learning_tables, with_onsets
from probe.workflows.result import Study
from probe.workflows.steps import Steps

# The subfolder that holds one run folder for each checkpoint.
_RUNS = "runs"


class _Measured(NamedTuple):
    """The results of one checkpoint that stay in memory after its model is unloaded."""

    checkpoint: Checkpoint
    model: Mapping[str, Any]
    outcomes: Any
    tables: dict[str, pd.DataFrame]
    cautions: list[str]


def curves(
    checkpoints: str | os.PathLike[str] | Mapping[int, Any],
    suite: Suite,
    *,
    out: str | os.PathLike[str],
    revisions: Revisions | None = None,
    tokens_per_step: int | None = None,
    probes: bool = False,
    patching: bool = False,
    patch_sample: int | None = PREVIEW_BELOW,
    threshold: float = THRESHOLD,
    link: Link | OwnLink = "slln_lp",
    alpha: float = ALPHA,
    beta: float | None = None,
    gamma: float | None = None,
    unigrams: UnigramSource | None = None,
    tokenizer: Any = None,
    device: Devices = None,
    dtype: str = "float32",
    backend: BackendName | None = None,
    bos: str = "auto",
    prefix: str = "",
    chat: bool = False,
    trust_remote_code: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = True,
) -> Curves:
    """Score a suite at each checkpoint of a training, to see when each contrast is learnt.

    A contrast counts as acquired at the first checkpoint from which its accuracy stays clearly
    above chance and at least at `threshold`. Intervals and dips allow for the sampling of pairs,
    but not for the luck of one training. Compare several seeds before you take a dip for a fact
    about learning.

    One model is in memory at a time. A second call resumes where the first one stopped. A
    checkpoint that cannot be used is left out with a warning, and listed in `Curves.failed`.

    Args:
        checkpoints: A folder that `train` wrote, a folder with one model folder per checkpoint, or
            the name of a model on the Hugging Face hub. Models in memory are given by the number of
            tokens that each has seen, as in `{0: first, 10_000: second}`. Those from `load_model`
            are used as they are, and others need `tokenizer`.
        suite: The minimal pairs, or anything else that `load_suite` reads.
        out: The folder that receives the curves, a report and a run folder for each checkpoint.
        revisions: The names of the checkpoints to use, which a hub model requires. A mapping also
            gives the number of tokens that each checkpoint has seen.
        tokens_per_step: The number of tokens in one training step, which is multiplied by the step
            in a checkpoint's name. It is not needed for Pythia, or where `train` or the
            transformers Trainer has recorded the tokens seen.
        probes: Whether to probe the residual stream at each checkpoint too.
        patching: Whether to patch the residual stream at each checkpoint too, by exact patching.
        patch_sample: How many pairs of each paradigm to patch, or None for all.
        threshold: The accuracy, from 0.5 to 1, that an acquired contrast must reach.
        link: The linking function, which turns log-probabilities into a sentence's score. See
            `score`.
        alpha: The exponent of length in SLLN-LP.
        beta: The weight of word frequency in MORCELA.
        gamma: The constant that MORCELA adds.
        unigrams: The token frequencies that SLOR and MORCELA need. Checkpoints that `train` wrote
            bring their own.
        tokenizer: The tokenizer to use, if the checkpoints have none.
        device: Where the models run, as in `load_model`.
        dtype: The precision in which the models run.
        backend: The library that hooks into the models, as in `load_model`.
        bos: The token that starts the input, as in `load_model`.
        prefix: A text to put before every sentence.
        chat: Whether each sentence is a reply in the models' chat template.
        trust_remote_code: Whether to run code that comes with a model.
        seed: The seed for the probes and for the sample of pairs to patch.
        overwrite: Whether to replace other results that `out` holds.
        progress: Whether to show progress.

    Returns:
        The accuracy at each checkpoint, with a summary of each learning curve.

    Example:
        >>> import probe
        >>> steps = ["step0", "step1000", "step143000"]
        >>> suite = probe.load_suite("en", paradigms="agreement_simple", sample=50)
        >>> found = probe.curves("EleutherAI/pythia-70m", suite, revisions=steps, out="curves")
        >>> found.summary[["scope_name", "acquired_at"]]
    """
    if not isinstance(threshold, int | float) or not CHANCE <= threshold <= 1:
        raise OptionError(f"The threshold must lie between {CHANCE} and 1, not {threshold!r}.")
    choose_devices(device)
    seed = whole_number("The seed", seed, minimum=0)
    suite, folder = load_suite(suite), as_path("A series", out)
    if isinstance(suite, Items):
        raise OptionError(
            "A learning curve follows pairs, and these are items: choose two conditions, with "
            "--good and --bad."
        )
    if isinstance(checkpoints, str | os.PathLike):
        series, title = find_checkpoints(checkpoints, revisions, tokens_per_step), checkpoints
    else:
        series, title = in_memory(checkpoints, revisions), IN_MEMORY
    linking = Linking(link, alpha, beta, gamma)
    loading: Any = {"device": device, "dtype": dtype, "backend": backend, "progress": progress}
    loading["trust_remote_code"] = trust_remote_code
    loading |= asdict(framing := Framing(bos, prefix, chat))
    source = os.path.realpath(title) if series[0].revision is None else series[0].source

    def measure(one: Checkpoint) -> _Measured:
        if one.fault:
            raise ModelError(one.fault)
        own = tokenizer or _shared_tokenizer(one)
        if isinstance(one.model, Model):
            asked = {k: v for k, v in asdict(framing).items() if v != getattr(Framing(), k)}
            model = Model.current(one.model).with_context(**asked)
        else:
            given = one.source if one.model is None else one.model
            model = load_model(given, revision=one.revision or None, tokenizer=own, **loading)
        steps = Steps(
            linking=linking,
            unigrams=unigrams or _own_unigrams(one, link),
            probes=probes,
            patching=patching,
            patch_sample=patch_sample,
            seed=seed,
        )
        place = folder / _RUNS / quote(one.name, safe="")
        return _kept(one, steps.run(model, suite, place, overwrite=overwrite, progress=progress))

    measured, failed = [], {}
    with exclusive(folder):
        earlier = curve_tables(folder).check()
        if not overwrite:
            _require_same_series(earlier, source, series, folder)
        for number, one in enumerate(series, 1):
            announce(f"Checkpoint {number} of {len(series)}: {one.name}" if progress else None)
            try:
                measured.append(measure(one))
            except ModelError as error:
                failed[one.name] = str(error)
            gc.collect()  # A hooked model refers to itself, so only the collector frees it.
        if not measured:
            raise ModelError(f"No checkpoint could be used. {next(iter(failed.values()))}")
        settings = linking.settings | {"threshold": threshold, "seed": seed}
        record = provenance({"name": os.fspath(title), **framing.record}, suite, **settings)
        record |= {"source": source}
        tables = {TABLES[k]: own for k, own in _tables(measured, suite, threshold).items()}
        record |= _described(measured, failed)
        report = partial(write_curves_report, curves_of(folder, record, tables))
        curve_tables(folder).write(tables, {"tables": list(tables), **record}, report)
        result = open_curves(folder)
    for name, reason in failed.items():
        warn(f"Checkpoint {name} is left out. {reason}")
    return result


def _require_same_series(
    earlier: Mapping[str, Any], source: str, series: list[Checkpoint], folder: Path
) -> None:
    """Refuse a folder that holds the curves of another model, or of more checkpoints."""
    way_out = "choose another folder, or use the overwrite option"
    if (other := earlier.get("source", source)) != source:
        raise StorageError(f"{folder} holds the curves of {other}: {way_out} to replace them.")
    if gone := sorted(earlier.get("checkpoints", {}).keys() - {one.name for one in series}):
        raise StorageError(
            f"{folder} holds {len(gone)} checkpoint(s) that this series lacks, such as {gone[0]}: "
            f"{way_out} to leave them out."
        )


def _shared_tokenizer(checkpoint: Checkpoint) -> Path | None:
    """Find the tokenizer of a checkpoint that has none, in the folder above the checkpoints.

    The transformers Trainer often saves the tokenizer there, and only once.
    """
    folder = Path(checkpoint.source)
    if checkpoint.revision is None and not any(folder.glob("tokenizer*.json")):
        above = folder.parent.parent if folder.parent.name == CHECKPOINTS else folder.parent
        return above if any(above.glob("tokenizer*.json")) else None
    return None


def _own_unigrams(checkpoint: Checkpoint, link: object) -> Path | None:
    """Find the token counts that `train` saved in a checkpoint, if the link needs them."""
    path = Path(checkpoint.source, UNIGRAMS)
    return path if link in ("slor", "morcela") and path.is_file() else None


def _kept(checkpoint: Checkpoint, run: Study) -> _Measured:
    """Take the tables of one checkpoint's run, and add its name and tokens seen to each row."""
    assert run.scores is not None
    tables = {"frame": run.scores.accuracy("paradigm")}
    if run.probes:
        tables |= {"probes": run.probes.frame, "verdicts": run.probes.leading}
    if run.effects:
        tables["effects"] = run.effects.frame
    for name, table in tables.items():
        when = pd.DataFrame([[checkpoint.name, checkpoint.tokens_seen]], columns=WHEN)
        tables[name] = when.merge(table, how="cross")
    outcomes = run.scores.frame["outcome"].astype("category")
    return _Measured(checkpoint, run.scores.provenance["model"], outcomes, tables, run.cautions)


def _tables(measured: list[_Measured], suite: Suite, threshold: float) -> dict[str, pd.DataFrame]:
    """Join the tables of all checkpoints, and add the learning curves and their summaries."""
    names = dict.fromkeys(name for one in measured for name in one.tables)
    tables = {
        name: pd.concat([m.tables[name] for m in measured if name in m.tables], ignore_index=True)
        for name in names
    }
    pairs, units = suite.frame, units_of(list(suite))
    pairs["tied"] = measured[-1].outcomes == "tie"
    when = [(one.checkpoint.name, one.checkpoint.tokens_seen or 0) for one in measured]
    correct = np.array([one.outcomes == "correct" for one in measured], float)
    accuracy, summary = learning_tables(pairs, units, correct, when, threshold=threshold)
    summary = with_onsets(summary, tables.pop("verdicts", None), tables.get("effects"))
    return tables | {"accuracy": accuracy, "summary": summary}


def _described(measured: list[_Measured], failed: dict[str, str]) -> dict[str, Any]:
    """Describe the checkpoints for the provenance, and warn if their models do not match."""
    cautions = list(dict.fromkeys(caution for one in measured for caution in one.cautions))
    for key, what in (("vocabulary", "tokenizers"), ("layers", "numbers of layers")):
        if len({one.model[key] for one in measured}) > 1:
            warn(caution := f"These checkpoints have different {what}: they are not one training.")
            cautions.append(caution)
    models = {one.checkpoint.name: dict(one.model) for one in measured}
    return {"checkpoints": models, "failed": failed, "cautions": cautions}
