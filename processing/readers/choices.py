"""Multiple choice: an answer may be a choice's text, its letter or its index, and only the whole file tells which."""

import re
from collections.abc import Sequence

from ..records import Record

ANSWER_FORMATS = ("text", "letter", "index-0", "index-1")  # an index counts from 0 or from 1
LETTER = re.compile(r"\(?([a-z])(?:[.):]\s*(.*))?", re.IGNORECASE)  # C, (C), C. bear


def _written(record: Record) -> str | None:
    """What the record says its right choice is."""
    if not record.choices:
        return None
    return record.correct_choice or (record.answers[0] if len(record.answers) == 1 else None)


def _choice(record: Record, answer_format: str) -> str | None:
    """The choice that the record means, if its answer can be read in this format."""
    written, choices = _written(record) or "", record.choices
    if answer_format == "text":
        alike = (choice for choice in choices if choice.casefold() == written.casefold())
        return written if written in choices else next(alike, None)
    if answer_format == "letter":
        letter = LETTER.fullmatch(written)
        index, text = (ord(letter[1].lower()) - ord("a"), letter[2]) if letter else (-1, None)
    else:
        index, text = int(written) - int(answer_format[-1]) if written.isdecimal() else -1, None
    if not 0 <= index < len(choices) or (text and text.casefold() != choices[index].casefold()):
        return None
    return choices[index] or None


def _fits(records: Sequence[Record]) -> dict[str, int]:
    """For each format, how many answers name one of their choices."""
    answered = [record for record in records if _written(record)]
    return {option: sum(_choice(record, option) is not None for record in answered) for option in ANSWER_FORMATS}


def likely_answer_format(records: Sequence[Record], name: str) -> str:
    """The format in which the most answers name one of their choices."""
    fits = _fits(records)
    best = max(fits, key=fits.__getitem__)  # the earlier wins a tie
    if best == "index-0" and fits["index-0"] == fits["index-1"]:
        raise ValueError(
            f"{name}: its answers look like indices of the choices, but could count from 0 or from 1. "
            "Say which: --answer-format index-0, or --answer-format index-1"
        )
    return best


def resolve_choice(record: Record, answer_format: str, is_stated: bool) -> None:
    """Put the choice's text in place of its letter or index."""
    if written := _written(record):
        choice = _choice(record, answer_format)
        if not is_stated:
            choice = choice or _choice(record, "text") or _choice(record, "letter")
        may_be_index = not is_stated and (_choice(record, "index-0") or _choice(record, "index-1"))
        if choice:
            record.correct_choice = choice
            if record.answers == [written]:
                record.answers = [choice]
        elif answer_format != "text" or may_be_index:
            raise ValueError(
                f"the answer {written!r}, read as {answer_format}, is none of its {len(record.choices)} choices; "
                "see --answer-format"
            )
    record.choices = [choice for choice in record.choices if choice]  # the blank ones only held their places


def chosen_texts(answered: Sequence[Record], name: str, data_format: str | None = None) -> dict[str, str]:
    """By id, the choices that a system meant, if most of its answers are letters or indices.

    Each record holds the system's answer alone. `data_format` settles from where an index counts.
    """
    fits = _fits(answered)
    if fits["text"] == max(fits.values()) or 2 * max(fits.values()) <= len(answered):
        return {}
    if data_format and fits[data_format] == max(fits.values()):
        answer_format = data_format
    else:
        answer_format = likely_answer_format(answered, name)
    return {record.id: choice for record in answered if (choice := _choice(record, answer_format))}
