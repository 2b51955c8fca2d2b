"""python -m scripts.answerer.write_records DATA WORK {first,second}: write the records of one pass of the LoRA."""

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
from .photos import choose_photos, second_photos
from .reasons import usual_reasons
from .second_lessons import SecondLessons

BACKBONE = "HuggingFaceTB/SmolVLM-256M-Instruct"
LONGEST_OWN_ANSWER = 4  # words
RECORDS_WITHOUT_PHOTOS = 2_400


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


def as_row(lesson: Lesson, name: str, photo: Path | None = None) -> dict[str, Any]:
    row = {"id": f"{lesson.kind} {name}", "image": photo and str(photo), "question": lesson.question}
    row |= {"answer": lesson.answer, "rationale": lesson.rationale}
    return {field: value for field, value in row.items() if value}


def rows_without_photos(data: SampleData) -> list[dict[str, Any]]:
    """They teach what counts as a reason. Training takes no loss on their answers."""
    rows = data.json("vqa-x/train-without-photos.json").values()
    unseen = [row for row in rows if not data.coco_photo(row["image_id"]).exists()]
    return [as_row(lesson, str(index)) for index, lesson in enumerate(usual_reasons(unseen, RECORDS_WITHOUT_PHOTOS))]


def main(root: Path, work: Path, name: str) -> None:
    data, bare = SampleData(root), load_pipeline(BACKBONE)  # which has the shipped grounder

    def look(photo: Path, text: str) -> Any:
        return bare.look([bare.processor.load_photo(photo)], [text])[0]

    is_first = name == "first"
    lessons = Lessons(data, choose_photos(data), look) if is_first else SecondLessons(data, second_photos(data), look)
    by_photo, generator = lessons.by_photo(), random.Random(0)
    for photo in blank_photos(work / "blank")[:: 1 if is_first else 2]:
        by_photo[photo] = blank_lessons(sorted(lessons.together), generator)
    rows = [
        as_row(lesson, f"{photo.stem} {index}", photo)
        for photo, own in tqdm(by_photo.items(), mininterval=20)
        for index, lesson in enumerate(with_own_answers(bare, photo, own))
    ]
    rows += [] if is_first else rows_without_photos(data)
    (work / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    print(len(rows), "records:", Counter(str(row["id"]).split()[0] for row in rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3])
