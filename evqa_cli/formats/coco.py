"""COCO instances: an image for each photo, a category for each phrase, and an annotation for each box."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from processing.atomic import write_atomically
from processing.boxes import iou
from processing.images_evqa import is_url, public_url, upright_size
from processing.records import Evidence, Record

from ..results import Result

SAME_BOX_IOU = 0.9  # several questions about a photo box the same thing, and a labelling tool needs it once


def write_coco(results: Sequence[Result], out: Path) -> str:
    by_photo: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        by_photo[str(result.record.image)].append(result)
    folders = {str(Path(photo).parent) for photo in by_photo if not is_url(photo)}
    root = Path(os.path.commonpath(folders)) if folders else Path()

    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    categories: dict[str, int] = {}
    for image_id, (photo, own) in enumerate(by_photo.items(), 1):
        width, height = upright_size(photo)
        name = public_url(photo) if is_url(photo) else Path(photo).relative_to(root).as_posix()
        image = {"id": image_id, "file_name": name, "width": width, "height": height}
        images.append(image | {"results": [_words(result) for result in own]})
        for label, box in _distinct_boxes(own, (width, height)):
            category_id = categories.setdefault(label, len(categories) + 1)
            annotations.append({"id": len(annotations) + 1, "image_id": image_id, "category_id": category_id, **box})
    document = {
        "info": {"description": "Boxes from evqa"},
        "licenses": [],
        "categories": [{"id": number, "name": name, "supercategory": ""} for name, number in categories.items()],
        "images": images,
        "annotations": annotations,
    }
    write_atomically(out, json.dumps(document).encode())

    account = f"{len(annotations):,} boxes of {len(categories):,} categories on {len(images):,} photos."
    if repeats := sum(len(result.record.evidence or []) for result in results) - len(annotations):
        account += f" {repeats:,} more repeated one of those."
    return account + (f" File names are relative to {root}" if folders else "")


def _words(result: Result) -> dict[str, Any]:
    """What COCO has no field for. Tools pass over it, and it keeps the file whole."""
    record = result.record
    words = {
        "id": record.id,
        "question": record.question,
        "answer": result.answer,
        "score": result.score,
        "rationale": result.rationale,
        "unsupported": [item["phrase"] for item in result.unsupported],
        "absent": record.absent,
    }
    return {name: value for name, value in words.items() if value not in (None, "", [])}


def _distinct_boxes(results: Sequence[Result], size: tuple[int, int]) -> list[tuple[str, dict[str, Any]]]:
    """One photo's labels and annotations. A result's own boxes are different things, however close they lie."""
    kept = []
    earlier: dict[str, list[list[float]]] = defaultdict(list)
    for result in results:
        new = [
            item
            for item in result.record.evidence or []
            if all(iou(item["box"], other) < SAME_BOX_IOU for other in earlier[item["phrase"].lower()])
        ]
        for item in new:
            earlier[item["phrase"].lower()].append(item["box"])
            kept.append((item["phrase"].lower(), _annotation(item, size, result.record)))
    return kept


def _annotation(item: Evidence, size: tuple[int, int], record: Record) -> dict[str, Any]:
    x0, y0, x1, y1 = (min(max(value, 0), side) for value, side in zip(item["box"], size * 2, strict=True))
    if x1 <= x0 or y1 <= y0:
        where = f"{record.source} (id {record.id})"
        raise ValueError(f"{where}: the box {item['box']} is outside its {size[0]} x {size[1]} photo")
    bbox = [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)]
    annotation = {"bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "iscrowd": 0, "segmentation": []}
    return annotation | ({"score": item["score"]} if "score" in item else {})
