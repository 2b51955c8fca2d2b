"""Draw a result as a picture: the photo with its boxes and, beneath it, the question, answer and rationale."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from processing.palette import phrase_colours

PAPER, INK, MUTED = "#16181d", "#f4f5f7", "#a9b0bc"
LONGEST_SIDE, NARROWEST, MARGIN = 900, 600, 24
MOST_PANELS = 20

Run = tuple[str, str]  # text and its colour


@cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    # Matplotlib's DejaVu covers far more letters than Pillow's own font. Finding it needs no import.
    package = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent
    return ImageFont.truetype(package / "mpl-data/fonts/ttf" / f"DejaVuSans{'-Bold' * bold}.ttf", size)


def split_at_phrases(text: str, evidence: Sequence[Mapping[str, Any]]) -> list[tuple[str, str | None]]:
    """`text` in pieces, each with the phrase that it is, if any. Evidence without a span is looked for."""
    spans = set()
    for item in evidence:
        start = item["span"][0] if "span" in item else text.find(item["phrase"])
        if start >= 0:
            spans.add((start, item["phrase"]))
    pieces: list[tuple[str, str | None]] = []
    done = 0
    for start, phrase in sorted(spans):
        if start >= done:
            pieces += [(text[done:start], None), (phrase, phrase)]
            done = start + len(phrase)
    return [piece for piece in [*pieces, (text[done:], None)] if piece[0]]


def draw_boxes(
    image: Image.Image, size: tuple[int, int], evidence: Sequence[Mapping[str, Any]], colours: Mapping[str, str]
) -> Image.Image:
    """The photo at display size with its boxes. `size` is the original's, which the boxes refer to."""
    scale = LONGEST_SIDE / max(size)
    picture = image.resize([max(1, round(side * scale)) for side in size], Image.Resampling.LANCZOS)
    draw, font = ImageDraw.Draw(picture), _font(17, bold=True)
    boxes = [
        [min(value * scale, side - 1) for value, side in zip(item["box"], picture.size * 2, strict=True)]
        for item in evidence
    ]
    for item, box in zip(evidence, boxes, strict=True):
        draw.rectangle(box, outline=colours[item["phrase"]], width=3)
    tags: dict[str, tuple[float, float, float, float]] = {}
    for item, box in zip(evidence, boxes, strict=True):
        name = item.get("tag", item["phrase"])
        if name in tags:  # one tag serves all of a plural's boxes
            continue
        width, height = font.getlength(name) + 12, 25
        left = max(0, min(box[0], picture.width - width))
        is_small = box[3] - box[1] < 3 * height  # a tag inside it would hide the thing
        top = box[1] - height if box[1] >= height else box[3] if is_small else box[1]
        while any(
            left < x1 and x0 < left + width and top < y1 and y0 < top + height for x0, y0, x1, y1 in tags.values()
        ):
            top += height
        tags[name] = (left, top, left + width, top + height)
        draw.rectangle(tags[name], fill=colours[item["phrase"]])
        draw.text((left + 6, top + height / 2), name, fill="black", font=font, anchor="lm")
    return picture


def _wrap(runs: Sequence[Run], font: ImageFont.FreeTypeFont, width: int) -> list[list[Run]]:
    lines: list[list[Run]] = [[]]
    used = 0.0
    for text, colour in runs:
        for word in re.findall(r"\S{1,24}|\s", text):  # longer words break, so that nothing leaves the page
            word = word if word.strip() else " "
            if used + font.getlength(word) > width and (word.isalnum() or len(word) > 1):  # punctuation hangs
                lines.append([])
                used = 0
            lines[-1].append((word, colour))
            used += font.getlength(word)
    return lines


def draw_result(photo: Any, question: str, result: Mapping[str, Any]) -> Image.Image:
    """`photo` is a `Photo`: an image, and the size of its original."""
    evidence = result["evidence"]
    colours = phrase_colours(evidence)
    picture = draw_boxes(photo.image, photo.size, evidence, colours)

    def coloured(text: str, spanned: bool) -> list[Run]:
        pieces = split_at_phrases(text, [item for item in evidence if ("span" in item) == spanned])
        return [(piece, colours.get(phrase or "", INK)) for piece, phrase in pieces]

    width = max(picture.width, NARROWEST)
    paragraphs = [
        (coloured(question, spanned=False), _font(22)),
        ([(result["answer"], INK), (f"  {result['score']:.0%}", MUTED)], _font(30, bold=True)),
        ([("Why: ", MUTED), *coloured(result["rationale"], spanned=True)], _font(22)),
    ]
    lines = [(line, font) for runs, font in paragraphs for line in _wrap(runs, font, width - 2 * MARGIN)]
    heights = [round(font.size * 1.5) for _, font in lines]
    canvas = Image.new("RGB", (width, picture.height + sum(heights) + 3 * MARGIN // 2), PAPER)
    canvas.paste(picture, ((width - picture.width) // 2, 0))
    draw, top = ImageDraw.Draw(canvas), picture.height + MARGIN * 3 // 4
    for (line, font), height in zip(lines, heights, strict=True):
        left = float(MARGIN)
        for word, colour in line:
            draw.text((left, top + height / 2), word, fill=colour, font=font, anchor="lm")
            left += font.getlength(word)
        top += height
    return canvas


def draw_results(photo: Any, questions: Sequence[str], results: Sequence[Mapping[str, Any]]) -> Image.Image:
    """One panel a question, two abreast."""
    panels = [draw_result(photo, question, result) for question, result in zip(questions, results, strict=True)]
    width, height = panels[0].width + MARGIN, max(panel.height for panel in panels)
    sheet = Image.new("RGB", (width * min(len(panels), 2) - MARGIN, height * -(-len(panels) // 2)), PAPER)
    for index, panel in enumerate(panels):
        sheet.paste(panel, (index % 2 * width, index // 2 * height))
    return sheet
