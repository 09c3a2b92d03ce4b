"""`Training`, the result of `probe.train`."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from probe.core.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = ["step", "tokens_seen", "train_loss", "held_out_loss", "bits_per_character"]


class Training(Result):
    """A trained model's folder, and its losses during training.

    Attributes:
        frame: One row per checkpoint. `held_out_loss` and `train_loss` are in nats per token, and
            `train_loss` is the mean since the checkpoint before. Only `bits_per_character`, which
            is measured on the held-out text, can be compared between tokenizers. It flatters a
            tokenizer that maps much of the text to the unknown token.
        path: The model's folder, to pass to `load_model` or `curves`.
        provenance: The settings, the size of the corpus and the library versions.
    """

    path: Path

    def _digest(self) -> pd.DataFrame:
        return self.frame

    def _draw(self, figure: "Figure") -> None:
        from probe.core.plotting import LINES, points, token_axis

        figure.set_size_inches(5.0, 3.4)
        axes, blue, orange = figure.subplots(), LINES["model"][0], LINES["untrained"][0]
        x = token_axis(axes, self.frame["tokens_seen"])
        axes.plot(x, self.frame["held_out_loss"], "o-", c=blue, markersize=3, label="held out")
        axes.plot(x, self.frame["train_loss"], "--", c=orange, label="training, since last point")
        axes.set_ylabel("Nats per token")
        axes.legend(frameon=False, fontsize=points(8, "legend.fontsize"))
