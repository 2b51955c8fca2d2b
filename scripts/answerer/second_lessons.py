"""The lessons of the LoRA's second pass.

The first pass learns findings and refusals quickly from built questions, and comes out speaking in their words and too
ready to say "none". Here most reasons are people's, false premises are rare, and the wordings are looser.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from processing.images_evqa import upright_size
from processing.labels_evqa import find_words
from processing.records import most_frequent
from scripts.grounder.examples import genome_objects
from scripts.sample_data import shuffle_key

from . import more_wordings, wordings
from .built import Builder, Lesson, as_reason
from .lessons import Lessons, check_lesson
from .reasons import COLOURS

# For each kind of built question: how many a full-size photo gets, and the share of them that keep a built reason.
BUILT = {
    "present": (0.35, 0.1),
    "absent": (0.35, 0.3),
    "count": (1.7, 0.2),
    "zero": (0.06, 0.5),
    "side": (1.0, 0.15),
    "true": (1.6, 0.0),
    "false": (0.45, 0.7),
}
SMALL_COPY_SHARE = 0.2
LOOSER = {
    tuple(wordings.PRESENCE): more_wordings.PRESENCE,
    tuple(wordings.COUNT): more_wordings.COUNT,
    tuple(wordings.SIDE): more_wordings.SIDE,
}
STATES = ("broken", "damaged", "rusty", "rusted", "dirty", "cracked", "torn", "wet", "open", "empty", "old")


class LooseBuilder(Builder):
    def ask(self, templates: Sequence[str], thing: str) -> str:
        looser = more_wordings.PREMISE if wordings.PREMISE[0] in templates else LOOSER.get(tuple(templates), [])
        return more_wordings.in_passing(super().ask([*templates, *looser], thing), self.generator)


class SecondLessons(Lessons):
    def by_photo(self) -> dict[Path, list[Lesson]]:
        self.generator.seed(1)
        lessons: dict[Path, list[Lesson]] = defaultdict(list)
        for photo, rows in self.photos.vqa_x.items():
            for row in rows:
                answer = most_frequent(item["answer"] for item in row["answers"]) or ""
                lessons[photo] += self._explained("vqa-x", photo, row["question"], answer, row["explanation"])
        for photo, rows in self.photos.a_okvqa.items():
            for row in rows:
                answer = most_frequent(row["direct_answers"]) or ""
                lessons[photo] += self._explained("a-okvqa", photo, row["question"], answer, row["rationales"])[:1]
        self._add_checks(lessons, count=220)
        for photo in dict.fromkeys([*self.photos.coco, *self.photos.vqa_x, *self.photos.a_okvqa]):
            lessons[photo] += self._from_coco(photo, share=1 if photo in self.photos.coco else SMALL_COPY_SHARE)
        for photo in self.photos.claims:
            rows = self._sample(self.claims[photo], 6)
            lessons[photo] += [check_lesson(row[kind], kind == "true") for row in rows for kind in ("true", "false")]
        self._add_genome(lessons, LooseBuilder)
        for photo in self.photos.genome:
            lessons[photo] += self._about_attributes(photo)
        for photo in lessons:
            if shuffle_key(photo) % 2:  # which leaves one false premise to four true ones
                lessons[photo] = [one for one in lessons[photo] if one.kind != "false-premise"]
        return {photo: list(dict.fromkeys(own)) for photo, own in lessons.items()}

    def _times(self, mean: float) -> range:
        return range(int(mean + self.generator.random()))

    def _from_coco(self, photo: Path, share: float) -> list[Lesson]:
        captions = self.data.coco_captions.get(photo, [])
        builder = LooseBuilder(self.boxes[photo], upright_size(photo), captions, self.generator)

        def false_premise() -> list[Lesson]:
            thing = self._usual_but_absent(photo)
            return builder.false_premise(thing, self.asked_about[thing])

        builds = {
            "present": builder.present,
            "absent": lambda: builder.absent(self._usual_but_absent(photo)),
            "count": builder.count,
            "zero": lambda: builder.none_to_count(self._usual_but_absent(photo)),
            "side": builder.side,
            "true": builder.true_premise,
            "false": false_premise,
        }
        lessons = [
            one if self.generator.random() < explained else one._replace(rationale=None)
            for kind, (mean, explained) in BUILT.items()
            for _ in self._times(share * mean)
            for one in builds[kind]()
        ]
        if len(captions) > 2 and self.generator.random() < 0.2:
            wording = self.generator.choice(more_wordings.DESCRIBE_ASPECT)
            question = wording.format(self.generator.choice(more_wordings.ASPECTS))
            lessons.append(Lesson("description", question, *map(as_reason, sorted(captions, key=len)[:2])))
        elif self.generator.random() < 0.06:
            lessons += builder.description()
        for row in self._sample(self.one_answer.get(photo, []), 1):
            reason = None if row["answer"] in ("yes", "no") else builder.caption_with(row["answer"])
            lessons.append(Lesson("vqa", row["question"], row["answer"], reason))
        for row in self._sample(self.yes_no.get(photo, []), len(self._times(0.4))):
            lessons.append(Lesson("yes-no", row["question"], row["answer"]))
        return lessons

    def _about_attributes(self, photo: Path) -> list[Lesson]:
        """A "no" about a thing that is there, and claims of damage. A state that nobody noted counts as false."""
        single = {name: own[0] for name, own in genome_objects(self.data.genome[photo]).items() if len(own) == 1}
        noted = {name: " ".join(item["attributes"]) for name, item in single.items() if not name.endswith("s")}
        lessons = []
        for name in self._sample([name for name in noted if noted[name] in COLOURS], 2):
            asked = self.generator.choice([noted[name], self.generator.choice(COLOURS)])
            answer = "yes" if asked == noted[name] else "no"
            lessons.append(Lesson("genome", f"Is the {name} {asked}?", answer, f"the {name} is {noted[name]}"))
            lessons.append(check_lesson(f"the {name} is {asked}", asked == noted[name]))
        states = [(name, state) for name in noted for state in STATES if find_words(state, noted[name])]
        lessons += [check_lesson(f"the {name} is {state}", is_true=True) for name, state in states]
        for name in self._sample([name for name in noted if not re.search("|".join(STATES), noted[name])], 1):
            lessons.append(check_lesson(f"the {name} is {self.generator.choice(STATES[:7])}", is_true=False))
        return lessons
