"""Answer accuracy, by each data set's own rule."""

import re
from functools import lru_cache

from processing.records import Record, most_frequent

ACCURACY_RULES = {
    "soft": "official soft VQA accuracy",
    "exact": "normalised exact match",
    "alternatives": "normalised exact match with any of the alternatives",
    "labels": "e-ViL soft labels",
    "direct": "A-OKVQA direct answer, without difficult questions",
    "choice": "multiple choice",
}
FILTER_RULES = {
    "any": "the answer earns any credit (e-ViL's rule)",
    "majority": "the answer equals the most frequent reference answer (NLX-GPT's rule)",
}

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten"
_CONTRACTIONS = """ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't
he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've might've mustn't must've
needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd somebody'd've
somebody'll somebody's someone'd someone'd've someone'll someone's something'd something'd've something'll that's
there'd there'd've there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll
what're what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't
would've wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've"""
_SPELLINGS = {
    "none": "0",
    **{word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())},
    # The official table restores one missing apostrophe.
    **{
        word[:index] + word[index + 1 :]: word
        for word in _CONTRACTIONS.split()
        for index, letter in enumerate(word)
        if letter == "'"
    },
}


@lru_cache(maxsize=100_000)
def normalize_answer(answer: str) -> str:
    """The official VQA normalisation: case, punctuation, articles, number words and contractions."""
    text = cleaned = " ".join(answer.lower().split())
    grouped_digits = re.search(r"\d,\d", text)
    for mark in _MARKS:
        if mark in text:
            cleaned = cleaned.replace(mark, "" if grouped_digits or f"{mark} " in text or f" {mark}" in text else " ")
    words = re.sub(r"\.(?!\d)", "", cleaned).split()
    # An answer that is only an article or a mark (the letter "A") must not equal every other such answer.
    return " ".join(_SPELLINGS.get(word, word) for word in words if word not in ("a", "an", "the")) or text.rstrip(".")


def accuracy_rule(record: Record, multiple_choice: bool = False) -> str | None:
    """The key in `ACCURACY_RULES` that scores this record, or None where it is not scored."""
    if multiple_choice:
        return "choice" if record.correct_choice is not None else None
    if record.answer_scores is not None:
        return "labels"
    if not record.answers or record.difficult:
        return None
    if record.has_alternatives:
        return "alternatives"
    if record.layout == "a-okvqa":
        return "direct"
    return "soft" if len(record.answers) > 1 else "exact"


def answer_accuracy(record: Record, answer: str, multiple_choice: bool = False) -> float | None:
    """From 0 to 1 by the record's own rule. None if it has no reference answer, or A-OKVQA flags it as difficult."""
    rule, given = accuracy_rule(record, multiple_choice), normalize_answer(answer)
    if rule is None:
        return None
    if rule == "choice":
        return float(answer == record.correct_choice)
    if rule == "direct":
        return min(1.0, record.answers.count(answer) / 3)
    if rule == "labels":
        labels = record.answer_scores or {}
        return max((score for label, score in labels.items() if normalize_answer(label) == given), default=0.0)
    total = len(record.answers)
    matches = sum(normalize_answer(reference) == given for reference in record.answers)
    if rule in ("exact", "alternatives"):
        return float(matches > 0)
    # The mean of min(1, matches / 3) with each annotator left out in turn.
    return (matches * min(1, (matches - 1) / 3) + (total - matches) * min(1, matches / 3)) / total


def majority_answer(record: Record) -> str | None:
    """The normalised answer that most annotators gave; the first one wins a tie."""
    if labels := record.answer_scores:
        return normalize_answer(max(labels, key=labels.__getitem__))
    return most_frequent(map(normalize_answer, record.answers))


def answer_type(record: Record) -> str:
    """`yes/no`, `number` or `other`: the data set's label, or failing that the kind of its most frequent answer."""
    if record.answer_type in ("yes/no", "number", "other"):
        return record.answer_type
    answer = majority_answer(record) or ""
    if answer in ("yes", "no"):
        return "yes/no"
    return "number" if re.fullmatch(r"\d+(\.\d+)?", answer) else "other"


def rightly_answered(record: Record, answer: str, filter_rule: str = "any", multiple_choice: bool = False) -> bool:
    """Whether the record counts towards the filtered scores, under a rule of `FILTER_RULES`."""
    accuracy = answer_accuracy(record, answer, multiple_choice)
    if accuracy is None or filter_rule == "any" or multiple_choice or record.has_alternatives:
        return bool(accuracy)
    return normalize_answer(answer) == majority_answer(record)
