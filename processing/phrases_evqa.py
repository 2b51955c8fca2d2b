"""Propose the phrases of an English sentence that could be boxed: its noun phrases, less the negated ones."""

import re
from typing import NamedTuple

from .lexicon_evqa import (
    ABSTRACT_NOUNS,
    ADJECTIVES,
    CLAUSE_WORDS,
    COPULAS,
    DETERMINERS,
    ED_NOUNS,
    FUNCTION_WORDS,
    ING_COMPOUNDS,
    ING_NOUNS,
    IRREGULAR_PLURALS,
    LY_NOUNS,
    NEGATIONS,
    PREPOSITIONS,
    SINGULARS_IN_S,
    VERB_NOUNS,
    VERBS,
)

MAX_PHRASE_WORDS = 4
TOKEN = re.compile(r"[^\W\d_]+n['’]t\b|['’](?:s|re|ve|ll|m|d)\b|\w+(?:-\w+)*|\S", re.IGNORECASE)


class Phrase(NamedTuple):
    text: str
    start: int
    end: int

    @property
    def is_plural(self) -> bool:
        head = self.text.lower().split()[-1]
        return head in IRREGULAR_PLURALS or (head[-1] == "s" and head[-2:] != "ss" and head not in SINGULARS_IN_S)


def propose_phrases(sentence: str) -> list[Phrase]:
    """Each distinct phrase once, in reading order.

    >>> [phrase.text for phrase in propose_phrases("a man holds a tennis racket, but no ball")]
    ['man', 'tennis racket']
    """
    tokens = list(TOKEN.finditer(sentence))
    words = ["", *(token[0].lower() for token in tokens), ""]
    phrases: dict[str, Phrase] = {}
    run: list[re.Match[str]] = []
    is_negated = has_negated_thing = False
    for token, before, word, after in zip([*tokens, None], words, words[1:], [*words[2:], ""], strict=False):
        follows_noun = bool(run) and _is_head(before)
        if token and _is_nominal(before, word, after, follows_noun):
            run.append(token)
            continue
        while run and not _is_head(run[-1][0].lower()):
            run.pop()
        if run and not is_negated:
            start, end = run[-MAX_PHRASE_WORDS:][0].start(), run[-1].end()
            phrases.setdefault(sentence[start:end].lower(), Phrase(sentence[start:end], start, end))
        has_negated_thing = is_negated and (has_negated_thing or bool(run))
        run = []
        if word in NEGATIONS or word.endswith(("n't", "n’t")):
            is_negated, has_negated_thing = after not in ("far", "only"), False
        ends_clause = word in CLAUSE_WORDS or word in ".;:" or (word == "," and not _list_goes_on(sentence, token))
        if ends_clause or (has_negated_thing and word in PREPOSITIONS):  # "no cars on the road" still has a road
            is_negated = False
    return list(phrases.values())


def _list_goes_on(sentence: str, comma: re.Match[str] | None) -> bool:
    """Whether the comma is one of those in "no cars, buses or trucks"."""
    return comma is not None and bool(re.match(r"(\s*\w+( \w+)?,)*(\s*\w+){0,2}\s+n?or\b", sentence[comma.end() :]))


def _is_head(word: str) -> bool:
    is_abstract = word in ABSTRACT_NOUNS or word.removesuffix("s") in ABSTRACT_NOUNS
    return not (is_abstract or word in ADJECTIVES or _is_participle(word) or len(word) < 2)


def _is_participle(word: str) -> bool:
    last = word.rsplit("-", 1)[-1]
    return (last.endswith("ing") and last not in ING_NOUNS) or (last.endswith("ed") and last not in ED_NOUNS | {"red"})


def _is_nominal(before: str, word: str, after: str, follows_noun: bool) -> bool:
    """Whether `word` can stand in a noun phrase here."""
    opens_phrase = before in DETERMINERS or before in ADJECTIVES or before == "no"
    if not word[0].isalpha() or word in FUNCTION_WORDS or word.endswith(("n't", "n’t")):
        return False
    if word == "can":
        return opens_phrase or (follows_noun and after not in VERBS and after not in ("be", "not"))
    if word.endswith("ly") and word not in LY_NOUNS:
        return False
    if _is_participle(word):
        return f"{word}-{after.removesuffix('s')}" in ING_COMPOUNDS or (opens_phrase and not follows_noun)
    if word in ING_NOUNS and word.endswith("ing") and (follows_noun or before in COPULAS):
        return after not in DETERMINERS  # "a man crossing the street"
    if word in ADJECTIVES:
        return not follows_noun
    stems = {word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)}
    if stems & VERBS:
        is_thing = bool(stems & VERB_NOUNS)
        return is_thing and (opens_phrase or (before != "to" and after not in DETERMINERS | PREPOSITIONS))
    # An unlisted verb shows itself by standing between a noun and an object: "a dog chases the ball".
    follows_subject = follows_noun or before in ("he", "she", "it", "they", "we", "you")
    return not (follows_subject and after in ("a", "an", "the", "his", "her", "its", "their"))
