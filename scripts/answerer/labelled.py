"""The lessons in `labels.jsonl`, which a large vision-language model wrote while looking at each training photo.

The file holds the labeller's own sentences, and only the ids of people's. docs/weights.md describes its fields.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple

from processing.records import most_frequent
from scripts.sample_data import SampleData

from .built import Lesson, as_reason

LABELS = Path(__file__).with_name("labels.jsonl")
SUBJECTS = {"he": ("he is", "his"), "she": ("she is", "her"), "they": ("they are", "their")}


class Question(NamedTuple):
    text: str
    answer: str


class Labelled(NamedTuple):
    lessons: list[Lesson]  # every rationale among them is true of the photo
    false_sentences: list[str]


def peoples_questions(data: SampleData) -> dict[str, Question]:
    """By data set and id, as in "vqa-x 1234"."""
    asked: dict[str, tuple[str, list[str]]] = {}
    for name in ("train-without-photos", "train", "train-more"):
        for key, row in data.json(f"vqa-x/{name}.json").items():
            asked[f"vqa-x {key}"] = row["question"], [item["answer"] for item in row["answers"]]
    for row in data.json("a-okvqa/train.json") + data.json("a-okvqa/train-more.json"):
        asked[f"a-okvqa {row['question_id']}"] = row["question"], row["direct_answers"]
    for row in data.lines("coco/questions_train.jsonl") + data.lines("coco/yes-no_train.jsonl"):
        asked[f"vqa {row['id']}"] = row["question"], [row["answer"]]
    return {key: Question(text, most_frequent(answers) or "") for key, (text, answers) in asked.items()}


def with_subject(sentence: str, subject: str | None) -> str:
    """Turns "he is on his bike" into "she is on her bike"."""
    if subject is None:
        return sentence
    opening, possessive = SUBJECTS[subject]
    return re.sub(r"\b(his|her|their)\b", possessive, re.sub(r"^(he is|she is|they are)\b", opening, sentence))


def labelled_photos(data: SampleData) -> dict[Path, Labelled]:
    questions, rationales = peoples_questions(data), data.json("vqa-x/train-rationales.json")
    photos = {}
    for row in map(json.loads, LABELS.read_text(encoding="utf-8").splitlines()):
        lessons = [Lesson("written", *parts) for parts in row["questions"]]
        for key, reason in row["reasons"].items():
            lessons.append(Lesson(key.split()[0], questions[key].text, questions[key].answer, reason))
        for question_id, rationale_id, subject in row["borrowed"]:
            question = questions[f"vqa-x {question_id}"]
            reason = with_subject(as_reason(" ".join(rationales[rationale_id][0].lower().split())), subject)
            lessons.append(Lesson("borrowed", question.text, question.answer, reason))
        photos[data.root / row["photo"]] = Labelled(lessons, row["false"])
    return photos
