"""python -m scripts.answerer.write_records DATA WORK: write the LoRA's records to WORK/records.jsonl."""

import json
import random
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from modeling_evqa import load_pipeline
from scripts.grounder.canvases import blank_photos
from scripts.sample_data import SampleData

from .built import Lesson, blank_lessons
from .lessons import Lessons

BACKBONE = "HuggingFaceTB/SmolVLM-256M-Instruct"
LONGEST_OWN_ANSWER = 4  # words


def with_own_answers(bare: Any, photo: Path, lessons: list[Lesson]) -> list[Lesson]:
    """Where nobody gave an answer, the backbone's own stands, so that training holds the model to it."""
    answered = [lesson for lesson in lessons if lesson.answer is not None]
    for lesson in lessons:
        if lesson.answer is None:
            generated = bare.generate([bare.processor.load_photo(photo)], [lesson.question], explain=False)
            answer = bare.processor.decode_answer(generated.answer_ids[0])
            if len(answer.split()) <= LONGEST_OWN_ANSWER and answer not in ("none", "nothing"):
                answered.append(lesson._replace(answer=answer))
    return answered


def as_row(lesson: Lesson, photo: Path, index: int) -> dict[str, Any]:
    row = {"id": f"{lesson.kind} {photo.stem} {index}", "image": str(photo), "question": lesson.question}
    return row | {"answer": lesson.answer} | ({"rationale": lesson.rationale} if lesson.rationale else {})


def main(root: Path, work: Path) -> None:
    lessons, bare = Lessons(SampleData(root)), load_pipeline(BACKBONE)
    bare.model.config.merge_patches = True  # as it will be in training
    by_photo, generator = lessons.by_photo(), random.Random(0)
    written = [one for own in by_photo.values() for one in own if one.kind in ("written", "borrowed")]
    for photo in blank_photos(work / "blank"):
        by_photo[photo] = blank_lessons(written, sorted(lessons.together), generator)
    rows = [
        as_row(lesson, photo, index)
        for photo, own in tqdm(by_photo.items(), mininterval=20)
        for index, lesson in enumerate(with_own_answers(bare, photo, own))
    ]
    (work / "records.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    print(len(rows), "records:", Counter(row["id"].split()[0] for row in rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
