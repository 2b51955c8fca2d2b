"""Draw a result as a picture: the photo with its boxes and, beneath it, the question, answer and rationale."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw, ImageFont

from .images_evqa import Photo
from .marks_evqa import Piece, phrase_colours, split_at_phrases

PAPER, INK, MUTED, DOUBT = "#16181d", "#f4f5f7", "#a9b0bc", "#ff6b6b"
LONGEST_SIDE, NARROWEST, MARGIN = 900, 600, 24
TAG_HEIGHT = 25  # also the band above the photo, which leaves room for the tag of a box that fills it
MOST_PANELS = 20

Box = Sequence[float]
Result = Mapping[str, Any]


class Run(NamedTuple):
    text: str
    colour: str
    is_struck: bool = False


@cache
def _font(size: int, bold: bool = False) -> Any:
    # Matplotlib's DejaVu covers far more letters than Pillow's own font, but a checkpoint's user may not have it.
    matplotlib = find_spec("matplotlib")
    if matplotlib is None:
        return ImageFont.load_default(size)
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(str(matplotlib.origin)).parent / "mpl-data/fonts/ttf" / name, size)


def _shared_area(a: Box, b: Box) -> float:
    return max(0.0, min(a[2], b[2]) - max(a[0], b[0])) * max(0.0, min(a[3], b[3]) - max(a[1], b[1]))


def place_tag(width: float, own: list[Box], others: list[Box], tags: list[Box], size: tuple[int, int]) -> Box | None:
    """A place that touches one of a phrase's boxes and covers none of them, no tag, and the least of the others."""
    places = []
    for x0, y0, x1, y1 in own:
        lefts = [max(0, min(left, size[0] - width)) for left in (x0, x1 - width, (x0 + x1 - width) / 2)]
        corners = [(left, top) for top in (y0 - TAG_HEIGHT, y1) for left in lefts]
        corners += [(x1, y0), (x0 - width, y0)]
        places += [(left, top, left + width, top + TAG_HEIGHT) for left, top in corners]
    free = [
        place
        for place in places
        if min(place) >= 0 and place[2] <= size[0] and place[3] <= size[1]
        if all(_shared_area(place, taken) < 1 for taken in [*own, *tags])
    ]

    def share_of_others_covered(place: Box) -> float:
        return round(sum(_shared_area(place, box) / max(_shared_area(box, box), 1) for box in others), 1)

    return min(free, key=share_of_others_covered, default=None)


def _boxed_photo(photo: Photo, evidence: Sequence[Result], colours: Mapping[str, str]) -> Image.Image:
    scale = LONGEST_SIDE / max(photo.size)
    width, height = (max(1, round(side * scale)) for side in photo.size)
    picture = Image.new("RGB", (max(width, NARROWEST), height + TAG_HEIGHT), PAPER)
    left = (picture.width - width) // 2
    picture.paste(photo.image.resize((width, height), Image.Resampling.LANCZOS), (left, TAG_HEIGHT))

    draw, font = ImageDraw.Draw(picture), _font(17, bold=True)
    boxes: dict[str, list[Box]] = {phrase: [] for phrase in colours}
    for item in evidence:
        sides = (width, height, width, height)
        x0, y0, x1, y1 = (max(0, min(value * scale, side - 1)) for value, side in zip(item["box"], sides, strict=True))
        box = (x0 + left, y0 + TAG_HEIGHT, x1 + left, y1 + TAG_HEIGHT)
        draw.rectangle(box, outline=colours[item["phrase"]], width=3)
        boxes[item["phrase"]].append(box)
    tags: list[Box] = []
    for phrase, own in boxes.items():
        others = [box for other in boxes if other != phrase for box in boxes[other]]
        # Where no place is free there is no tag: the phrase has its box's colour in the sentence below.
        if tag := place_tag(font.getlength(phrase) + 12, own, others, tags, picture.size):
            tags.append(tag)
            draw.rectangle(tag, fill=colours[phrase])
            draw.text((tag[0] + 6, tag[1] + TAG_HEIGHT / 2), phrase, fill="black", font=font, anchor="lm")
    return picture


def _wrap(runs: Sequence[Run], font: Any, width: int) -> list[list[Run]]:
    lines: list[list[Run]] = [[]]
    used = 0.0
    for run in runs:
        for word in re.findall(r"\S{1,24}|\s", run.text):  # longer words break, so that nothing leaves the page
            word = word if word.strip() else " "
            if used + font.getlength(word) > width and (word.isalnum() or len(word) > 1):  # punctuation hangs
                lines.append([])
                used = 0
            lines[-1].append(run._replace(text=word))
            used += font.getlength(word)
    return lines


def _paragraphs(question: str | None, result: Result, colours: Mapping[str, str]) -> list[tuple[list[Run], Any]]:
    """The caption. A result of `check` has no answer or rationale, so each part is there only if it is given."""
    evidence, unsupported = result.get("evidence") or [], result.get("unsupported") or []

    def coloured(pieces: list[Piece]) -> list[Run]:
        return [
            Run(
                piece.text,
                DOUBT if piece.is_unsupported else colours.get(piece.phrase or "", INK),
                piece.is_unsupported,
            )
            for piece in pieces
        ]

    paragraphs = []
    if question:
        unspanned = [item for item in evidence if "span" not in item]
        paragraphs.append((coloured(split_at_phrases(question, unspanned)), _font(22)))
    if result.get("answer"):
        score = "" if result.get("score") is None else f"  {result['score']:.0%}"
        paragraphs.append(([Run(result["answer"], INK), Run(score, MUTED)], _font(30, bold=True)))
    if result.get("rationale"):
        pieces = split_at_phrases(result["rationale"], evidence, unsupported)
        paragraphs.append(([Run("Why: ", MUTED), *coloured(pieces)], _font(22)))
    if unsupported:
        phrases = ", ".join(dict.fromkeys(item["phrase"] for item in unsupported))
        paragraphs.append(([Run("Unsupported by the photo: ", MUTED), Run(phrases, DOUBT)], _font(22)))
    return paragraphs


def draw_result(photo: Photo, question: str | None, result: Result) -> Image.Image:
    evidence = result.get("evidence") or []
    colours = phrase_colours(evidence)
    picture = _boxed_photo(photo, evidence, colours)
    lines = [
        (line, font)
        for runs, font in _paragraphs(question, result, colours)
        for line in _wrap(runs, font, picture.width - 2 * MARGIN)
    ]
    heights = [round(font.size * 1.5) for _, font in lines]
    canvas = Image.new("RGB", (picture.width, picture.height + sum(heights) + 3 * MARGIN // 2), PAPER)
    canvas.paste(picture)
    draw, top = ImageDraw.Draw(canvas), picture.height + MARGIN * 3 // 4
    for (line, font), height in zip(lines, heights, strict=True):
        left, middle = float(MARGIN), top + height / 2
        for run in line:
            right = left + font.getlength(run.text)
            draw.text((left, middle), run.text, fill=run.colour, font=font, anchor="lm")
            if run.is_struck:
                draw.line((left, middle + 1, right, middle + 1), fill=run.colour)
            left = right
        top += height
    return canvas


def draw_results(photo: Photo, questions: Sequence[str], results: Sequence[Result]) -> Image.Image:
    """One panel a question, two abreast."""
    panels = [draw_result(photo, question, result) for question, result in zip(questions, results, strict=True)]
    width, height = panels[0].width + MARGIN, max(panel.height for panel in panels)
    sheet = Image.new("RGB", (width * min(len(panels), 2) - MARGIN, height * math.ceil(len(panels) / 2)), PAPER)
    for index, panel in enumerate(panels):
        sheet.paste(panel, (index % 2 * width, index // 2 * height))
    return sheet
