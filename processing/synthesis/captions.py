"""Picking an explanation from a photo's captions."""

from collections.abc import Sequence

from .mentions import WORD, lexicon
from .vocabulary import word_set

# Sharing one of these says nothing about a caption.
COMMON_WORDS = word_set("""
    a an the this that these those his her its their some any each one another it he she they there s t
    is are was were be been being has have had do does did can could will would and or but so as of no not yes
    in on at by to with near under over into from for next up down what which who where when why how many
    kind type photo picture image
""")


def pick_caption(question: str, answer: str, captions: Sequence[str]) -> str | None:
    """The caption that shares most with the question and, at twice the weight, the answer. None if none shares any."""
    asked, answered = _content(question), _content(answer)
    scores = [len(words & asked) + 2 * len(words & answered) for words in map(_content, captions)]
    return captions[scores.index(max(scores))] if any(scores) else None


def _content(text: str) -> set[str]:
    """Content words, with their categories, so that "people" meets "man" and "man" meets it better."""
    words = set(WORD.findall(text.casefold())) - COMMON_WORDS
    categories = {f"<{label}>" for word in words for label in lexicon().get((word,), ())}
    return {word.removesuffix("s") for word in words} | categories
