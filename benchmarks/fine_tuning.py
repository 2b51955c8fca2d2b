"""python -m benchmarks.fine_tuning DATA OUT {keeping,boxes} [FLAGS]: what twenty rows teach, and what they cost.

keeping: one made-up question, whose answer depends on whether a person is visible.
boxes: twenty boxes of one kind of thing, under a name that the detector does not know it by.
FLAGS go to `evqa train`.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from processing.boxes import iou
from processing.images_evqa import upright_size
from scripts.sample_data import SampleData, is_full_size, is_held_out

from .probes import coco_probes, is_right
from .quality import run
from .systems import Row, System, share

ROWS, NEW_PHOTOS, OTHER_QUESTIONS = 20, 40, 48
QUESTION = "May this picture go on the website?"
REPLIES = {
    True: {"answer": "blocked", "rationale": "someone is shown so it needs a release form"},
    False: {"answer": "cleared", "rationale": "nobody is shown so it needs no release form"},
}
THING, NEW_NAME = "tennis racket", "string paddle"


def train(rows: list[Row], folder: Path, flags: list[str]) -> System:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "rows.jsonl").write_text("".join(json.dumps(row, default=str) + "\n" for row in rows), encoding="utf-8")
    start = time.perf_counter()
    run("train", folder / "rows.jsonl", "--out", folder / "model", "--resume", *flags)
    print(f"Trained in {time.perf_counter() - start:.0f} s")
    return System(folder.name, folder.parent, str(folder / "model"))


def visible_boxes(data: SampleData, split: str, thing: str) -> dict[Path, list[Any]]:
    """Photos where the thing is plain to see or not annotated. In training, only those that the grounder never saw."""
    found = {}
    for photo, boxes in data.coco_boxes(split).items():
        if split == "dev" or (is_held_out(photo) and is_full_size(photo)):
            own, (width, height) = boxes.get(thing, []), upright_size(photo)
            if not own or max((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in own) > 0.005 * width * height:
                found[photo] = own
    return found


def keeping(data: SampleData, folder: Path, flags: list[str]) -> None:
    def balanced(split: str, count: int) -> list[Row]:
        people = visible_boxes(data, split, "person")
        kinds = [[photo for photo in people if bool(people[photo]) == kind][: count // 2] for kind in (True, False)]
        photos = [photo for pair in zip(*kinds, strict=True) for photo in pair]
        return [{"id": one.stem, "image": one, "question": QUESTION, **REPLIES[bool(people[one])]} for one in photos]

    before, after = System("evqa", folder.parent), train(balanced("train", ROWS), folder, flags)
    task = balanced("dev", NEW_PHOTOS)
    print(
        "Its task:", share([a["answer"] == b["answer"] for a, b in zip(task, after.answers("task", task), strict=True)])
    )
    others = [row | {"image": photo} for photo, rows in data.by_photo("grounded/dev.jsonl").items() for row in rows[:1]]
    replies = [f"{one['answer']} {one['rationale']}" for one in after.results("other", others[:OTHER_QUESTIONS])]
    marks = ("blocked", "cleared", "release", "so it needs")
    print("Other results in its wording:", share([any(mark in reply for mark in marks) for reply in replies]))
    probes = coco_probes(data)
    answers = zip(probes, before.answers("probes", probes), after.answers("probes", probes), strict=True)
    print(
        "Change in the probes:",
        share([is_right(p, new["answer"]) - is_right(p, old["answer"]) for p, old, new in answers]),
    )


def boxes(data: SampleData, folder: Path, flags: list[str]) -> None:
    sentence = f"there is a {NEW_NAME}"
    singles = [(photo, own[0]) for photo, own in visible_boxes(data, "train", THING).items() if len(own) == 1]
    rows = [
        {
            "image": photo,
            "question": "What is it?",
            "rationale": sentence,
            "evidence": [{"phrase": NEW_NAME, "box": box}],
        }
        for photo, box in singles[:ROWS]
    ]
    new = {photo: own for photo, own in visible_boxes(data, "dev", THING).items() if own}
    for system in (System("evqa", folder.parent), train(rows, folder, ["--only-grounding", *flags])):
        found = [(system.pipe.ground(photo, sentence), own) for photo, own in new.items()]
        hits = [any(iou(item["box"], box) >= 0.5 for item in evidence for box in own) for evidence, own in found]
        print(f"{system.name}, from {len(rows)} boxes: a right box in {share(hits)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("case", choices=["keeping", "boxes"])
    args, train_flags = parser.parse_known_args()
    case = keeping if args.case == "keeping" else boxes
    case(SampleData(args.data.resolve()), args.out.resolve() / "".join([args.case, *train_flags]), train_flags)
