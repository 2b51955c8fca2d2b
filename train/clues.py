"""Find what decides a question that is asked of photo after photo, so that the grounder can look for it.

From twenty rows a decoder learns little of which pixels matter, but readily learns to follow a finding.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu
from sklearn.tree import DecisionTreeClassifier

from modeling_evqa.looking_evqa import question_key
from processing.records import Record
from processing.tagger_evqa import shipped_tagger

from .data import main_answer
from .replay import COMMON_THINGS

FEWEST_RECORDS, SMALLEST_SHARE = 10, 0.1  # of all the records, for a question to be worth a search
MOST_RECORDS, MOST_NAMED_THINGS = 64, 24  # that a search tries
MOST_CLUES = 3
FALSE_ALARM_RATE = 0.05  # that a question gets a clue by chance

Presence = Callable[[Record, Sequence[str]], list[float]]  # the log-odds that each thing is in the record's photo


class _Clue(NamedTuple):
    chance: float  # of so clear a difference, if the thing had nothing to do with the answer
    thing: str
    has_answer: np.ndarray  # (records,)


def find_clues(
    records: Sequence[Record], replies: Sequence[Record], presence: Presence, seed: int
) -> dict[str, dict[str, float]]:
    """For each often-asked question, by its `question_key`, its `telling_things`."""
    by_question = defaultdict(list)
    for record in records:
        if record.image and record.answers:
            by_question[question_key(record.question)].append(record)
    clues = {}
    for key, asked in by_question.items():
        if len(asked) < max(FEWEST_RECORDS, SMALLEST_SHARE * len(records)):
            continue
        asked = random.Random(seed).sample(asked, min(len(asked), MOST_RECORDS))
        answers = [main_answer(record) or "" for record in asked]
        if len(set(answers)) < 2:
            continue
        things = _candidates(asked, replies)
        log_odds = np.array([presence(record, things) for record in asked])  # (records, things)
        if telling := telling_things(dict(zip(things, log_odds.T, strict=True)), answers):
            clues[key] = telling
    return clues


def _candidates(asked: Sequence[Record], replies: Sequence[Record]) -> list[str]:
    """What the records' rationales name, what the starting model said of their photos, and some everyday things."""
    photos = {record.image for record in asked}
    taught = _things_by_frequency(asked)
    seen = _things_by_frequency([reply for reply in replies if reply.image in photos])
    things = dict.fromkeys([*taught[:MOST_NAMED_THINGS], *seen[:MOST_NAMED_THINGS], *COMMON_THINGS])
    looked_for = {phrase.text.lower() for phrase in shipped_tagger().propose([asked[0].question])[0]}
    return [thing for thing in things if thing not in looked_for]


def _things_by_frequency(records: Sequence[Record]) -> list[str]:
    proposed = shipped_tagger().propose([text for record in records for text in record.rationales])
    counts = Counter(phrase.text.lower() for phrases in proposed for phrase in phrases)
    return [thing for thing, _ in counts.most_common()]


def telling_things(log_odds: Mapping[str, np.ndarray], answers: Sequence[str]) -> dict[str, float]:
    """For each answer, the thing that is most clearly likelier in its photos, with the log-odds that best parts them.

    A thing is left out where chance could explain it.
    """
    kinds = [answer for answer, _ in Counter(answers).most_common(MOST_CLUES)]
    if len(kinds) < 2:
        return {}
    level = FALSE_ALARM_RATE / (len(kinds) * len(log_odds))  # Bonferroni's correction
    clues = sorted((_best_clue(log_odds, np.array(answers) == kind) for kind in kinds), key=lambda clue: clue.chance)
    if len(kinds) == 2:  # one thing tells them apart, and a weaker one would only distract
        clues = clues[:1]
    return {clue.thing: _cut(log_odds[clue.thing], clue.has_answer) for clue in clues if clue.chance < level}


def _best_clue(log_odds: Mapping[str, np.ndarray], has_answer: np.ndarray) -> _Clue:
    chances = {
        thing: mannwhitneyu(own[has_answer], own[~has_answer], alternative="greater").pvalue
        for thing, own in log_odds.items()
    }
    best = min(chances, key=chances.__getitem__)
    return _Clue(chances[best], best, has_answer)


def _cut(log_odds: np.ndarray, has_answer: np.ndarray) -> float:
    stump = DecisionTreeClassifier(max_depth=1, class_weight="balanced").fit(log_odds[:, None], has_answer)
    return round(float(stump.tree_.threshold[0]), 3)
