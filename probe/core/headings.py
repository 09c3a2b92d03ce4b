"""Turn the name of a column into a heading that people can read."""

_HEADINGS = {
    "interval": "95% CI",
    "low": "Lower bound",
    "high": "Upper bound",
    "p": "p",
    "p_adjusted": "Corrected p",
    "r": "r",
    "k": "k",
    "human": "Humans",
    "scope_name": "Name",
    "pair_id": "Pair",
    "onset": "From layer",
    "onset_layer": "From layer",
    "peak_layer": "Best layer",
    "untrained": "Untrained model",
    "surface": "N-grams",
    "permuted": "Shuffled labels",
    "placebo": "Best placebo",
    "writers": "Written by",
    "lp_good": "LP, good",
    "lp_bad": "LP, bad",
    "accuracy_overall": "Accuracy by suite",
    "accuracy_phenomenon": "Accuracy by phenomenon",
    "accuracy_paradigm": "Accuracy by paradigm",
}
_ENDINGS = {"_interval": "95% CI", "_low": "lower bound", "_high": "upper bound"}
_ENDINGS |= {"_good": "good", "_bad": "bad"}


def heading(name: str) -> str:
    """Give a heading such as "Pair accuracy" for `pair_accuracy`. Capitals are left as they are."""
    if name in _HEADINGS:
        return _HEADINGS[name]
    for ending, words in _ENDINGS.items():
        if name.endswith(ending) and name != ending:
            return f"{heading(name.removesuffix(ending))}, {words}"
    return name[:1].upper() + name[1:].replace("_", " ")
