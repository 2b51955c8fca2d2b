"""python -m scripts.answerer.write_records DATA WORK: write WORK/records.jsonl, on which the shipped LoRA trains."""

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
from .photos import choose_photos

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


def main(root: Path, work: Path) -> None:
    data, bare = SampleData(root), load_pipeline(BACKBONE)  # which has the shipped grounder
    lessons = Lessons(
        data, choose_photos(data), lambda photo, text: bare.look([bare.processor.load_photo(photo)], [text])[0]
    )
    by_photo, generator = lessons.by_photo(), random.Random(0)
    by_photo |= {photo: blank_lessons(sorted(lessons.together), generator) for photo in blank_photos(work / "blank")}
    rows = [
        {"id": f"{one.kind} {photo.stem} {index}", "image": str(photo), "question": one.question, "answer": one.answer}
        | ({"rationale": one.rationale} if one.rationale else {})
        for photo, own in tqdm(by_photo.items(), mininterval=20)
        for index, one in enumerate(with_own_answers(bare, photo, own))
    ]
    (work / "records.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    print(len(rows), "records:", Counter(str(row["id"]).split()[0] for row in rows))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
