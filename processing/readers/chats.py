"""Chat layouts (LLaVA, TRL, LLaMA-Factory, the_cauldron), as one row of our own layout for each turn."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from . import values
from .columns import Columns
from .files import RepeatedKeys, Row

MESSAGE_LISTS = ("conversations", "conversation", "messages", "texts", "prompt", "completion")
ASKERS, ANSWERERS = ("user", "human"), ("assistant", "gpt", "model")
PLACEHOLDER = re.compile(r"\s*<image>\s*")


def _message_lists(row: dict[str, Any]) -> list[str]:
    keys = [key for key in row if key.strip().casefold() in MESSAGE_LISTS and isinstance(row[key], list)]
    keys = [key for key in keys if any(isinstance(message, dict) for message in row[key])]
    return sorted(keys, key=lambda key: MESSAGE_LISTS.index(key.strip().casefold()))


def is_chat(row: dict[str, Any]) -> bool:
    return bool(_message_lists(row))


def turn_rows(rows: Iterable[Row], columns: Columns) -> Iterator[Row]:
    """A row that is not a chat passes through, to be read or refused as any other."""
    for place, row in rows:
        if not isinstance(row, dict) or isinstance(row, RepeatedKeys) or not is_chat(row):
            yield place, row
            continue
        try:
            turns = _turns(row, columns)
        except ValueError as error:
            yield place, error
        else:
            for number, turn in enumerate(turns, 1):
                yield f"{place}, turn {number}" if len(turns) > 1 else place, turn


def _turns(row: dict[str, Any], columns: Columns) -> list[dict[str, Any]]:
    lists = _message_lists(row)
    picked = columns.pick({key: value for key, value in row.items() if key not in lists})
    photos = picked.pop("image", ("image", []))[1]
    photos = list(photos) if isinstance(photos, list) else [photos]
    turns: list[dict[str, Any]] = []
    for role, content in (pair for key in lists for message in row[key] for pair in _spoken(message)):
        text = _text(content, photos)
        if role in ASKERS:
            if text:  # the photo may have a message to itself
                turns.append({"question": text})
        elif role in ANSWERERS:
            if not turns or "answer" in turns[-1]:
                raise ValueError(f"the reply {text!r:.60} follows no question, or an empty one")
            turns[-1]["answer"] = text
        elif role == "system":
            columns.unread["system messages"] = None
        else:
            raise ValueError(f"a message is from {role!r}, which is neither the user nor the assistant")
    if not turns:
        raise ValueError("the chat has no question")

    chat_id = values.text(picked.pop("id")[1], "id") if "id" in picked else None
    if len(turns) == 1:
        return [{field: value for field, (_, value) in picked.items()} | turns[0] | {"id": chat_id, "image": photos}]
    columns.unread.update(dict.fromkeys(column for column, _ in picked.values()))  # they could belong to any turn
    return [turn | {"id": chat_id and f"{chat_id}-{n}", "image": photos} for n, turn in enumerate(turns, 1)]


def _spoken(message: Any) -> list[tuple[str, Any]]:
    """Who speaks in a message, and what they say."""
    if not isinstance(message, dict) or isinstance(message, RepeatedKeys):
        raise ValueError(f"a message should be an object with one role and one content, not {message!r:.60}")
    message = {key.strip().casefold(): value for key, value in message.items()}
    if "user" in message:  # the_cauldron keeps a question and its reply together
        return [("user", message["user"]), ("assistant", message.get("assistant"))]
    role = values.text(message.get("role") or message.get("from"), "role").casefold()
    return [(role, message.get("content", message.get("value")))]


def _text(content: Any, photos: list[Any]) -> str:
    """A message's words. The photos that it names are added to `photos`."""
    words = []
    for part in content if isinstance(content, list) else [content]:
        part = part if isinstance(part, dict) else {"text": part}
        kind = values.text(part.get("type") or "text", "type").casefold()
        if kind in ("image", "image_url"):
            named = next((part[key] for key in ("image", "image_url", "url", "path") if part.get(key)), None)
            photos.append(named.get("url", named) if isinstance(named, dict) else named)
        elif kind != "text":
            raise ValueError(f"a message holds {kind!r}, and only text and one photo can be read")
        elif not values.is_blank(part.get("text")):
            words.append(values.text(part["text"], "content"))
    return PLACEHOLDER.sub(" ", " ".join(words)).strip()
