"""The result of `probe.faithfulness`: the effect of patching several components together."""

import pandas as pd

from probe.analyses.patching.result import Effects
from probe.core.results import Result


class Faithfulness(Result):
    """The result of `faithfulness`: how much of a contrast the top `k` components restore together.

    Attributes:
        frame: A row for each paradigm, number of components `k`, and way in which they were
            `chosen` ("top" or "random"). `effect` is the share of the gap between the grammatical
            and the ungrammatical input that they restore on held-out pairs, and `low` and `high`
            bound its 95% interval. `added` names the components that joined since the previous `k`.
            `shifted_pairs` counts the pairs whose tokens stand at different positions in the two
            inputs, where a patch may restore only those positions.
        ranking: The effects of single components, by which they were ranked. It is None if you
            named the heads, and in a result read from a run folder, which keeps those effects
            among its `effects`.
        provenance: The model, data, settings and library versions behind the result.

    Example:
        >>> import probe
        >>> model = probe.load_model("openai-community/gpt2")
        >>> suite = probe.load_suite("en", paradigms="anaphor_gender", sample=40)
        >>> curves = probe.faithfulness(model, suite, k=[1, 2, 4, 8])
        >>> top = curves.frame.query("chosen == 'top'")[["k", "effect", "added"]]
    """

    ranking: Effects | None = None
    _drawn_by = "probe.analyses.faithfulness.plots:draw_faithfulness"

    def _digest(self) -> pd.DataFrame:
        columns = ["paradigm", "chosen", "k", "effect", "low", "high", "pairs", "status", "preview"]
        return self.frame[columns]
