"""The lessons of the second stage: the first LoRA's own reasons, as a large vision-language model graded them.

docs/weights.md describes the fields of `grades.jsonl`.
"""

import json
import random
from collections import defaultdict
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from scripts.grounder.canvases import blank_photos
from scripts.sample_data import SampleData

from .built import Lesson, blank_lessons, check_lesson
from .labelled import labelled_photos, peoples_questions
from .lessons import Lessons

GRADES = Path(__file__).with_name("grades.jsonl")
LONE_TRUE_CHECKED = 0.4  # of the questions with no false reason, so that "yes" and "no" stay about even
BUILT_KEPT = 0.5  # of a photo's newly built questions
GENOME_PHOTOS, BLANK_PHOTOS = 40, 6


class Grade(IntEnum):
    FALSE = 0
    TRUE = 1
    SUPPORTING = 2


class Graded(NamedTuple):
    """`reasons` were written for the answer `explained`, and the likeliest comes first."""

    question: str
    answer: str | None  # the right one; None stands for any but a refusal
    explained: str
    reasons: dict[str, Grade]

    @classmethod
    def from_lesson(cls, lesson: Lesson) -> "Graded":
        reasons = {lesson.rationale: Grade.SUPPORTING} if lesson.rationale else {}
        return cls(lesson.question, lesson.answer, lesson.answer or "", reasons)


def graded_photos(data: SampleData) -> dict[Path, list[Graded]]:
    questions, photos = peoples_questions(data), defaultdict(list)
    for row in map(json.loads, GRADES.read_text(encoding="utf-8").splitlines()):
        question = questions[row["question"]]
        reasons = {sentence: Grade(grade) for sentence, grade in row["reasons"].items()}
        photos[data.root / row["photo"]].append(Graded(question.text, question.answer, row["answer"], reasons))
    return dict(photos)


def checks_on(graded: Graded, generator: random.Random) -> list[Lesson]:
    """The check's question about a true reason and a false one, which often differ by a word."""
    true = [sentence for sentence, grade in graded.reasons.items() if grade >= Grade.TRUE]
    false = [sentence for sentence, grade in graded.reasons.items() if grade == Grade.FALSE]
    lessons = [check_lesson(generator.choice(false), is_true=False)] if false else []
    if true and (false or generator.random() < LONE_TRUE_CHECKED):
        lessons.append(check_lesson(generator.choice(true), is_true=True))
    return lessons


def second_lessons(data: SampleData, blank_folder: Path) -> dict[Path, list[Graded]]:
    """The grades, and beside them some lessons of each kind that the first stage taught, so that none is forgotten."""
    graded, labelled, lessons = graded_photos(data), labelled_photos(data), Lessons(data, seed=1)
    generator, beside = lessons.generator, {}
    for photo in [*graded, *[photo for photo in labelled if photo in data.genome][:GENOME_PHOTOS]]:
        beside[photo] = [one for one in lessons.built(photo) if generator.random() < BUILT_KEPT]
        beside[photo] += lessons.sugarcrepe_checks(photo)
        beside[photo] += [one for own in graded.get(photo, []) for one in checks_on(own, generator)]
        if photo in labelled:
            beside[photo].append(generator.choice(labelled[photo].lessons))
    written = [one for own in labelled.values() for one in own.lessons if one.kind == "written"]
    for photo in generator.sample(blank_photos(blank_folder), BLANK_PHOTOS):
        beside[photo] = blank_lessons(written, sorted(lessons.together), generator)
    return {photo: [*graded.get(photo, []), *map(Graded.from_lesson, own)] for photo, own in beside.items()}
