"""Between an answer ("coffee", "PPE-OK") and the sentence that a chat model writes for it ("Coffee.", "PPE-OK.")."""

import re
from collections.abc import Iterable

# Its one capital opens an ordinary word, so it is there only because a sentence starts.
SENTENCE_CASE = re.compile(r"(?:[^\W\d_]['’-]?){2,}(?![\w'’-])|A |T-")


def from_sentence(sentence: str) -> str:
    answer = sentence.removesuffix(".")
    is_sentence_case = SENTENCE_CASE.match(answer) and answer[1:] == answer[1:].lower()
    return answer.lower() if is_sentence_case else answer


def as_sentence(answer: str) -> str:
    """As the decoder writes its own answers, so that training has no format to teach."""
    answer = answer.removesuffix(".")
    capitalised = answer[:1].upper() + answer[1:]
    return f"{capitalised if from_sentence(capitalised) == answer else answer}."


def special_spellings(answers: Iterable[str]) -> dict[str, str]:
    """By their lower case, the taught answers whose capitals a sentence or a classifier's label would lose."""
    spellings = {" ".join(answer.split()).removesuffix(".") for answer in answers}
    plain = {"yes", "no", *(answer for answer in spellings if answer == answer.lower())}
    return {answer.lower(): answer for answer in sorted(spellings) if answer.lower() not in plain}
