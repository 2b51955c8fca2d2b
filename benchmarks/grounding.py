"""python -m benchmarks.grounding DATA OUT: the grounder on `dev`, beside its detector with an untrained head."""

import argparse
import random
from pathlib import Path
from typing import Any

from evaluate_evqa import phrase_grounding, reference_sentence
from modeling_evqa.grounder_evqa import Grounder, GrounderConfig
from processing.boxes import iou
from processing.images_evqa import upright_size
from processing.labels_evqa import find_words
from processing.readers import read_records
from processing.sightings_evqa import evidence_of
from scripts.grounder.words import plural
from scripts.sample_data import SampleData

from .probes import coco_probes, genome_probes
from .systems import System, share

UNTRAINED_THRESHOLD = 0.05
SIDE_WORDINGS = {
    "as in training": ["the {thing} on the {side}", "the {side} {thing}", "the {side}most {thing}"],
    "in new wordings": [
        "the {thing} over at the {side} end",
        "whichever {thing} is {side} of the other",
        "on the {side}, a {thing} can be made out",
        "I mean the {thing} positioned {side}",
    ],
}
HEADWEAR = ("hat", "hats", "helmet", "helmets", "cap", "caps", "hardhat", "hardhats")


def flickr(explain: Any, data: SampleData) -> None:
    records = read_records(data.root / "flickr/dev.jsonl").records
    found = [
        explain.look([explain.processor.load_photo(record.image)], [reference_sentence(record)])[0]
        for record in records
    ]
    evidence = [evidence_of(sightings, explain.model.config.box_threshold) for sightings in found]
    print("Flickr30k Entities:", phrase_grounding(records, evidence, [evidence_of(own, 0) for own in found]))


def sides(explain: Any, data: SampleData) -> None:
    """Photos with exactly two of a category, each large enough to see, and clearly apart."""
    pairs = []
    for photo, categories in data.coco_boxes("dev").items():
        width, height = upright_size(photo)
        for thing, boxes in categories.items():
            boxes = sorted(boxes, key=lambda box: box[0] + box[2])
            is_large = all((x1 - x0) * (y1 - y0) > 0.01 * width * height for x0, y0, x1, y1 in boxes)
            if len(boxes) == 2 and is_large and sum(boxes[1][::2]) - sum(boxes[0][::2]) > 0.3 * width:
                pairs.append((photo, thing, boxes))
    generator = random.Random(0)
    for name, wordings in SIDE_WORDINGS.items():
        hits = []
        for photo, thing, boxes in pairs[:75]:
            for side, box in zip(("left", "right"), boxes, strict=True):
                evidence = explain.ground(photo, generator.choice(wordings).format(thing=thing, side=side), threshold=0)
                own = [item for item in evidence if thing.split()[-1] in item["phrase"]]
                hits.append(bool(own) and iou(own[0]["box"], box) >= 0.5)
        print(f"The right one of two, {name}: {share(hits)}")


def counts_and_absence(explain: Any, data: SampleData) -> None:
    def boxes(photo: Path, text: str) -> int:
        return len(explain.ground(photo, text))

    probes = coco_probes(data)
    counted = [row for row in probes if row["kind"] == "count"]
    exact = [boxes(row["image"], f"the {plural(row['thing'])}") == int(row["answer"]) for row in counted]
    print(f"As many boxes as COCO has: {share(exact)}")
    for name, rows in (("COCO", probes), ("outside COCO", genome_probes(data))):
        for label, kinds in (("absent", ("absent", "false-premise")), ("present", ("present", "true-premise"))):
            boxed = [boxes(row["image"], f"the {row['thing']}") > 0 for row in rows if row["kind"] in kinds]
            print(f"A box for a thing that is {label}, {name}: {share(boxed)}")
    bare_headed = [
        photo
        for photo, rows in data.by_photo("flickr/dev.jsonl").items()
        if not any(find_words(word, row["rationale"]) for row in rows for word in HEADWEAR)
    ]
    print(
        f"A box for hard hats where no headwear is named: {share([boxes(one, 'hard hats') > 0 for one in bare_headed])}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model")
    args = parser.parse_args()
    data, explain = SampleData(args.data.resolve()), System("evqa", args.out, args.model).pipe
    for name in ("evqa", "The untrained head"):
        print(f"\n{name}, at a threshold of {explain.model.config.box_threshold}", flush=True)
        for part in (flickr, sides, counts_and_absence):
            part(explain, data)
        detector = explain.model.grounder.detector.model
        explain.model.grounder = Grounder(GrounderConfig(detector_config=detector.config), detector).eval()
        explain.model.config.box_threshold = UNTRAINED_THRESHOLD


if __name__ == "__main__":
    main()
