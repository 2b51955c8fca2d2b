"""Records that teach the grounding head which boxes a phrase means, and that an absent thing gets none."""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from processing.records import Record
from processing.synthesis import CocoFile, caption_records, evidence_for, synthesize

CAPTIONS_PER_PHOTO = 2
THINGS_PER_LIST = 3
PERSON_WORDS = ("person", "man", "woman", "boy", "girl", "child", "player")


def box_records(data: Path) -> list[Record]:
    instances = CocoFile(data / "coco/instances_train.json")
    captioned = synthesize(caption_records(CocoFile(data / "coco/captions_train.json"), data / "images"), instances)
    by_photo = defaultdict(list)
    for record in captioned.records:
        if record.evidence:  # an empty list here means only that no COCO category is named
            by_photo[record.image or ""].append(record)
    frequency = Counter(
        label for photo in instances.photos.values() for label in {item.label for item in photo.objects}
    )
    generator, records = random.Random(0), []
    for image, captions in by_photo.items():
        chosen = sorted(captions, key=lambda record: -len({item["phrase"] for item in record.evidence or ()}))
        records += [
            replace(record, rationales=[record.rationales[0].lower()]) for record in chosen[:CAPTIONS_PER_PHOTO]
        ]
        objects = instances.photos[str(int(Path(image).stem))].objects
        present = sorted({item.label for item in objects})
        absent = sorted(frequency.keys() - set(present))
        wrong = generator.choices(absent, [frequency[label] ** 0.5 for label in absent], k=THINGS_PER_LIST)
        wrong = [generator.choice(PERSON_WORDS) if label == "person" else label for label in wrong]
        # Present and absent things are listed in the same words, so that only the photo tells them apart.
        for kind, labels in (
            ("present", generator.sample(present, min(len(present), THINGS_PER_LIST))),
            ("absent", wrong),
        ):
            sentence = "there is a " + " and a ".join(dict.fromkeys(labels))
            evidence = evidence_for(sentence, objects) if kind == "present" else []
            if evidence or kind == "absent":
                records.append(
                    replace(captions[0], id=f"{kind}-{Path(image).stem}", rationales=[sentence], evidence=evidence)
                )
    return records
