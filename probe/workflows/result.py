"""The results of a run folder, together."""

import os
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from activations.store.writing import exclusive
from probe.analyses.attention.result import Attention
from probe.analyses.circuits.result import Circuits
from probe.analyses.directions.result import Directions
from probe.analyses.erasure.result import Erasure
from probe.analyses.faithfulness.result import Faithfulness
from probe.analyses.interchange.result import Interchange
from probe.analyses.knockouts.result import Knockouts
from probe.analyses.lens.result import Lens
from probe.analyses.patching.result import Effects
from probe.analyses.paths.result import PathEffects
from probe.analyses.probing.regression.result import Regression
from probe.analyses.probing.result import Probes
from probe.analyses.scoring.items.result import Surprisals
from probe.analyses.scoring.result import Scores
from probe.analyses.transfer.result import Transfer
from probe.core.results import Result
from probe.reporting.answers import answers
from probe.reporting.findings import findings
from probe.storage.folder import RunFolder
from probe.storage.run import Run, read_run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The analyses that have a field of their own in a Study. The others are found in `results`.
_FIELDS = {"score": "scores", "sweep": "probes", "transfer": "transfer", "direction": "directions"}
_FIELDS |= {"patch": "effects", "faithfulness": "faithfulness", "interchange": "interchange"}
_FIELDS |= {"erase": "erasure", "surprisal": "surprisals", "regression": "regression"}
_FIELDS |= {"lens": "lens", "attention": "attention", "knockout": "knockouts"}
_FIELDS |= {"circuit": "circuits", "path": "paths"}


class Study(Result):
    """The results of one model in one run folder. An analysis that was not run there is None.

    Attributes:
        frame: The findings, with a row for each paradigm: its accuracy, its probe beside the
            baselines, its verdict, and what patching found.
        provenance: The model, data, options and library versions behind the results.
        path: The run folder.
        skipped: What the analyses left out, and why.
        scores: The result of `score`.
        surprisals: The result of `score` on items.
        probes: The result of `sweep`.
        regression: The result of `sweep` on a number.
        transfer: The result of `transfer`.
        directions: The directions that `fit_direction` saved here.
        effects: The result of `patch`.
        faithfulness: The result of `faithfulness`.
        interchange: The result of `interchange`.
        erasure: The result of `erase`.
        lens: The result of `lens`.
        attention: The result of `attention`.
        knockouts: The result of `knockout`.
        circuits: The result of `circuit`.
        paths: The result of `patch_path`.
    """

    path: Path
    skipped: pd.DataFrame
    scores: Scores | None = None
    surprisals: Surprisals | None = None
    probes: Probes | None = None
    regression: Regression | None = None
    transfer: Transfer | None = None
    directions: Directions | None = None
    effects: Effects | None = None
    faithfulness: Faithfulness | None = None
    interchange: Interchange | None = None
    erasure: Erasure | None = None
    lens: Lens | None = None
    attention: Attention | None = None
    knockouts: Knockouts | None = None
    circuits: Circuits | None = None
    paths: PathEffects | None = None
    _phenomena: pd.DataFrame
    _others: Mapping[str, Result] = field(default_factory=dict)

    @property
    def results(self) -> dict[str, Any]:
        """Each result that the run has, by the name of its command, such as "sweep"."""
        named = {name: getattr(self, own) for name, own in _FIELDS.items()}
        return {name: result for name, result in named.items() if result} | dict(self._others)

    @property
    def report(self) -> Path:
        """The path of the run's report, whether or not it has been written."""
        return RunFolder(self.path).report

    def write_report(self, *, progress: bool = True) -> Path:
        """Write `report` from all that the run folder holds now. Later analyses keep it current.

        It is refused while another command is writing to the folder, and if the folder has a
        report.html that pairprobe did not write.

        Args:
            progress: Show a progress bar.

        Returns:
            The path of the page.

        Example:
            >>> page = probe.open_run("runs/first").write_report()
        """
        from probe.reporting.page import write_report  # It imports matplotlib, which is slow.

        RunFolder(self.path).manifest()  # What is no run folder gets no lock file.
        with exclusive(self.path):
            return write_report(read_run(self.path), progress=progress)

    @property
    def answers(self) -> pd.DataFrame:
        """For each phenomenon, in words: whether it is `known`, `decodable` and `restored`."""
        return answers(self._run)

    @property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting these results, in whole sentences."""
        return self._run.cautions

    @property
    def _run(self) -> Run:
        return Run(self.path, self.provenance, self._phenomena, self.skipped, self.results)

    def _digest(self) -> pd.DataFrame:
        return self.frame

    def _selected(self, **selection: Any) -> Any:
        """Narrow the first of the results, which is the one that is drawn."""
        return next(iter(self.results.values()))._selected(**selection) if self.results else self

    def _draw(self, figure: "Figure") -> None:
        for first in list(self.results.values())[:1]:
            first._draw(figure)


def as_study(run: Run) -> Study:
    """Give a run's results as the object that users see."""
    return Study(
        frame=findings(run),
        provenance=run.manifest,
        path=run.path,
        skipped=run.skipped,
        _phenomena=run.phenomena,
        _others={name: own for name, own in run.results.items() if name not in _FIELDS},
        **{_FIELDS[name]: own for name, own in run.results.items() if name in _FIELDS},
    )


def open_run(path: str | os.PathLike[str]) -> Study:
    """Read all the results that a run folder holds. This needs no model.

    Args:
        path: The run folder. Another command may be writing to it: the results are then all from
            before that command or all from after it.

    Returns:
        The scores, probes, effects and other results. An analysis that was not run is None.

    Example:
        >>> table = probe.open_run("runs/first").scores.accuracy()
    """
    return as_study(read_run(path))
