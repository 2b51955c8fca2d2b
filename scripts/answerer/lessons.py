"""The lessons of the LoRA's first pass, by photo."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from modeling_evqa.check_evqa import check_question
from processing.images_evqa import upright_size
from processing.labels_evqa import find_words
from processing.records import most_frequent
from processing.sightings_evqa import Sighting
from processing.tagger_evqa import shipped_tagger
from scripts.grounder.absence import AbsentThings
from scripts.grounder.examples import genome_objects
from scripts.grounder.words import with_article
from scripts.sample_data import SampleData

from .built import Builder, Lesson, as_reason, missing
from .photos import Photos
from .reasons import visible_reasons

Look = Callable[[Path, str], list[Sighting]]

# The chance of each kind of built question, on a full-size photo. A small copy gets a third of these.
CHANCES = {"present": 0.5, "absent": 0.5, "count": 1.0, "zero": 0.12, "side": 0.8, "true": 0.75, "false": 0.8}
SMALL_COPY_SHARE = 1 / 3
GENOME_QUESTIONS = 4


class Lessons:
    def __init__(self, data: SampleData, photos: Photos, look: Look) -> None:
        self.data, self.photos, self.look, self.generator = data, photos, look, random.Random(0)
        self.boxes = data.coco_boxes()
        self.together: dict[str, Counter[str]] = defaultdict(Counter)
        for boxes in self.boxes.values():
            for category in boxes:
                self.together[category].update(boxes.keys())
        self.asked_about = self._questions_by_subject()
        self.one_answer = data.by_photo("coco/questions_train.jsonl")
        self.yes_no = data.by_photo("coco/yes-no_train.jsonl")
        self.claims = data.by_photo("claims/train.jsonl")

    def by_photo(self) -> dict[Path, list[Lesson]]:
        lessons: dict[Path, list[Lesson]] = defaultdict(list)
        for photo, rows in self.photos.vqa_x.items():
            for row in rows:
                answer = most_frequent(item["answer"] for item in row["answers"]) or ""
                lessons[photo] += self._explained("vqa-x", photo, row["question"], answer, row["explanation"])[:2]
        for photo, rows in self.photos.a_okvqa.items():
            for row in rows:
                answer = most_frequent(row["direct_answers"]) or ""
                lessons[photo] += self._explained("a-okvqa", photo, row["question"], answer, row["rationales"])[:1]
        self._add_checks(lessons)
        for photo in dict.fromkeys([*self.photos.coco, *self.photos.vqa_x, *self.photos.a_okvqa]):
            lessons[photo] += self._from_coco(photo, share=1 if photo in self.photos.coco else SMALL_COPY_SHARE)
        for photo in self.photos.claims:
            rows = self._sample(self.claims[photo], 3)
            lessons[photo] += [check_lesson(row[kind], kind == "true") for row in rows for kind in ("true", "false")]
        self._add_genome(lessons)
        return {photo: list(dict.fromkeys(own)) for photo, own in lessons.items()}

    def _sample(self, items: Sequence[Any], most: int) -> list[Any]:
        return self.generator.sample(items, min(len(items), most))

    def _explained(self, kind: str, photo: Path, question: str, answer: str, rationales: list[str]) -> list[Lesson]:
        lacking = self.together.keys() - self.boxes[photo].keys()
        reasons = visible_reasons(question, answer, rationales, lacking, partial(self.look, photo))
        return [Lesson(kind, question, answer, reason) for reason in reasons] or [Lesson(kind, question, answer)]

    def _add_checks(self, lessons: dict[Path, list[Lesson]], count: int = 150) -> None:
        """A rationale is true of its own photo. Given for the opposite answer, or naming a missing thing, it is not."""
        explained = [(photo, one) for photo, own in lessons.items() for one in own if one.rationale]
        for photo, lesson in self._sample(explained, count):
            lessons[photo].append(check_lesson(lesson.rationale, is_true=True))
            lacking = self.together.keys() - self.boxes[photo].keys() - {"person", "orange"}
            for _, other in self._sample(explained, 60):
                is_opposed = other.question == lesson.question and other.answer != lesson.answer
                names_missing = any(find_words(name, other.rationale) for name in lacking)
                if (is_opposed or names_missing) and not re.search(r"\b(no|not)\b|n't", other.rationale):
                    lessons[photo].append(check_lesson(other.rationale, is_true=False))
                    break

    def _usual_but_absent(self, photo: Path) -> str:
        usual = sum((self.together[name] for name in self.boxes[photo]), Counter(dict.fromkeys(self.together, 3)))
        lacking = [name for name in usual if name not in self.boxes[photo]]
        return self.generator.choices(lacking, [usual[name] ** 0.8 for name in lacking])[0]

    def _from_coco(self, photo: Path, share: float) -> list[Lesson]:
        captions = self.data.coco_captions.get(photo, [])
        builder = Builder(self.boxes[photo], upright_size(photo), captions, self.generator)
        lacking = [self._usual_but_absent(photo) for _ in range(4)]
        built = {
            "present": builder.present(),
            "absent": builder.absent(lacking[0]),
            "count": builder.count(),
            "zero": builder.none_to_count(lacking[1]),
            "side": builder.side(),
            "true": builder.true_premise(),
            "false": builder.false_premise(lacking[2], self.asked_about[lacking[2]]),
        }
        lessons = [one for kind, own in built.items() if self.generator.random() < share * CHANCES[kind] for one in own]
        if self.generator.random() < 0.25:
            lessons += builder.description()
        if builder.seen and self.generator.random() < 0.3 * share:  # so that the check understands "no"
            thing = self.generator.choice([lacking[3], self.generator.choice(builder.seen)])
            is_denial = self.generator.random() < 0.7
            claim = missing(thing) if is_denial else f"{with_article(thing)} can be seen"
            lessons.append(check_lesson(claim, is_true=is_denial != (thing in builder.seen)))
        for row in self._sample(self.one_answer.get(photo, []), 2):
            reason = None if row["answer"] in ("yes", "no") else builder.caption_with(row["answer"])
            lessons.append(Lesson("vqa", row["question"], row["answer"], reason))
        for row in self._sample(self.yes_no.get(photo, []), int(self.generator.random() < 0.5)):
            lessons.append(Lesson("yes-no", row["question"], row["answer"]))
        return lessons

    def _add_genome(self, lessons: dict[Path, list[Lesson]], builder_class: type[Builder] = Builder) -> None:
        """Things outside COCO, and people's own questions about them."""
        objects = {photo: genome_objects(row) for photo, row in self.data.genome.items()}
        said = {
            photo: " ".join(own) + " " + str(self.data.genome[photo]["questions"]).lower()
            for photo, own in objects.items()
        }
        absent = AbsentThings(
            objects, {photo: re.sub(r"\W", " ", text) for photo, text in said.items()}, shipped_tagger()
        )
        for photo in self.photos.genome:
            boxes = {name: [item["box"] for item in own] for name, own in objects[photo].items()}
            builder = builder_class(boxes, upright_size(photo), [], self.generator, is_exhaustive=False)
            lessons[photo] += builder.present() + builder.side()
            for build in (builder.absent, builder.false_premise, builder.false_premise):
                if thing := absent.draw(photo, self.generator):
                    lessons[photo] += build(thing)
            short = [row for row in self.data.genome[photo]["questions"] if len(row["answer"].split()) <= 3]
            for row in self._sample(short, GENOME_QUESTIONS):
                answer = re.sub(r"^(an?|the) ", "", as_reason(row["answer"]))
                asks_colour = re.fullmatch(r"What colou?r (is|are) (the [\w' ]+)\?", row["question"])
                reason = f"{asks_colour[2]} {asks_colour[1]} {answer}" if asks_colour else None
                if not row["question"].startswith(("How many", "When")):  # its counts are words, its times guesses
                    lessons[photo].append(Lesson("genome", row["question"], answer, reason))

    def _questions_by_subject(self) -> dict[str, list[str]]:
        """People's questions that take one thing for granted, and name nothing else."""
        texts = [row["question"] for row in self.data.json("vqa-x/train-without-photos.json").values()]
        texts += [item["question"] for row in self.data.genome.values() for item in row["questions"]]
        texts = sorted({text for text in texts if " the " in text and not text.startswith("How many")})
        by_subject = defaultdict(list)
        for text, phrases in zip(texts, shipped_tagger().propose(texts), strict=True):
            if len(phrases) == 1 and text[: phrases[0].start].endswith(" the "):
                by_subject[phrases[0].text].append(text)
        return by_subject


def check_lesson(sentence: str, is_true: bool) -> Lesson:
    return Lesson("check", check_question(sentence), "yes" if is_true else "no")
