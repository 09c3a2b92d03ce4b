"""Say what is known to be wrong with built-in paradigms, whose pairs cannot change."""

from collections.abc import Iterable, Iterator

_MENDED = ": the suite zh_crossed has mended paradigms"
# Each caveat, with the paradigms that it holds for. The judgements are model-labelled.
CAVEATS = {
    "the bad sentences are implausible, and not ungrammatical": {
        "zh": "argument_selection ba_bei_animacy ba_bei_roles coverb_instrument ellipsis_polarity",
        "zh_crossed": "plausibility_ba_bei",
    },
    "many bad sentences have an acceptable reading" + _MENDED: {
        "zh": "anaphor_c_command anaphor_locality anaphor_number anaphor_number_attractor "
        "npi_renhe quantifier_dou",
    },
    "some good sentences are unnatural" + _MENDED: {
        "zh": "ba_bei_animacy ba_bei_roles ba_transitivity",
    },
    "the bad sentences are well formed, but absurd on the only reading that the grammar allows": {
        "zh_crossed": "anaphor_ziji_blocking anaphor_ziji_c_command anaphor_ziji_long_distance "
        "anaphor_ziji_subject",
    },
    "a model that merely prefers 他 and 她 to 你, unless 你 recurs, gets every pair right": {
        "zh_crossed": "anaphor_ziji_blocking",
    },
}


def caveats_of(paradigms: Iterable[tuple[str, str]]) -> Iterator[tuple[list[str], str]]:
    """Yield each caveat that holds for any of these (suite, paradigm), after the names of those."""
    present = dict.fromkeys(paradigms)
    for caveat, held in CAVEATS.items():
        if names := [name for suite, name in present if name in held.get(suite, "").split()]:
            yield names, caveat
