"""People's rationales, kept only where their reason can be seen in their own photo, or holds of nearly any like it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

from processing.labels_evqa import find_words
from processing.records import most_frequent
from processing.sightings_evqa import Sighting

from .built import Lesson, as_reason

LONGEST = 16  # words
LEAST_PRESENCE = 0.25
# A-OKVQA's writers saw multiple choices, and often speak of those.
NOT_A_REASON = re.compile(
    r"\b(options?|answers?|choices?|question|google|search|i|you|probably|likely)\b|\. ", re.IGNORECASE
)
FILLERS = frozenset("a an the is are it this that they there he she in of on to be has have s shown".split())  # noqa: SIM905
COLOURS = ("red", "blue", "green", "yellow", "black", "white", "brown", "pink", "orange", "purple", "gray")
PARTICULARS = frozenset([*COLOURS, "grey", "two", "three", "four", "five", "left", "right", "say", "written"])
LONGEST_UNSEEN = 11  # words
MOST_OF_A_QUESTION = 12


def _content(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z]+", text.lower()) if word not in FILLERS}


def _reasons(question: str, answer: str, rationales: Sequence[str], longest: int) -> list[str]:
    """Those that are short, and say more than the question and its answer."""
    tidied = dict.fromkeys(as_reason(" ".join(text.split())) for text in rationales)
    short = [text for text in tidied if len(text.split()) <= longest and not NOT_A_REASON.search(text)]
    return [text for text in short if _content(text) - _content(question) - _content(answer)]


def visible_reasons(
    question: str,
    answer: str,
    rationales: Sequence[str],
    missing: Collection[str],
    look: Callable[[str], list[Sighting]],
) -> list[str]:
    """Best first. `missing` are the COCO categories that the photo lacks, and `look` is the grounder on that photo."""
    kept = []
    for rationale in _reasons(question, answer, rationales, LONGEST):
        sightings = look(rationale)
        names_missing = any(
            find_words(name, one.phrase.text[-len(name) - 1 :]) for one in sightings for name in missing
        )
        if not names_missing and all(one.presence >= LEAST_PRESENCE for one in sightings):
            kept.append(rationale)
    others = set().union(*map(_content, rationales))

    def agreement(rationale: str) -> float:
        return sum(len(_content(rationale) & _content(other)) for other in rationales) / max(len(others), 1)

    return sorted(kept, key=agreement, reverse=True)


def usual_reasons(rows: Sequence[dict[str, Any]], most: int) -> list[Lesson]:
    """For VQA-X's questions whose photo is not at hand: the reasons that other people gave for like questions too.

    A colour, a number or a side would be a guess without the photo, so a reason that brings one in is left out.
    """
    answers = [most_frequent(item["answer"] for item in row["answers"]) or "" for row in rows]
    topics = [[(word, answer) for word in _content(row["question"])] for row, answer in zip(rows, answers, strict=True)]
    said: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # by topic: how many rationales use each word
    totals: Counter[tuple[str, str]] = Counter()
    for row, own in zip(rows, topics, strict=True):
        for topic in own:
            said[topic].update(word for text in row["explanation"] for word in _content(text))
            totals[topic] += len(row["explanation"])

    def usualness(reason: str, own: list[tuple[str, str]]) -> float:
        shares = [max((said[topic][word] - 1) / (totals[topic] + 2) for topic in own) for word in _content(reason)]
        return sum(share**0.5 for share in shares if share > 0) / len(shares)

    ranked = []
    for row, answer, own in zip(rows, answers, topics, strict=True):
        guesses = PARTICULARS - _content(f"{row['question']} {answer}")
        reasons = _reasons(row["question"], answer, row["explanation"], LONGEST_UNSEEN)
        if own and (scored := [(usualness(text, own), text) for text in reasons if not _content(text) & guesses]):
            ranked.append((*max(scored), row["question"], answer))
    lessons, asked = [], Counter[tuple[str, str]]()
    for _, reason, question, answer in sorted(ranked, reverse=True):
        asked[question, answer] += 1
        if asked[question, answer] <= MOST_OF_A_QUESTION:
            lessons.append(Lesson("no-photo", question, answer, reason))
    return lessons[:most]
