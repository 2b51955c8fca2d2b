"""Save a corrected result as a training record."""

import hashlib
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from processing.atomic import exclusive, write_atomically
from processing.images_evqa import Photo
from processing.limits_evqa import check_text


def save_record(
    file: Path, photo: Photo, question: str, answer: str, rationale: str, kept: Sequence[Mapping[str, Any]]
) -> int:
    """Add the record, or replace that of the same photo and question. Returns how many the file then holds.

    `kept` are the boxes that the user left ticked. The photo is saved
    as decoded, which leaves out its location and other metadata.
    """
    question, name = check_text(question), f"photos/{photo.digest[:16]}.png"
    record: dict[str, Any] = {
        "id": hashlib.sha256(f"{name} {question}".encode()).hexdigest()[:16],
        "image": name,
        "question": question,
        "answer": check_text(answer, "answer"),
    }
    if rationale.strip():
        record["rationale"] = check_text(rationale, "rationale")
    scales = (photo.image.width / photo.size[0], photo.image.height / photo.size[1]) * 2
    for item in kept:
        if not re.search(re.escape(item["phrase"]), f"{record.get('rationale', '')}\n{question}", re.IGNORECASE):
            raise ValueError(f"the rationale no longer mentions “{item['phrase']}”: untick its box, or mention it")
    # An empty list would teach that the things named are absent, when only their boxes were wrong.
    if kept:
        record["evidence"] = [
            {
                "phrase": item["phrase"],
                "box": [round(v * scale, 1) for v, scale in zip(item["box"], scales, strict=True)],
            }
            for item in kept
        ]

    (file.parent / "photos").mkdir(parents=True, exist_ok=True)
    picture = io.BytesIO()
    photo.image.save(picture, "PNG", icc_profile=None, exif=b"")
    with exclusive(file):
        lines = file.read_bytes().splitlines() if file.exists() else []
        lines = [line for line in lines if line.strip() and f'"{record["id"]}"'.encode() not in line]
        write_atomically(file.parent / name, picture.getvalue())
        write_atomically(file, b"\n".join([*lines, json.dumps(record).encode(), b""]))
    return len(lines) + 1
