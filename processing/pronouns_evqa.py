"""Box a rationale's opening pronoun, by grounding the sentence with a noun in its place."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .phrases_evqa import propose_phrases

PEOPLE = {"he": "man", "she": "woman", "they": "people"}
ASKS_THING = re.compile(r"wh(at|ich) ((kind|type|sort) of |.*\b(is|are) (this|that|these|those|it|shown|pictured)\W*$)")
ASKS_SPORT = re.compile(r"wh(at|ich) (\w+ of )?(sport|game)")
ASKS_SCENE = re.compile(r"wh(at|ich) (\w+ of )?(room|place|season|event|weather|holiday|country|city)")
ASKS_PRESENCE = re.compile(r"(is|are) there ")
DEFINITE = re.compile(r"(\b(the|this|that|these|those|his|her|their)|['’]s) $")


def name_pronoun(rationale: str, question: str, answer: str) -> str:
    """The rationale with its opening pronoun named, where the question or the answer tells what it means.

    >>> name_pronoun("it has a long neck", "What animal is this?", "giraffe")
    'the giraffe has a long neck'
    """
    pronoun, _, rest = rationale.partition(" ")
    pronoun, question = pronoun.lower(), question.lower()
    if pronoun not in (*PEOPLE, "it"):
        return rationale
    if pronoun in PEOPLE and (pronoun in question.split() or ASKS_SPORT.match(question)):
        nouns = [PEOPLE[pronoun]]
    elif ASKS_THING.match(question) and not (ASKS_SPORT.match(question) or ASKS_SCENE.match(question)):
        nouns = [phrase.text for phrase in propose_phrases(answer)]
    elif ASKS_PRESENCE.match(question) and answer.lower() == "yes":
        nouns = [phrase.text for phrase in propose_phrases(question)]
    else:
        definite = [phrase for phrase in propose_phrases(question) if DEFINITE.search(question[: phrase.start])]
        owned = [phrase for phrase in definite if not question[phrase.end :].startswith(("'", "’"))]
        nouns = [phrase.text for phrase in owned if phrase.is_plural == (pronoun == "they")]
    # A thing that the sentence goes on to name gets its box there.
    if not nouns or nouns[0].split()[-1].lower() in rest.lower():
        return rationale
    return f"the {nouns[0]} {rest}"


def restore_pronoun(evidence: Sequence[Mapping[str, Any]], named: str, rationale: str) -> list[dict[str, Any]]:
    """Evidence for `named`, which came from `name_pronoun`, as evidence for the rationale."""
    pronoun, shift = rationale.partition(" ")[0], len(named) - len(rationale)
    return [
        {**item, "phrase": pronoun, "span": [0, len(pronoun)]}
        if named != rationale and item["span"][0] < len(pronoun) + shift
        else {**item, "span": [place - shift for place in item["span"]]}
        for item in evidence
    ]
