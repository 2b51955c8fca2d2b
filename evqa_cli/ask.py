"""`evqa ask`: answer questions about one photo."""

import argparse
import json
from pathlib import Path
from typing import Any

from .model_options import add_model_arguments, pipeline_from
from .reliance import verdict
from .terminal import printable

OVERLAY_TYPES = (".png", ".jpg", ".jpeg", ".webp")
PHOTO_SIDE = 1024  # enough for the default model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE", help="a file or URL")
    parser.add_argument("questions", nargs="+", metavar="QUESTION")
    parser.add_argument("--json", action="store_true", help="print one result a line, as JSON")
    parser.add_argument("--overlay", type=Path, metavar="FILE", help="write a picture of the results")
    parser.add_argument("--verify", action="store_true", help="hide each phrase's boxes and see if the answer holds")
    answers = parser.add_mutually_exclusive_group()
    answers.add_argument("--candidates", nargs="+", metavar="ANSWER", help="choose among these answers")
    answers.add_argument("--given-answer", metavar="ANSWER", help="explain this answer")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from processing.drawing_evqa import draw_results
    from processing.images_evqa import load_photo
    from processing.limits_evqa import check_text

    # Everything that can be refused is, before the model loads.
    for question in args.questions:
        check_text(question)
    if args.overlay:
        _check_overlay(args.overlay, args.image, len(args.questions))
    photo = load_photo(args.image, enough=PHOTO_SIDE)

    explain = pipeline_from(args)
    if explain.processor.photo_side != PHOTO_SIDE:
        photo = explain.processor.load_photo(args.image)
    options = {"candidates": args.candidates, "given_answer": args.given_answer, "verify": args.verify}
    results = explain(photo, args.questions, **options)
    is_calibrated = explain.model.config.calibration is not None and not args.candidates
    for question, result in zip(args.questions, results, strict=True):
        print(json.dumps(result) if args.json else printable(describe(question, result, photo.size, is_calibrated)))
    if args.overlay:
        draw_results(photo, args.questions, results).save(args.overlay, quality=92)
    return 0


def _check_overlay(overlay: Path, image: str, panels: int) -> None:
    from processing.drawing_evqa import MOST_PANELS

    if overlay.suffix.lower() not in OVERLAY_TYPES:
        raise ValueError(f"{overlay}: an overlay's name ends in {', '.join(OVERLAY_TYPES)}")
    if not overlay.parent.is_dir():
        raise FileNotFoundError(f"{overlay}: its folder does not exist")
    if overlay.exists() and Path(image).exists() and overlay.samefile(image):
        raise ValueError(f"{overlay}: the overlay would replace the photo")
    if panels > MOST_PANELS:
        raise ValueError(f"an overlay shows at most {MOST_PANELS} questions, not {panels}")


def describe_grounds(result: dict[str, Any]) -> list[str]:
    lines = []
    for item in result["evidence"]:
        lines.append(f"  Box:    {item['phrase']} {[round(value) for value in item['box']]} ({item['score']:.2f})")
    return lines + [f"  Unsupported: {item['phrase']}" for item in result["unsupported"]]


def describe(question: str, result: dict[str, Any], size: tuple[int, int], is_calibrated: bool) -> str:
    lines = [
        question,
        f"  Answer: {result['answer']} ({result['score']:.0%}{'' if is_calibrated else ', uncalibrated'})",
        f"  Why:    {result['rationale']}",
        *describe_grounds(result),
    ]
    for item in result.get("reliance", ()):
        lines.append(
            f"  Hiding {item['phrase']} changes the answer's probability by {-100 * item['drop']:+z.0f} points;"
            f" hiding as much elsewhere, by {-100 * item['control_drop']:+z.0f}"
        )
        boxes = [found["box"] for found in result["evidence"] if found["phrase"] == item["phrase"]]
        lines.append(f"    {verdict(item, boxes, size)}")
    return "\n".join(lines)
