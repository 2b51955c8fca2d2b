"""What counts as a usable question, answer or rationale. It imports no torch, so bad input is refused at once."""

from typing import Any

from .marks_evqa import find_phrase

MAX_TEXT_CHARACTERS = 2_000


def check_text(text: Any, role: str = "question") -> str:
    """`text` with its white space tidied, or an error that says what is wrong with it."""
    if not isinstance(text, str):
        raise ValueError(f"the {role} must be text, not {type(text).__name__}")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"the {role} has {len(text):,} characters, past the limit of {MAX_TEXT_CHARACTERS:,}")
    if not text.strip():
        raise ValueError(f"the {role} is empty")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise ValueError(f"the {role} is not valid UTF-8")
    return " ".join(text.split())


def find_words(words: str, sentence: str) -> tuple[int, int] | None:
    """The span of `words` as whole words, in any letter case: "man" is not in "woman"."""
    return next(iter(find_phrase(sentence, words)), None)
