"""Hide parts of a photo, to see whether an answer rested on them."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from PIL import ImageDraw, ImageStat

Box = Sequence[float]
CONTROL_TRIES = 50


def phrase_reliance(pipe: Any, photo: Any, question: str, result: Mapping[str, Any]) -> list[dict[str, Any]]:
    boxes: dict[str, list[Box]] = {}
    for item in result["evidence"]:
        boxes.setdefault(item["phrase"], []).append(item["box"])
    regions = [region for own in boxes.values() for region in (own, control_boxes(own, photo.size))]
    drops = probability_drops(pipe, photo, question, result["answer"], regions) if regions else []
    return [
        {"phrase": phrase, "drop": round(drop, 4), "control_drop": round(control, 4)}
        for phrase, drop, control in zip(boxes, drops[::2], drops[1::2], strict=True)
    ]


def probability_drops(
    pipe: Any, photo: Any, question: str, answer: str, regions: Sequence[Sequence[Box]]
) -> list[float]:
    photos = [photo, *(hide(photo, boxes) for boxes in regions)]
    questions = [question] * len(photos)
    findings = pipe.findings(photos, questions)  # what is hidden from the decoder is hidden from the grounder too
    [candidates] = pipe.processor.encode_candidates([[answer]])
    # A result is tidied, but the probability that matters is that of the model's own tokens for it.
    [own] = pipe.generate([photo], [question], findings[:1], explain=False).answer_ids
    if pipe.processor.decode_answer(own).lower() == answer.lower():
        candidates = [own]
    generated = pipe.generate(photos, questions, findings, candidates=[candidates] * len(photos), explain=False)
    whole, *hidden = generated.probabilities
    return [whole - probability for probability in hidden]


def hide(photo: Any, boxes: Sequence[Box]) -> Any:
    """The photo with the boxes, in pixels of its original, filled with its mean colour."""
    image = photo.image.copy()
    colour = tuple(round(channel) for channel in ImageStat.Stat(image).mean)
    scales = (image.width / photo.size[0], image.height / photo.size[1]) * 2
    for box in boxes:
        ImageDraw.Draw(image).rectangle([value * scale for value, scale in zip(box, scales, strict=True)], fill=colour)
    return replace(photo, image=image)


def control_boxes(boxes: Sequence[Box], size: tuple[int, int], tries: int = CONTROL_TRIES) -> list[Box]:
    """Boxes of the same sizes, each at the one of `tries` random places that least overlaps the given ones."""
    generator = random.Random(repr([[round(value) for value in box] for box in boxes]))
    controls: list[Box] = []
    for x0, y0, x1, y1 in boxes:
        width, height = x1 - x0, y1 - y0
        corners = [
            (generator.random() * (size[0] - width), generator.random() * (size[1] - height)) for _ in range(tries)
        ]
        places = [[x, y, x + width, y + height] for x, y in corners]
        controls.append(min(places, key=lambda place: sum(_overlap(place, box) for box in [*boxes, *controls])))
    return controls


def _overlap(a: Box, b: Box) -> float:
    return max(0.0, min(a[2], b[2]) - max(a[0], b[0])) * max(0.0, min(a[3], b[3]) - max(a[1], b[1]))
