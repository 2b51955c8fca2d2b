"""The photos that the LoRA learns from. The grounder trained on none of them, so its findings there are honest."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from scripts.sample_data import SampleData, is_full_size, is_held_out, shuffle_key

VQA_X_PHOTOS, VALIDATION_PHOTOS = 520, 40


class Photos(NamedTuple):
    vqa_x: dict[Path, list[dict[str, Any]]]
    a_okvqa: dict[Path, list[dict[str, Any]]]
    coco: list[Path]
    genome: list[Path]
    claims: list[Path]  # seen by the grounder, which is harmless: the check's question has no findings


def choose_photos(
    data: SampleData, vqa_x: int = VQA_X_PHOTOS, a_okvqa: int = 130, coco: int = 300, claims: int = 50
) -> Photos:
    boxes = data.coco_boxes()

    def unseen(rows: list[dict[str, Any]], most: int) -> dict[Path, list[dict[str, Any]]]:
        by_photo = defaultdict(list)
        for row in rows:
            photo = data.coco_photo(row["image_id"])
            if photo in boxes and (is_held_out(photo) or not is_full_size(photo)):
                by_photo[photo].append(row)
        ranked = sorted(
            by_photo, key=lambda photo: (not is_full_size(photo), -len(by_photo[photo]), shuffle_key(photo))
        )
        return {photo: by_photo[photo] for photo in ranked[:most]}

    files = ("train.json", "train-more.json")
    return Photos(
        vqa_x=unseen([row for name in files for row in data.json(f"vqa-x/{name}").values()], vqa_x),
        a_okvqa=unseen([row for name in files for row in data.json(f"a-okvqa/{name}")], a_okvqa),
        coco=[photo for photo in boxes if is_full_size(photo) and is_held_out(photo)][:coco],
        genome=[photo for photo in data.genome if is_held_out(photo)],
        claims=[photo for photo in data.by_photo("claims/train.jsonl") if not is_held_out(photo)][:claims],
    )


def second_photos(data: SampleData) -> Photos:
    """The first pass's, and more."""
    return choose_photos(data, a_okvqa=200, coco=394, claims=170)


def validation_questions(data: SampleData) -> dict[Path, list[dict[str, Any]]]:
    """VQA-X's, on further photos."""
    return dict(list(choose_photos(data, vqa_x=VQA_X_PHOTOS + VALIDATION_PHOTOS).vqa_x.items())[VQA_X_PHOTOS:])
