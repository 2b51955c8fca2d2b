"""Box formats: converting a stated one to pixel corners, and noticing a file that is in another."""

import math
from collections.abc import Sequence

Box = Sequence[float]
Size = tuple[int, int]

PIXEL_CORNERS = "xyxy"
ORDERS = {
    "xyxy": "[x0, y0, x1, y1]",
    "xywh": "[x, y, width, height]",
    "cxcywh": "[centre x, centre y, width, height]",
    "yxyx": "[y0, x0, y1, x1]",
}
# A suffix is the number that stands for the photo's whole width or height. Without one, a box is in pixels.
BOX_FORMATS = tuple(order + scale for order in ORDERS for scale in ("", "-1", "-100", "-1000"))
TELLING_SHARE = 0.05  # of a file's boxes: fewer odd ones than this are slips, not a format
OVERHANG = 1.1  # people and detectors draw a little past the photo's edge
LEAST_CHANCE = 0.01


def check_format(box_format: str) -> None:
    if box_format not in BOX_FORMATS:
        raise ValueError(
            f"no box format is called {box_format!r}; write one of {', '.join(ORDERS)}, "
            "followed by -1, -100 or -1000 unless it is in pixels"
        )


def is_relative(box_format: str) -> bool:
    return "-" in box_format


def to_pixel_corners(box: Box, box_format: str, size: Size | None = None) -> list[float]:
    """`[x0, y0, x1, y1]` in pixels. A relative format needs the upright photo's `size`."""
    order, _, scale = box_format.partition("-")
    x0, y0, x1, y1 = box
    if order == "yxyx":
        y0, x0, y1, x1 = box
    elif order != "xyxy":
        x, y, width, height = box
        x0, y0 = (x, y) if order == "xywh" else (x - width / 2, y - height / 2)
        x1, y1 = x0 + width, y0 + height
    if not scale:
        return [x0, y0, x1, y1]
    if size is None:
        raise ValueError(f"boxes in {box_format} need the photo's size; give its folder with --images")
    if max(box) > int(scale) * OVERHANG:
        raise ValueError(f"the box {list(box)} does not run from 0 to {scale}, as {box_format} says")
    return [round(value * side / int(scale), 2) for value, side in zip((x0, y0, x1, y1), size * 2, strict=True)]


def iou(a: Box, b: Box) -> float:
    """The area that two boxes share, over the area that they cover."""
    shared = max(0.0, min(a[2], b[2]) - max(a[0], b[0])) * max(0.0, min(a[3], b[3]) - max(a[1], b[1]))
    covered = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return shared / covered if covered > 0 else 0.0


def require_pixel_corners(boxes: Sequence[tuple[Box, Size | None]], name: str, option: str) -> None:
    """Refuse a file whose boxes, each with its photo's size where known, are together unlike pixel corners.

    One box in another format often passes for pixel corners, so leaving out the odd ones would keep misread ones.
    """
    if not boxes:
        return
    inverted = [box for box, _ in boxes if is_inverted(box)]
    outside = [(box, size) for box, size in boxes if size and overhangs(box, size)]
    sized = sum(size is not None for _, size in boxes)
    is_xywh = len(inverted) >= TELLING_SHARE * len(boxes)
    is_outside = bool(outside) and len(outside) >= TELLING_SHARE * sized
    largest = max(max(box) for box, _ in boxes)

    scale = None
    if 0 < largest <= OVERHANG:
        scale = 1
    elif 500 < largest <= 1000 and (is_outside or _stop_at_1000(boxes)):
        scale = 1000
    if scale or is_xywh:
        order = "xywh" if is_xywh else "xyxy"
        likely = f"{order}-{scale}" if scale else order
        units = f"from 0 to {scale}" if scale else "in pixels"
        example = list(inverted[0] if is_xywh else boxes[0][0])
        raise ValueError(
            f"{name}: its boxes, such as {example}, look like {ORDERS[order]} {units}, "
            f"not {ORDERS[PIXEL_CORNERS]} in pixels. Say which: {option} {likely}, or {option} {PIXEL_CORNERS}"
        )
    if is_outside:
        box, (width, height) = outside[0]
        raise ValueError(
            f"{name}: many boxes reach far outside their photos, such as {list(box)} on {width} x {height} pixels. "
            f"Were they drawn on larger copies? If they are right, add {option} {PIXEL_CORNERS}"
        )


def is_inverted(box: Box) -> bool:
    return box[2] < box[0] or box[3] < box[1]


def overhangs(box: Box, size: Size) -> bool:
    return any(value > side * OVERHANG for value, side in zip(box, size * 2, strict=True))


def _stop_at_1000(boxes: Sequence[tuple[Box, Size | None]]) -> bool:
    """Whether it is suspicious that no number passes 1000."""
    sized = {(tuple(box), size) for box, size in boxes if size}
    if not sized:  # then only reaching 1000 both ways tells
        return all(max(box[axis] for box, _ in boxes) >= 990 for axis in (2, 3))
    # Of boxes placed anywhere on larger photos, this share would stay within the top left 1000 pixels.
    return math.prod(min(1.0, 1000 / side) for _, size in sized for side in size) < LEAST_CHANCE
