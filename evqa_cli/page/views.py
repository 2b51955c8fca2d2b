"""What the browser is told about the queue and its results."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from ..reliance import verdict
from .forms import Form, form_of, other_references
from .queue import FILTERS, Item, Queue, first_waiting

View = dict[str, Any]


def counts_view(queue: Queue) -> dict[str, int]:
    return {name: sum(map(passes, queue.items.values())) for name, passes in FILTERS.items()}


def queue_view(queue: Queue, name: str | None) -> View:
    before, after = queue.around(name)
    item = queue.item(name) if name else None
    is_shown = item is not None and queue.is_shown(item)
    waiting = first_waiting([*after, *before])
    upcoming = [*after[:1], *([waiting] if waiting else [])]
    return {
        "item": item_view(queue, item) if item else None,
        "counts": counts_view(queue),
        "show": queue.show,
        "search": queue.search,
        "position": len(before) + 1 if is_shown else None,
        "shown": len(before) + is_shown + len(after),
        "previous": before[-1].id if before else None,
        "next": after[0].id if after else None,
        "nextWaiting": waiting.id if waiting else None,
        "upcomingPhotos": [queue.photos.key(image) for other in upcoming if (image := other.result.record.image)],
        "trainCommand": f"evqa train {shlex.quote(str(queue.saved.path))} --out my-model",
    }


def photo_view(queue: Queue, source: str) -> View:
    _, size = queue.photos.preview(source)
    return {"key": queue.photos.key(source), "size": size}


def item_view(queue: Queue, item: Item) -> View:
    result, form = item.result, form_of(item.result)
    try:
        photo = photo_view(queue, queue.photo_of(item))
    except (ValueError, OSError) as error:  # the result can still be read, passed over or deleted
        photo = {"problem": str(error)}
    return {
        "id": item.id,
        "revision": queue.saved.revision(item.id),
        "status": item.status,
        "isAsked": not item.is_on_disk,
        "question": result.record.question,
        "choices": result.record.choices,
        "photoName": result.record.image_name,
        "photo": photo,
        "score": result.score,
        "form": asdict(form),
        "draft": item.draft,
        "others": other_references(result),
        "reliance": reliance_view(result.reliance, form, photo["size"]) if "size" in photo else {},
    }


def reliance_view(reliance: Iterable[Mapping[str, Any]], form: Form, size: tuple[int, int]) -> dict[str, str]:
    """A sentence for each phrase."""
    verdicts = {}
    for item in reliance:
        boxes = [box for thing in form.things if thing.phrase == item["phrase"] for box in thing.boxes]
        verdicts[item["phrase"]] = verdict(item, boxes, size)
    return verdicts
