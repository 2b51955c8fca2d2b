"""Questions built from a photo's boxes, each with a reason that those boxes or the photo's captions bear out."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from modeling_evqa.check_evqa import check_question
from processing.labels_evqa import find_words
from scripts.grounder.examples import Box, is_countable
from scripts.grounder.templates import fill
from scripts.grounder.words import plural, with_article

from . import wordings

CLEARLY_TO_A_SIDE = 0.08  # of the width, from the middle
CLEARLY_VISIBLE = 0.004  # of the area
LONGEST_CAPTION = 13  # words


class Lesson(NamedTuple):
    kind: str
    question: str
    answer: str | None  # None takes the bare backbone's own
    rationale: str | None = None


def as_reason(caption: str) -> str:
    return (caption[:1].lower() + caption[1:]).rstrip(". ")


@dataclass
class Builder:
    """For one photo. `boxes` has every instance of each thing only if `is_exhaustive`."""

    boxes: dict[str, list[Box]]
    size: tuple[int, int]
    captions: Sequence[str]
    generator: random.Random
    is_exhaustive: bool = True

    def __post_init__(self) -> None:
        shares = {
            name: max((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in own) / self.size[0] / self.size[1]
            for name, own in self.boxes.items()
        }
        self.seen = [
            name for name in sorted(shares, key=shares.__getitem__, reverse=True) if shares[name] > CLEARLY_VISIBLE
        ]

    def ask(self, templates: Sequence[str], thing: str) -> str:
        return wordings.in_passing(fill(self.generator.choice(templates), [thing])[0], self.generator)

    def caption_with(self, words: str) -> str | None:
        short = [text for text in self.captions if len(text.split()) <= LONGEST_CAPTION]
        fitting = [text for text in short if find_words(words, text) or find_words(plural(words), text)]
        return as_reason(self.generator.choice(fitting)) if fitting else None

    def side_of(self, thing: str) -> str | None:
        x0, _, x1, _ = self.boxes[thing][0]
        offset = (x0 + x1) / 2 / self.size[0] - 0.5
        if len(self.boxes[thing]) > 1 or abs(offset) < CLEARLY_TO_A_SIDE:
            return None
        return "left" if offset < 0 else "right"

    def present(self) -> list[Lesson]:
        return [
            Lesson("present", self.ask(wordings.PRESENCE, thing), "yes", self.caption_with(thing))
            for thing in self._some(self.seen)
        ]

    def absent(self, thing: str) -> list[Lesson]:
        return [Lesson("absent", self.ask(wordings.PRESENCE, thing), "no", missing(thing))]

    def count(self) -> list[Lesson]:
        countable = [thing for thing in self.seen if self.is_exhaustive and is_countable(self.boxes[thing], self.size)]
        several = [thing for thing in countable if len(self.boxes[thing]) > 1]
        lessons = []
        for thing in self._some(several or (countable if self.generator.random() < 0.3 else [])):
            count = len(self.boxes[thing])
            reason = f"there are {wordings.NUMBERS[count]} {plural(thing)}" if count > 1 else f"there is one {thing}"
            lessons.append(Lesson("count", self.ask(wordings.COUNT, thing), str(count), reason))
        return lessons

    def none_to_count(self, thing: str) -> list[Lesson]:
        return [Lesson("count", self.ask(wordings.COUNT, thing), "0", f"there are no {plural(thing)} in the photo")]

    def side(self) -> list[Lesson]:
        lessons = []
        for thing in self._some([thing for thing in self.seen if self.side_of(thing)]):
            side, asked = self.side_of(thing), self.generator.choice(["left", "right"])
            reason = f"the {thing} is in the {side} half of the photo"
            if self.generator.random() < 0.2:
                question = self.ask(wordings.IS_ON_SIDE, thing).replace("SIDE", asked)
                lessons.append(Lesson("side", question, "yes" if asked == side else "no", reason))
            else:
                lessons.append(Lesson("side", self.ask(wordings.SIDE, thing), side, reason))
        return lessons

    def true_premise(self) -> list[Lesson]:
        return [Lesson("true-premise", self.ask(wordings.PREMISE, thing), None) for thing in self._some(self.seen)]

    def false_premise(self, thing: str, real_questions: Sequence[str] = ()) -> list[Lesson]:
        """`real_questions` were asked about that thing in other photos."""
        if real_questions and self.generator.random() < 0.3:
            question = self.generator.choice(real_questions)
        else:
            question = self.ask(wordings.PREMISE + wordings.DESCRIBE_THING[:1] + wordings.SIDE[:1], thing)
        return [Lesson("false-premise", question, "none", missing(thing))]

    def description(self) -> list[Lesson]:
        short = sorted(self.captions, key=len)[:3]
        if len(short) < 3:
            return []
        named = [thing for thing in self.seen if find_words(thing, short[0])]
        draw = self.generator.random()
        if named and draw < 0.3:
            question = self.ask(wordings.DESCRIBE_THING[:2], named[0])
        elif draw < 0.6:
            question = self.generator.choice(wordings.DESCRIBE_ASPECT).format(self.generator.choice(wordings.ASPECTS))
        else:
            question = self.generator.choice(wordings.DESCRIBE)
        return [Lesson("description", question, as_reason(short[0]), as_reason(self.generator.choice(short[1:])))]

    def _some(self, things: Sequence[str]) -> list[str]:
        return self.generator.sample(things, min(len(things), 1))


def missing(thing: str) -> str:
    verb = "are" if with_article(thing) == thing else "is"
    return f"there {verb} no {thing} in the photo"


def check_lesson(sentence: str, is_true: bool) -> Lesson:
    return Lesson("check", check_question(sentence), "yes" if is_true else "no")


def blank_lessons(others: Sequence[Lesson], things: Sequence[str], generator: random.Random) -> list[Lesson]:
    """`others` are about real photos: here their questions have no answer, and their reasons are false."""
    builder = Builder({}, (1, 1), [], generator)
    lessons = [Lesson("blank", one.question, "none", "the photo is blank") for one in generator.sample(others, 7)]
    lessons.append(check_lesson(generator.choice(others).rationale or "", is_true=False))
    lessons.append(check_lesson("the photo is blank", is_true=True))
    return lessons + builder.absent(generator.choice(things)) + builder.false_premise(generator.choice(things))
