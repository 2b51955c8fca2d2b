"""The places where a sentence names a kind of object."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from . import vocabulary as english

TOKEN = re.compile(r"[^\W_]+(?:['’]t)?|[.,;:!?()]")
Lexicon = dict[tuple[str, ...], tuple[frozenset[str], bool]]  # words: (the labels they may mean, whether plural)


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    labels: frozenset[str]
    count: int | None  # None: several, number not said
    is_new: bool  # "a man" or "another man", rather than "the man"


def label_key(label: str) -> str:
    """ "Hard_Hat", "hardHat" and "hard hat" are one label."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold()))


def plurals(word: str) -> set[str]:
    """Every spelling that the plural might have. The wrong ones never occur, so they do no harm."""
    forms = {
        word + "s",
        word + "es",
        re.sub("y$", "ies", word),
        re.sub("fe?$", "ves", word),
        re.sub("man$", "men", word),
    }
    return (forms | {english.IRREGULAR_PLURALS.get(word, word)}) - {word}


@lru_cache(maxsize=256)
def lexicon(own_labels: frozenset[str] = frozenset()) -> Lexicon:
    """COCO's terms, and over them the labels of a user's own, which match by name."""
    entries: Lexicon = {(term,): (frozenset([label]), True) for term, label in english.MASS_TERMS.items()}
    terms = {thing.replace("_", " "): set[str]() for thing in english.OTHER_THINGS} | english.TERMS
    for label in own_labels:
        singulars = {re.sub(r"(?<!s)s$", "", label), re.sub(r"(?<=[sxh])es$", "", label), re.sub("ies$", "y", label)}
        for term in sorted({label, label.replace(" ", ""), *singulars} - {""}, key=len, reverse=True):
            terms[term] = terms.get(term, set()) | {label}
    for term, labels in terms.items():
        entries[tuple(term.split())] = frozenset(labels), False
    for term, labels in terms.items():
        *modifiers, head = term.split()
        entries |= {(*modifiers, form): (frozenset(labels), True) for form in plurals(head)}
    entries["skis",] = entries["skis",][0], False  # COCO boxes a pair as one
    return entries


def find_mentions(sentence: str, labels: frozenset[str]) -> Iterator[Mention]:
    """Mentions of `labels` (as `label_key` spells them) that name the thing itself, and do not deny it."""
    terms = lexicon(frozenset(label for label in labels if label not in english.TERMS.get(label, ())))
    tokens = list(TOKEN.finditer(sentence))
    words = [token[0].casefold() for token in tokens]
    matches = list(_longest_matches(words, terms))
    starts = {start for start, _ in matches}
    for start, end in matches:
        meanings, plural = terms[tuple(words[start:end])]
        if not meanings & labels or _is_negated(words[:start]):
            continue
        if (not plural or words[start] == "luggage") and _is_not_the_noun(words, start, end, end in starts):
            continue
        lead = _words_before(words, start)
        if words[start] == "glasses" and english.WEARING & {*words[max(start - 2, 0) : start]}:
            continue
        count = next((english.COUNTS.get(word) or int(word) for word in lead if _is_count(word)), None)
        if not plural and not (
            words[end - 1] in ("sheep", "zebra", "giraffe", "skis") and english.GROUP_WORDS & {*lead}
        ):
            count = 1
        is_new = not lead or lead[-1] in ("a", "an", "another", "one") or "other" in lead
        yield Mention(tokens[start].start(), tokens[end - 1].end(), meanings & labels, count, is_new)


def _longest_matches(words: list[str], terms: Lexicon) -> Iterator[tuple[int, int]]:
    """Left to right and longest first, so that a hot dog is no dog."""
    start = 0
    while start < len(words):
        ends = range(min(start + 6, len(words)), start, -1)
        end = next((end for end in ends if tuple(words[start:end]) in terms), None)
        if end:
            yield start, end
        start = end or start + 1


def _is_count(word: str) -> bool:
    return word in english.COUNTS or (word.isdecimal() and len(word) < 3 and int(word) > 1)


def _words_before(words: list[str], start: int) -> list[str]:
    """The start of the noun phrase, nearest word first, up to its determiner."""
    lead = []
    for word in reversed(words[max(start - 4, 0) : start]):
        if not word.isalnum() or word in english.PREPOSITIONS or word in english.AUXILIARIES:
            break
        lead.append(word)
        if word in english.DETERMINERS or _is_count(word):
            break
    return lead


def _is_negated(before: list[str]) -> bool:
    """A negation reaches to the next clause or preposition: "no dog on the bed" still has a bed."""
    for word in reversed(before):
        if word in english.NEGATIONS or word.endswith(("n't", "n’t")):
            return True
        if not word.isalnum() or word in english.CLAUSE_WORDS or word in english.PREPOSITIONS:
            break
    return False


_MODIFIED = english.MODIFIED_NOUNS | {form for noun in english.MODIFIED_NOUNS for form in plurals(noun)}
# "A man stands", "a bus stops": after a singular term, these are verbs.
_VERBS = {"stands", "stops", "rides", "shows", "jumps", "runs", "races", "parks", "lights", "covers", "brushes"}
_VERBS |= {"spreads", "shops", "lifts", "crossing", "controls", "calls", "wheels", "lines", "leashes"}


def _is_not_the_noun(words: list[str], start: int, end: int, term_follows: bool) -> bool:
    term, following = "_".join(words[start:end]), words[end] if end < len(words) else "."
    previous = words[start - 1] if start else "."
    lead = _words_before(words, start)
    has_article = bool(lead) and lead[-1] in english.DETERMINERS
    ends_phrase = not following.isalnum() or following in english.PREPOSITIONS | english.AUXILIARIES
    if term == "orange":  # the fruit ends its phrase, and the colour does not
        listed = following == "and" and words[end + 1 : end + 2] in (["a"], ["an"])
        return not (following in ("slice", "slices") or (has_article and (ends_phrase or listed)))
    if term in english.ALSO_ADJECTIVES:
        verb_follows = following.endswith(("ing", "ed", "s")) and following != "tennis" and not term_follows
        return not (ends_phrase or verb_follows or following in english.FUNCTION_WORDS)
    if term in english.NEED_ARTICLE and (not has_article or previous == "to"):
        return True
    if f"{term}_{following}" in english.STILL_NAMED:
        return False
    return term_follows or (following in _MODIFIED and following not in _VERBS)
