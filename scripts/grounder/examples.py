"""What the box head trains on: sentences about a photo, whose phrases are boxed, present, absent or not labelled."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from processing.labels_evqa import ABSENT, PRESENT, Label, label_phrases
from processing.tagger_evqa import Phrase, PhraseTagger
from scripts.sample_data import SampleData

from . import templates
from .absence import AbsentThings, head
from .words import ABSTRACT, COLOURS, FEMALE, MALE, NEUTRAL_PEOPLE, is_in, words

Box = Sequence[float]

SMALLEST_SHARE = 0.002  # of the photo: the detector cannot see a smaller thing, so it teaches only doubt
OTHER_NAMES = {
    "tv": ["television", "screen"],
    "couch": ["sofa"],
    "bicycle": ["bike"],
    "motorcycle": ["motorbike"],
    "airplane": ["plane"],
    "dining table": ["table"],
    "cell phone": ["phone"],
    "sports ball": ["ball"],
    "potted plant": ["plant"],
    "refrigerator": ["fridge"],
    "handbag": ["purse"],
    "tennis racket": ["racket"],
    "baseball bat": ["bat"],
    "oven": ["stove"],
}
WITH_PEOPLE = sorted(words("man woman boy girl child he she player worker shirt jacket hair hand helmet hat"))
INDOORS, OUTDOORS = words("toilet oven microwave refrigerator"), words("zebra giraffe skis surfboard kite sheep")
ONLY_OUTDOORS = sorted(words("sky grass street road snow beach ocean field clouds trees mountain sidewalk park"))
ONLY_INDOORS = sorted(words("ceiling kitchen bathroom room carpet shelf counter bedroom office cabinets stove"))
SWAPPED_SHARES = {"flickr": 0.45, "pronoun": 0.45, "caption": 0.8}  # of true sentences
OPPOSITES = {"man": "woman", "woman": "man", "boy": "girl", "girl": "boy"}


class Example(NamedTuple):
    kind: str
    sentence: str
    labels: dict[Phrase, Label]


class Examples:
    """Each call gives a photo's examples in new wordings, with new absent things."""

    def __init__(self, data: SampleData, tagger: PhraseTagger, photos: set[Path]) -> None:
        self.coco = data.coco_boxes()
        self.together: dict[str, Counter[str]] = defaultdict(Counter)
        for boxes in self.coco.values():
            for category in boxes:
                self.together[category].update(boxes.keys())
        self.genome = {photo: genome_objects(row) for photo, row in data.genome.items()}
        flickr, claims = data.by_photo("flickr/train.jsonl"), data.by_photo("claims/train.jsonl")
        self.natural: dict[Path, list[Example]] = defaultdict(list)
        self.false_claims: dict[Path, list[Example]] = {}
        for photo in sorted(photos):
            self.natural[photo] += _flickr_examples(flickr.get(photo, []), tagger)
            self.natural[photo] += _caption_examples(
                data.coco_captions.get(photo, []), self.coco.get(photo, {}), tagger
            )
            self.false_claims[photo] = _false_claims(claims.get(photo, []), tagger)

        mentions = {photo: [p.text.lower() for e in own for p in e.labels] for photo, own in self.natural.items()}
        self.said = {
            photo: " ".join(example.sentence.lower() for example in own) for photo, own in self.natural.items()
        }
        for photo in sorted(photos):
            mentions[photo] += [*self.coco.get(photo, ()), *self.genome.get(photo, ())]
            questions = data.genome[photo]["questions"] if photo in self.genome else []
            self.said[photo] += " " + " ".join([*mentions[photo], *(item["answer"].lower() for item in questions)])
        self.absent = AbsentThings(mentions, self.said, tagger)
        self.everything = sorted({phrase for own in mentions.values() for phrase in own if " " not in phrase})

    def __call__(self, photo: Path, size: tuple[int, int], generator: random.Random) -> list[Example]:
        natural = self.natural[photo]
        if photo in self.coco:
            claims = self.false_claims[photo]
            examples = generator.sample(natural, min(len(natural), 2)) + generator.sample(claims, min(len(claims), 2))
            examples += self._coco_examples(photo, size, generator)
        elif photo in self.genome:
            examples = list(self._genome_examples(photo, size, generator))
        elif natural:
            examples = [_with_pronoun(example) if generator.random() < 0.12 else example for example in natural]
        else:  # a blank picture
            things = generator.sample(self.everything, 6) + generator.sample([*self.together, *WITH_PEOPLE], 6)
            return [_about(thing, [], "blank", generator) for thing in things]
        for index, example in enumerate(examples):
            if example.kind in SWAPPED_SHARES and generator.random() < SWAPPED_SHARES[example.kind]:
                examples[index] = self._swapped(photo, example, generator) or example
        for _ in range(6 if photo in self.genome else 1):
            if thing := self.absent.draw(photo, generator):
                examples.append(_about(thing, [], "absent-open", generator))
        return examples

    def _coco_examples(self, photo: Path, size: tuple[int, int], generator: random.Random) -> Iterator[Example]:
        boxes = self.coco[photo]
        seen = [category for category in boxes if _is_visible(boxes[category], size)]
        for category in generator.sample(seen, min(len(seen), 4)):
            name = generator.choice([category, category, *OTHER_NAMES.get(category, ())])
            yield _about(name, boxes[category], "present", generator)
            if is_countable(boxes[category], size) and (len(boxes[category]) > 1 or generator.random() < 0.3):
                yield _about(name, boxes[category], "count", generator, is_plural=True)
            yield from side_examples(name, boxes[category], size, generator)
        usual = sum((self.together[category] for category in boxes), Counter(dict.fromkeys(self.together, 2)))
        missing = [category for category in usual if category not in boxes]
        for category in generator.choices(missing, [usual[category] for category in missing], k=3):
            yield _about(category, [], "absent", generator)
        unlikely = WITH_PEOPLE if "person" not in boxes else []
        unlikely = unlikely + (ONLY_OUTDOORS if INDOORS & boxes.keys() else [])
        unlikely = unlikely + (ONLY_INDOORS if OUTDOORS & boxes.keys() else [])
        for thing in generator.sample(unlikely, min(len(unlikely), 2)):
            if thing not in self.absent.words[photo]:
                yield _about(thing, [], "absent-scene", generator)

    def _genome_examples(self, photo: Path, size: tuple[int, int], generator: random.Random) -> Iterator[Example]:
        objects = self.genome[photo]
        seen = [name for name in objects if _is_visible([item["box"] for item in objects[name]], size)]
        for name in generator.sample(seen, min(len(seen), 12)):
            own = objects[name]
            colours = sorted({word for item in own for word in item["attributes"]} & COLOURS)
            if colours and generator.random() < 0.4:
                colour = generator.choice(colours)
                own, name = [item for item in own if colour in item["attributes"]], f"{colour} {name}"
            yield _about(name, [item["box"] for item in own], "present-open", generator)
            yield from side_examples(name, [item["box"] for item in own], size, generator)

    def _swapped(self, photo: Path, example: Example, generator: random.Random) -> Example | None:
        """A true sentence with one thing changed, so that a natural sentence is no sign that its things are there."""
        if not example.labels:
            return None
        old, said = generator.choice(list(example.labels)), self.absent.words[photo]
        first, last = old.text.lower().split()[0], old.text.lower().split()[-1]
        if last in OPPOSITES and not said & (NEUTRAL_PEOPLE | (FEMALE if last in MALE else MALE)):
            new: str | None = OPPOSITES[last]
        elif first in COLOURS and old.text.count(" ") == 1 and (others := sorted(COLOURS - said - {"black", "white"})):
            new = f"{generator.choice(others)} {last}"
        else:
            new = self.absent.draw(photo, generator)
        return _replaced(example, old, new, Label(ABSENT))._replace(kind="swapped") if new else None


def _about(thing: str, boxes: Sequence[Box], kind: str, generator: random.Random, is_plural: bool = False) -> Example:
    is_plural = thing not in ("he", "she") and (is_plural or generator.random() < 0.25)
    template = generator.choice(templates.MANY if is_plural else templates.ONE)
    sentence, [phrase] = templates.fill("{one} is here" if thing in ("he", "she") else template, [thing])
    return Example(kind, sentence, {phrase: Label(PRESENT if boxes else ABSENT, list(boxes))})


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _is_visible(boxes: Sequence[Box], size: tuple[int, int]) -> bool:
    return max(map(_area, boxes)) >= SMALLEST_SHARE * size[0] * size[1]


def is_countable(boxes: Sequence[Box], size: tuple[int, int]) -> bool:
    return len(boxes) <= 8 and min(map(_area, boxes)) >= 2 * SMALLEST_SHARE * size[0] * size[1]


def side_examples(name: str, boxes: Sequence[Box], size: tuple[int, int], generator: random.Random) -> list[Example]:
    """Where two or three like things stand clearly apart."""
    large = [box for box in boxes if _area(box) >= max(map(_area, boxes)) / 6]
    large.sort(key=lambda box: box[0] + box[2])
    centres = [(box[0] + box[2]) / 2 / size[0] for box in large]
    if not 2 <= len(large) <= 3 or min(centres[1] - centres[0], centres[-1] - centres[-2]) < 0.08:
        return []
    ends = {"left": large[0], "right": large[-1]}
    sides = generator.sample(list(ends), 2)
    built = [(templates.sided(name, side, generator), [side]) for side in sides]
    built.append((templates.both_sided(name, *sides, generator), sides))
    return [
        Example("side", text, {phrase: Label(PRESENT, [ends[side]]) for phrase, side in zip(found, own, strict=True)})
        for (text, found), own in built
    ]


def genome_objects(row: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    objects = defaultdict(list)
    for item in row["objects"]:
        name = " ".join(item["name"].lower().split())
        if re.fullmatch(r"[a-z]+( [a-z]+)?", name) and not is_in(head(name), ABSTRACT | COLOURS) and _area(item["box"]):
            objects[name].append(item)
    return objects


def _flickr_examples(rows: Sequence[dict[str, Any]], tagger: PhraseTagger) -> list[Example]:
    examples = []
    for row, proposed in zip(rows, tagger.propose([row["rationale"] for row in rows]), strict=True):
        evidence = [item for item in row["evidence"] if _area(item["box"]) > 0]
        sentence, labels = label_phrases(row["rationale"], proposed, evidence or None)
        labels = {phrase: Label(PRESENT, labels[phrase].boxes) for phrase in proposed}  # the sentence is true
        examples.append(Example("flickr", sentence, labels))
    return examples


def _caption_examples(captions: Sequence[str], boxes: dict[str, list[Any]], tagger: PhraseTagger) -> list[Example]:
    examples = []
    for caption, proposed in zip(captions, tagger.propose(captions), strict=True):
        labels = {phrase: Label(PRESENT) for phrase in proposed}
        for phrase, label in labels.items():
            own = boxes.get(head(phrase.text), [])
            if len(own) == 1 and not phrase.is_plural:
                label.boxes = own
        examples.append(Example("caption", caption, labels))
    return examples


def _false_claims(rows: Sequence[dict[str, Any]], tagger: PhraseTagger) -> list[Example]:
    """In a SugarCrepe caption whose one new phrase makes it false, that phrase is absent."""
    examples = []
    for row in rows:
        true, false = tagger.propose([row["true"], row["false"]])
        known = {phrase.text.lower() for phrase in true}
        new = [phrase for phrase in false if phrase.text.lower() not in known]
        if len(new) == 1 and row["kind"] != "add_att":
            labels = {phrase: Label(ABSENT if phrase in new else PRESENT) for phrase in false}
            examples.append(Example("claim", row["false"], labels))
    return examples


def _replaced(example: Example, old: Phrase, text: str, label: Label, start: int | None = None) -> Example:
    start = old.start if start is None else start
    shift = start + len(text) - old.end
    labels = {phrase: own for phrase, own in example.labels.items() if phrase.end <= start}
    labels[Phrase(text, start, start + len(text), text.endswith("s") and not text.endswith(("ss", "us")))] = label
    for phrase, own in example.labels.items():
        if phrase.start >= old.end:
            labels[phrase._replace(start=phrase.start + shift, end=phrase.end + shift)] = own
    return Example(example.kind, example.sentence[:start] + text + example.sentence[old.end :], labels)


def _with_pronoun(example: Example) -> Example:
    """Rationales often open with "he" or "she", and captions never do."""
    subject = next(iter(example.labels), None)
    if subject is None or subject.start > 4 or subject.is_plural or head(subject.text) not in MALE | FEMALE:
        return example
    pronoun = "he" if head(subject.text) in MALE else "she"
    return _replaced(example, subject, pronoun, example.labels[subject], start=0)._replace(kind="pronoun")


def mirrored(example: Example, width: int) -> Example:
    def swap(text: str) -> str:
        return re.sub(r"\b(left|right)(?=most|\b)", lambda side: "right" if side[0] == "left" else "left", text)

    labels = {}
    for phrase, label in example.labels.items():
        start, text = len(swap(example.sentence[: phrase.start])), swap(phrase.text)
        boxes: list[Box] = [[width - x1, y0, width - x0, y1] for x0, y0, x1, y1 in label.boxes]
        labels[Phrase(text, start, start + len(text), phrase.is_plural)] = Label(label.presence, boxes)
    return Example(example.kind, swap(example.sentence), labels)
