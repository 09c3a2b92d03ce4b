"""What the figures call each paradigm and suite."""

import re

_LABELS = {
    "anaphor_own_attractor": "reflexive: gender, past a nearer noun",
    "anaphor_own_c_command": "reflexive: c-command",
    "anaphor_own_gender": "reflexive: gender",
    "anaphor_own_locality": "reflexive: locality",
    "anaphor_own_number": "reflexive: number",
    "anaphor_own_number_attractor": "reflexive: number, past a nearer noun",
    "anaphor_own_person": "reflexive: person",
    "anaphor_ziji_blocking": "bare ziji: blocking",
    "anaphor_ziji_c_command": "bare ziji: c-command",
    "anaphor_ziji_long_distance": "bare ziji: long distance",
    "anaphor_ziji_subject": "bare ziji: subject orientation",
    "ba_affected_object": "ba: affected object",
    "ba_emotion_verb": "ba: no intransitive of feeling",
    "ba_modal_place": "ba: no modal after it",
    "ba_motion_verb": "ba: no intransitive of motion",
    "ba_negation_place": "ba: no negation after it",
    "ba_particle": "ba: gei, not suo",
    "ba_potential": "ba: no potential form",
    "ba_result": "ba: no bare verb",
    "ba_result_of_object": "ba: the object's result",
    "ba_verb_object": "ba: no verb-object compound",
    "npi_renhe_aspect": "other: licensing of renhe",
    "plausibility_ba_bei": "other: ba or bei, by plausibility",
    "quantifier_wulun": "other: dou after wulun",
    "possessor_gender": "a plain pronoun's gender",
    "typical_object": "a typical object",
    "zhoblimp": "ZhoBLiMP",
    "climp": "CLiMP",
}


def labelled(text: str) -> str:
    """Put plain words for the names in `text`. A published paradigm keeps its name."""
    return re.sub(r"\w+", lambda name: _LABELS.get(name[0], name[0]), text)
