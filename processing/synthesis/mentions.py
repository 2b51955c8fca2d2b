"""Which kinds of annotated object a sentence's phrases name. The tagger finds the phrases."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from . import vocabulary

if TYPE_CHECKING:
    from ..tagger_evqa import Phrase

WORD = re.compile(r"[^\W_]+")
LONGEST_TERM = 6  # in words
SENTENCES_AT_ONCE = 256
Lexicon = dict[tuple[str, ...], frozenset[str]]  # a term's words, and the labels that it may mean


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    term: tuple[str, ...]  # the words that name the kind: "man" in "tall man"
    labels: frozenset[str]
    count: int | None  # None: several, number not said
    is_definite: bool  # "the man" may be one named before; "a man" is not


def tag(sentences: Sequence[str]) -> Iterator[list["Phrase"]]:
    """Each sentence's phrases, as training and inference find them."""
    from ..tagger_evqa import shipped_tagger  # torch would slow the command's help

    for first in range(0, len(sentences), SENTENCES_AT_ONCE):
        yield from shipped_tagger().propose(sentences[first : first + SENTENCES_AT_ONCE])


def label_key(label: str) -> str:
    """ "Hard_Hat", "hardHat" and "hard hat" are one label."""
    return " ".join(WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold()))


def spellings(word: str) -> set[str]:
    """The word, and every spelling that its plural might have. The wrong ones never occur, so they do no harm."""
    changed_endings = {re.sub("y$", "ies", word), re.sub("fe?$", "ves", word), re.sub("man$", "men", word)}
    return {word, word + "s", word + "es", vocabulary.IRREGULAR_PLURALS.get(word, word), *changed_endings}


@lru_cache(maxsize=256)
def lexicon(own_labels: frozenset[str] = frozenset()) -> Lexicon:
    """COCO's terms, and with them the labels of a user's own, which match by name."""
    terms = {thing.replace("_", " "): set[str]() for thing in vocabulary.OTHER_THINGS} | vocabulary.TERMS
    for label in own_labels:
        singulars = {re.sub(r"(?<!s)s$", "", label), re.sub(r"(?<=[sxh])es$", "", label), re.sub("ies$", "y", label)}
        for term in {label, label.replace(" ", ""), *singulars} - {""}:
            terms[term] = terms.get(term, set()) | {label}
    entries: Lexicon = {}
    for term, labels in terms.items():
        *modifiers, head = term.split()
        entries |= {(*modifiers, form): frozenset(labels) for form in spellings(head)}
    return entries | {tuple(term.split()): frozenset(labels) for term, labels in terms.items()}


def find_mentions(sentence: str, phrases: Sequence["Phrase"], labels: frozenset[str]) -> Iterator[Mention]:
    """The phrases that name one of `labels`, as `label_key` spells them.

    A phrase names the longest term that it ends with, so a hot dog is no dog and a train station is no train.
    """
    own_labels = frozenset(label for label in labels if label not in vocabulary.TERMS.get(label, ()))
    terms = lexicon(own_labels)
    for phrase in phrases:
        words = WORD.findall(sentence[: phrase.end].casefold())
        previous = "".join(WORD.findall(sentence[: phrase.start].casefold())[-1:])
        endings = (tuple(words[-length:]) for length in range(LONGEST_TERM, 0, -1))
        term = next((ending for ending in endings if ending in terms), ())
        meanings = terms.get(term, frozenset()) & labels
        if phrase.text.casefold() in vocabulary.ALSO_SPORTS and previous not in ("a", "the"):
            meanings &= own_labels
        if meanings:
            # COCO boxes a pair of skis as one.
            is_several = (phrase.is_plural or term[-1] in vocabulary.MASS_TERMS) and term != ("skis",)
            count = _number(previous) or (None if is_several else 1)
            yield Mention(phrase.start, phrase.end, term, meanings, count, is_definite=previous == "the")


def _number(word: str) -> int | None:
    return int(word) if word.isdecimal() and len(word) < 3 else vocabulary.COUNTS.get(word)
