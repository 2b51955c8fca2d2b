"""Picking an explanation from a photo's captions."""

from collections.abc import Sequence

from .mentions import TOKEN, lexicon
from .vocabulary import FUNCTION_WORDS


def pick_caption(question: str, answer: str, captions: Sequence[str]) -> str | None:
    """The caption that shares most with the question and, at twice the weight, the answer. None if none shares any."""
    asked, answered = _content(question), _content(answer)
    scores = [len(words & asked) + 2 * len(words & answered) for words in map(_content, captions)]
    return captions[scores.index(max(scores))] if any(scores) else None


def _content(text: str) -> set[str]:
    """Content words, with their categories, so that "people" meets "man" and "man" meets it better."""
    words = {word for word in TOKEN.findall(text.casefold()) if word.isalnum()} - FUNCTION_WORDS
    categories = {f"<{label}>" for word in words for label in lexicon().get((word,), ((), False))[0]}
    return {word.removesuffix("s") for word in words} | categories
