"""The result of `probe.knockout`: what each paradigm loses without some parts of the model."""

import pandas as pd

from paradigms.errors import one_of
from probe.analyses.knockouts.losses import NEEDED, loss_table
from probe.analyses.knockouts.record import PANEL
from probe.core.phrases import names_text
from probe.core.results import Result, varied


class Knockouts(Result):
    """The result of `knockout`: each paradigm's accuracy and margin with and without some parts.

    Attributes:
        frame: A row for each paradigm, whose `role` is "target" or "control". `intact`, `accuracy`
            and `random` are its accuracies with every part, `without` the chosen parts, and on
            average without random ones. `lost` is the share of the mean margin between the good
            and the bad sentence that the knock-out takes away. `random_lost` is the same for random
            parts, and `beyond_random` the difference. Each has a 95% interval. The `conclusion` is
            "needed" if the paradigm loses a tenth or more, and clearly more than at random.
        per_pair: A row for each pair and `run`: "intact", "chosen", "random 1" and so on. `removed`
            names what was knocked out in that run.
        skipped: The pairs that were left out, because a circuit had been ranked on them.
        provenance: The intact model, and the data, settings and library versions.

    Example:
        >>> found = probe.knockout(model, suite, heads=["2.1"], targets="anaphor_gender")
        >>> figure = found.plot()
    """

    per_pair: pd.DataFrame
    skipped: pd.DataFrame
    _drawn_by = "probe.analyses.knockouts.plots:draw_knockouts"

    @property
    def cautions(self) -> list[str]:
        """Sentences that say where a loss has not been shown to be specific to its paradigm."""
        found = []
        for (without, *_), rows in self.frame.groupby(PANEL, sort=False):
            needed = rows[(rows["role"] == "target") & (rows["conclusion"] == NEEDED)]
            controls = rows[(rows["role"] == "control") & rows["lost"].notna()]
            alike = controls["paradigm"][controls["lost"] >= needed["lost"].min() / 2]
            if len(needed) and controls.empty:
                found.append(
                    f"The loss without {without} may be general damage: add control paradigms that "
                    "the model knows, and name the target."
                )
            elif len(alike):
                found.append(
                    f"The loss without {without} is not specific to its target: "
                    f"{names_text([*alike])} {'loses' if len(alike) == 1 else 'lose'} at "
                    "least half as much."
                )
        return found

    def together(self, by: str = "phenomenon") -> pd.DataFrame:
        """Measure what several paradigms lose together, with every pair counting equally.

        A few pairs of each of many paradigms are enough for this, though not for any one of them.

        Args:
            by: Gives a row for each "phenomenon" of each suite, or for each "role" in each suite:
                all its target paradigms, and all its controls.

        Returns:
            A table with the measures and the conclusions of `frame`.

        Example:
            >>> found = probe.knockout(model, suite, heads=["2.1"], targets="anaphor_gender")
            >>> controls = found.together("role").query("role == 'control'")
        """
        keys = ["suite", one_of("grouping", by, ("phenomenon", "role"))]
        table = loss_table(self.per_pair, [*keys, *PANEL])
        return table[[*table.columns.drop(PANEL), *PANEL]]

    def _digest(self) -> pd.DataFrame:
        columns = ["without", *varied(self.frame, PANEL[1:]), "paradigm", "role", "pairs", "intact"]
        columns += ["accuracy", "random", "lost"]
        return self.frame[[*columns, "lost_low", "lost_high", "random_lost", "conclusion"]]
