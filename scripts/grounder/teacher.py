"""The tagger's labels: people's spans where Flickr30k Entities has them, and otherwise spaCy's parse."""

from typing import Any, NamedTuple

from processing.tagger_evqa import Phrase

from .words import ABSTRACT, COLOURS, NOT_DESCRIBING, PLURALS, is_in, words

MAX_WORDS = 5
DESCRIBING_TAGS = ("NN", "JJ", "VBN", "VBG", "HYPH")
FUNCTION_TAGS = ("DT", "PRP", "CD", "POS", "PDT", "IN", "W", "TO")
DETERMINERS = words("a an the his her their some")
OBJECTS = ("dobj", "attr")
NOT_THINGS = words("visible present empty open closed clean dirty safe real ripe cold warm sunny cloudy wet dry inside")


class Word(NamedTuple):
    text: str
    start: int
    tag: str
    role: str
    parent: int


def teach(parsed: dict[str, Any], known_things: set[str]) -> list[Phrase]:
    """`known_things` are nouns that people have boxed. They overrule the parser on words such as "building"."""
    text, sentence = parsed["text"], [Word(word[0].lower(), *word[1:]) for word in parsed["words"]]
    runs = _parsed_runs(sentence) if parsed["spans"] is None else _marked_runs(sentence, parsed["spans"])
    runs += [[index] for index, word in enumerate(sentence) if word.text in ("he", "she")]
    phrases = []
    for run in sorted(runs):
        while run and not _can_be_head(sentence[run[-1]], known_things):
            run = run[:-1]
        if not run or _is_negated(sentence, run[-1]):
            continue
        first, last = sentence[run[-MAX_WORDS:][0]], sentence[run[-1]]
        is_compound_thing = len(run) > 1 and f"{sentence[run[-2]].text} {last.text}" in known_things
        if is_in(last.text, ABSTRACT) and not is_compound_thing:
            continue
        end = last.start + len(last.text)
        is_plural = last.text in PLURALS or (last.text.endswith("s") and not last.text.endswith(("ss", "us")))
        phrases.append(Phrase(text[first.start : end], first.start, end, is_plural))
    return phrases


def with_boxed(text: str, phrases: list[Phrase], boxed: list[list[int]]) -> list[Phrase]:
    """Whatever people boxed is a phrase in that sentence, even by a word that is seldom a thing: "a man in black"."""
    for start, end in boxed:
        if not any(phrase.start < end and start < phrase.end for phrase in phrases):
            first, _, rest = text[start:end].partition(" ")
            start = end - len(rest) if rest and first.lower() in DETERMINERS else start
            is_plural = text[start:end].lower().endswith(("s", "couple"))
            phrases = [*phrases, Phrase(text[start:end], start, end, is_plural)]
    return sorted(phrases, key=lambda phrase: phrase.start)


def _can_be_head(word: Word, known_things: set[str]) -> bool:
    if word.text.endswith(("ing", "ed")):
        return word.text in known_things or is_in(word.text, ABSTRACT)
    is_colour = word.text in COLOURS and word.text != "orange"
    return word.text[0].isalpha() and not is_colour and word.text not in NOT_THINGS | NOT_DESCRIBING


def _parsed_runs(sentence: list[Word]) -> list[list[int]]:
    runs, index = [], len(sentence) - 1
    while index >= 0:
        run = [index] if sentence[index].tag.startswith("NN") else []
        index -= 1
        while run and index >= 0 and _describes(sentence, index, run):
            run.insert(0, index)
            index -= 1
        runs += [run] if run else []
    return runs


def _describes(sentence: list[Word], index: int, run: list[int]) -> bool:
    word = sentence[index]
    if word.text == "and":  # "black and white dog"
        return index > 0 and sentence[index - 1].text in COLOURS and sentence[index + 1].text in COLOURS
    is_attached = word.parent in run or word.text in COLOURS or "-" in (word.text, sentence[index + 1].text)
    return is_attached and word.tag.startswith(DESCRIBING_TAGS) and word.text not in NOT_DESCRIBING


def _marked_runs(sentence: list[Word], spans: list[list[int]]) -> list[list[int]]:
    """People's spans hold determiners, and sometimes two things: "a cup of tea"."""
    runs: list[list[int]] = []
    for start, end in spans:
        runs.append([])
        for index, word in enumerate(sentence):
            if not start <= word.start < end:
                continue
            is_hyphenated = "-" in [other.text for other in sentence[max(index - 1, 0) : index + 2]]
            if (word.tag.startswith(FUNCTION_TAGS) or word.text in NOT_DESCRIBING) and not is_hyphenated:
                runs.append([])
            else:
                runs[-1].append(index)
    return [run for run in runs if run]


def _is_negated(sentence: list[Word], index: int) -> bool:
    word = sentence[index]

    def has_negation(owner: int) -> bool:
        return any(other.parent == owner and (other.role == "neg" or other.text == "no") for other in sentence)

    if has_negation(index) or sentence[word.parent].text == "without":
        return True
    if word.role == "conj" and any(other.text in ("or", "nor") for other in sentence[word.parent :]):
        return _is_negated(sentence, word.parent)
    # "He is not riding the horse" still has a horse.
    is_definite = any(other.parent == index and other.text in ("the", "his", "her", "their") for other in sentence)
    return word.role in OBJECTS and has_negation(word.parent) and not is_definite
