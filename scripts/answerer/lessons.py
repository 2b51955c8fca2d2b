"""All the lessons of the LoRA, by photo: the labelled ones, the check's, and those built from boxes."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from processing.images_evqa import upright_size
from processing.tagger_evqa import shipped_tagger
from scripts.grounder.absence import AbsentThings
from scripts.grounder.examples import genome_objects
from scripts.grounder.words import with_article
from scripts.sample_data import SampleData, is_full_size, is_held_out

from .built import Builder, Lesson, check_lesson, missing
from .labelled import Labelled, labelled_photos

# For each kind of built question: how many a full-size photo gets, and the share of them that keep a built reason.
# With more of those reasons, the model speaks in their words everywhere.
BUILT = {
    "present": (0.6, 0.3),
    "absent": (0.6, 0.3),
    "count": (2.5, 0.15),
    "zero": (0.15, 0.5),
    "side": (1.4, 0.15),
    "true": (1.5, 0.0),
    "false": (0.8, 0.6),
}
SMALL_COPY_SHARE, GENOME_SHARE = 0.2, 2.0
CHECKED_PAIRS = 1.2  # of a true and a false labelled sentence, for each photo
MOST_CLAIMS = 6  # of SugarCrepe's pairs, for each photo


def _check_lessons(pairs: Iterable[tuple[str, str]]) -> list[Lesson]:
    return [lesson for true, false in pairs for lesson in (check_lesson(true, True), check_lesson(false, False))]


class Lessons:
    def __init__(self, data: SampleData, seed: int = 0) -> None:
        self.data, self.generator = data, random.Random(seed)
        self.boxes = data.coco_boxes()
        self.together: dict[str, Counter[str]] = defaultdict(Counter)
        for boxes in self.boxes.values():
            for category in boxes:
                self.together[category].update(boxes.keys())
        self.objects = {photo: genome_objects(row) for photo, row in data.genome.items()}
        said = {
            photo: re.sub(r"\W", " ", f"{' '.join(own)} {data.genome[photo]['questions']}".lower())
            for photo, own in self.objects.items()
        }
        self.unmentioned = AbsentThings(self.objects, said, shipped_tagger())
        self.asked_about = self._questions_by_subject()
        self.claims = data.by_photo("claims/train.jsonl")

    def by_photo(self) -> dict[Path, list[Lesson]]:
        return {
            photo: list(dict.fromkeys([*own.lessons, *self.checks(photo, own), *self.built(photo)]))
            for photo, own in labelled_photos(self.data).items()
        }

    def _sample(self, items: Sequence[Any], most: int) -> list[Any]:
        return self.generator.sample(items, min(len(items), most))

    def _about(self, mean: float) -> int:
        return int(mean + self.generator.random())

    def checks(self, photo: Path, labelled: Labelled) -> list[Lesson]:
        count, reasons = self._about(CHECKED_PAIRS), [one.rationale for one in labelled.lessons if one.rationale]
        pairs = zip(self._sample(reasons, count), self._sample(labelled.false_sentences, count), strict=False)
        return _check_lessons(pairs) + self.sugarcrepe_checks(photo)

    def sugarcrepe_checks(self, photo: Path) -> list[Lesson]:
        rows = self._sample(self.claims.get(photo, []), MOST_CLAIMS)
        return _check_lessons((row["true"], row["false"]) for row in rows)

    def built(self, photo: Path) -> list[Lesson]:
        """Only where the grounder has not seen the photo, so that its findings are as noisy as on a user's."""
        if is_full_size(photo) and not is_held_out(photo):
            return []
        if photo in self.objects:
            boxes = {name: [item["box"] for item in own] for name, own in self.objects[photo].items()}
            builder = Builder(boxes, upright_size(photo), [], self.generator, is_exhaustive=False)
            return self._draw(photo, builder, GENOME_SHARE)
        if photo not in self.boxes:
            return []
        captions = self.data.coco_captions.get(photo, [])
        builder = Builder(self.boxes[photo], upright_size(photo), captions, self.generator)
        share = 1 if is_full_size(photo) else SMALL_COPY_SHARE
        lessons = self._draw(photo, builder, share)
        if self.generator.random() < 0.25:
            lessons += builder.description()
        if builder.seen and self.generator.random() < 0.4 * share:  # so that the check understands "no"
            thing = self.generator.choice([self._absent(photo), self.generator.choice(builder.seen)])
            is_denial = self.generator.random() < 0.7
            claim = missing(thing) if is_denial else f"there is {with_article(thing)}"
            lessons.append(check_lesson(claim, is_true=is_denial != (thing in builder.seen)))
        return lessons

    def _draw(self, photo: Path, builder: Builder, share: float) -> list[Lesson]:
        about_present = {
            "present": builder.present,
            "count": builder.count,
            "side": builder.side,
            "true": builder.true_premise,
        }
        about_absent = {
            "absent": builder.absent,
            "zero": builder.none_to_count,
            "false": lambda thing: builder.false_premise(thing, self.asked_about[thing]),
        }
        lessons = []
        for kind, (mean, explained) in BUILT.items():
            built = []
            for _ in range(self._about(share * mean)):
                if kind in about_present:
                    built += about_present[kind]()
                elif thing := self._absent(photo):
                    built += about_absent[kind](thing)
            lessons += [one if self.generator.random() < explained else one._replace(rationale=None) for one in built]
        return lessons

    def _absent(self, photo: Path) -> str | None:
        """Something that usually goes with the scene."""
        if photo in self.objects:
            return self.unmentioned.draw(photo, self.generator)
        usual = sum((self.together[name] for name in self.boxes[photo]), Counter(dict.fromkeys(self.together, 3)))
        lacking = [name for name in usual if name not in self.boxes[photo]]
        return self.generator.choices(lacking, [usual[name] ** 0.8 for name in lacking])[0]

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
