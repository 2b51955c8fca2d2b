"""Rule-built questions with known answers. The wordings here are in none of the training templates."""

import random
import re
from typing import Any

from evaluate_evqa import normalize_answer
from processing.images_evqa import upright_size
from processing.tagger_evqa import shipped_tagger
from scripts.answerer.built import Builder
from scripts.grounder.absence import AbsentThings, head
from scripts.grounder.examples import OTHER_NAMES, genome_objects
from scripts.grounder.words import FEMALE, MALE, NEUTRAL_PEOPLE, plural, with_article
from scripts.sample_data import SampleData

Row = dict[str, Any]

KINDS = ("present", "absent", "false-premise", "true-premise", "count", "side")
PRESENCE = ["Does {a} appear in this shot?", "Could you find {a} in there?", "I need to know if we have {a} here."]
PREMISE = ["Which hue does {the} have?", "Whereabouts is {the} sitting?", "Name something close to {the}."]
NEW_WORDINGS = {
    "present": PRESENCE,
    "absent": PRESENCE,
    "false-premise": PREMISE,
    "true-premise": PREMISE,
    "count": ["Give me the total of {many}.", "{many}: how many in all?", "What quantity of {many} appears here?"],
    "side": ["Would I look left or right to find {the}?", "Does {the} sit right or left of centre?"],
}


def worded(kind: str, thing: str, generator: random.Random) -> str:
    return generator.choice(NEW_WORDINGS[kind]).format(a=with_article(thing), the=f"the {thing}", many=plural(thing))


def coco_probes(data: SampleData) -> list[Row]:
    """`probes/dev.jsonl`, each row with the `thing` that it asks about."""
    names = sorted({name for boxes in data.coco_boxes("dev").values() for name in boxes}, key=len, reverse=True)
    rows = []
    for photo, own in data.by_photo("probes/dev.jsonl").items():
        for row in own:
            named = (name for name in names if re.search(rf"\b({name}|{plural(name)}|{name}s)\b", row["question"]))
            rows.append(row | {"image": photo, "thing": row.get("missing") or next(named)})
    return rows


def reworded(probes: list[Row]) -> list[Row]:
    generator = random.Random(0)
    return [row | {"question": worded(row["kind"], row["thing"], generator)} for row in probes]


def genome_probes(data: SampleData) -> list[Row]:
    """About things outside COCO, in photos that nothing trained on. Absent means only that nobody mentioned it."""
    coco = {name for boxes in data.coco_boxes("dev").values() for name in boxes}
    coco = {head(name) for name in [*coco, *(name for names in OTHER_NAMES.values() for name in names)]}
    coco |= set(map(head, MALE | FEMALE | NEUTRAL_PEOPLE))
    objects = {photo: genome_objects(row) for photo, row in data.genome_probes.items()}
    said = {photo: re.sub(r"\W+", " ", str(row).lower()) for photo, row in data.genome_probes.items()}
    absent, generator, rows = AbsentThings(objects, said, shipped_tagger()), random.Random(0), []
    for photo, own in objects.items():
        boxes = {name: [item["box"] for item in items] for name, items in own.items() if head(name) not in coco}
        builder = Builder(boxes, upright_size(photo), [], generator)
        drawn = [absent.draw(photo, generator) for _ in range(6)]
        missing = [thing for thing in drawn if thing and head(thing) not in coco]
        sided = [thing for thing in builder.seen if builder.side_of(thing)]
        for kind, things, answer in (
            ("present", builder.seen, "yes"),
            ("absent", missing, "no"),
            ("false-premise", missing, "none"),
            ("true-premise", builder.seen, None),
            ("side", sided, None),
        ):
            if things:
                thing = generator.choice(things)
                answer = builder.side_of(thing) if kind == "side" else answer
                row = {"id": f"{kind}-{photo.stem}", "image": photo, "kind": kind, "thing": thing, "answer": answer}
                rows.append(row | {"question": worded(kind, thing, generator)})
    return rows


def is_right(probe: Row, answer: str) -> bool:
    """A true premise has no reference answer: it must only not be refused."""
    if probe["kind"] == "true-premise":
        return answer != "none"
    if probe["kind"] == "false-premise":
        return answer == "none"
    return normalize_answer(answer) == normalize_answer(probe["answer"])
