"""GQA-REX: raw explanations, whose object references the scene graphs turn into words and boxes."""

import re
from typing import Any

from ..records import Evidence, Record
from . import values
from .photos import photo_name

OBJECT = re.compile(r"\(obj:(\w+)\)")
DENIED = re.compile(r"\b(?:no|neither|nor) \(obj\*:([^()]+)\)")
MARKUP = re.compile(
    r"(?P<objects>\(obj:\w+\)(?:,\s*\(obj:\w+\))*)"
    r"|\(obj\*:(?P<absent>[^()]*)\)"
    r"|\((?P<x>-?\d*\.?\d+),\s*(?P<y>-?\d*\.?\d+)\)"
)


def gqa_rex(
    row: dict[str, Any], references: bool, explanations: dict[str, Any], scene_graphs: dict[str, Any]
) -> Record:
    image_id = values.text(row.get("imageId"), "imageId")
    record = Record(
        id=values.text(row.get("question_id"), "question_id"),
        question=values.text(row.get("question"), "question"),
        image_name=photo_name(row.get("image") or f"{image_id}.jpg"),
        layout="gqa-rex",
    )
    if references:
        record.answers = values.texts(row.get("answer"), "answer")
        raw = "".join(values.texts(explanations.get(record.id), "explanation")[:1])
        if raw and "ERROR" not in raw and "(obj*:scene)" not in raw:  # the authors' release drops these too
            if image_id not in scene_graphs:
                raise ValueError(f"photo {image_id} has no scene graph; is the file of the same split?")
            rationale, evidence = render(raw, scene_graphs[image_id])
            record.rationales, record.absent = [rationale], list(dict.fromkeys(DENIED.findall(raw)))
            names_only_absent_things = record.absent and not OBJECT.search(raw)
            record.evidence = evidence if evidence or names_only_absent_things else None
    return record


def render(raw: str, scene_graph: Any) -> tuple[str, list[Evidence]]:
    if re.search(r"(?<!\S)[#@]\d+\b", raw):
        raise ValueError(
            "the explanation is a converted one, whose #n tokens index detector features; "
            "give the raw processed_explanation file"
        )
    raw = re.sub(r"\bnot\(([^()]*)\)", r"not \1", raw)
    text, evidence, done, clause_start = "", [], 0, 0
    for match in MARKUP.finditer(raw):
        text += raw[done : match.start()]
        done = match.end()
        if match["objects"]:
            for number, (name, boxes) in enumerate(_boxes_by_name(match["objects"], scene_graph).items()):
                text += (" and " if number else "") + name
                evidence += [Evidence(phrase=name, span=[len(text) - len(name), len(text)], box=box) for box in boxes]
        elif match["x"] is None:
            text += match["absent"]
        else:
            corner = float(match["x"]), float(match["y"])
            text += _position(*_centre(raw[clause_start : match.start()], corner, scene_graph))
            clause_start = match.end()
    return text + raw[done:], evidence


def _boxes_by_name(references: str, scene_graph: Any) -> dict[str, list[list[float]]]:
    boxes: dict[str, list[list[float]]] = {}
    for object_id in dict.fromkeys(OBJECT.findall(references)):
        name, (x, y, width, height) = _object(object_id, scene_graph)
        same_name = boxes.setdefault(name, [])
        if width > 0 and height > 0:
            same_name.append([x, y, x + width, y + height])
    return boxes


def _object(object_id: str, scene_graph: Any) -> tuple[str, list[float]]:
    """Its name, and its x, y, width and height."""
    try:
        thing = scene_graph["objects"][object_id]
        name, sides = thing["name"], [thing[key] for key in "xywh"]
    except (KeyError, TypeError):
        raise ValueError(f"the photo's scene graph has no object {object_id} with a name and a box") from None
    return values.text(name, "name"), values.numbers(sides, 4, "x, y, w, h")


def _centre(clause: str, corner: tuple[float, float], scene_graph: Any) -> tuple[float, float]:
    """From 0 to 1, of the clause's object whose top left corner the explanation gives, rounded to a tenth."""
    boxes = [_object(object_id, scene_graph)[1] for object_id in OBJECT.findall(clause)]
    if not boxes:
        raise ValueError(f"the explanation gives the position {corner} of no object")
    width, height = values.numbers([scene_graph.get("width"), scene_graph.get("height")], 2, "width and height")
    if not width * height:
        raise ValueError("the photo's scene graph has no size")
    fitting = (box for box in boxes if (round(box[0] / width, 1), round(box[1] / height, 1)) == corner)
    x, y, box_width, box_height = next(fitting, boxes[0])
    return (x + box_width / 2) / width, (y + box_height / 2) / height


def _position(x: float, y: float) -> str:
    row = "top" if y < 1 / 3 else "bottom" if y > 2 / 3 else ""
    column = "left" if x < 1 / 3 else "right" if x > 2 / 3 else ""
    return "the " + (f"{row} {column}".strip() or "middle")
