"""Records that teach the decoder to explain."""

import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

from processing.readers import read_records
from processing.records import Record
from processing.synthesis import CocoFile

from ..data import main_answer
from .clauses import reason_from_captions
from .consensus import Consensus, content_words, name_subject, tidy

HELD_OUT_PHOTOS = 60
A_OKVQA_PHOTOS = 220
A_OKVQA_TEXTS = 300
PAIRS_PER_PHOTO = 3
USES_PER_RECORD = 3
MAX_WORDS = 16


def _with(record: Record, rationale: str, suffix: str = "") -> Record:
    text = name_subject(rationale, record.question)
    answer = main_answer(record) or ""
    plain = Record(f"{record.layout}-{record.id}{suffix}", record.question, record.image, record.image_name)
    return replace(plain, answers=[answer], rationales=[text])


def rationale_records(data: Path) -> dict[str, list[Record]]:
    """Two passes of training records, and VQA-X records of other photos, for choosing settings.

    The first pass, "rationales", has whole captions, which teach the decoder to name what it sees. The second,
    "reasons", has them as clauses that state the answer, and more of A-OKVQA.
    """

    def read(name: str, photos: str = "required") -> list[Record]:
        images = None if name.startswith("grounded") else data / "images"
        return read_records(data / name, images=images, photos=photos).records  # type: ignore[arg-type]

    seen, unseen = read("vqa-x/train.json"), read("vqa-x/train-without-photos.json", "ignored")
    grounded = read("grounded/train.jsonl")
    spare = sorted({r.image or "" for r in seen if len(r.rationales) == 3} - {r.image for r in grounded})
    held_out = set(random.Random(0).sample(spare, min(HELD_OUT_PHOTOS, len(spare))))
    validation = [record for record in seen if record.image in held_out]
    seen = [record for record in seen if record.image not in held_out]
    bare = json.loads((data / "vqa-x/train-rationales.json").read_text(encoding="utf-8"))
    known = {record.id for record in (*seen, *unseen, *validation)}
    consensus = Consensus([*seen, *unseen], [text for key in bare if key not in known for text in bare[key]])

    records = [
        _with(record, text, f"-{rank}")
        for index, record in enumerate(seen)
        for rank, text in enumerate(consensus.ranked(index, own_only=True)[:2])
    ]
    options = [(replace(record, image=None), consensus.ranked(len(seen) + i)[:3]) for i, record in enumerate(unseen)]
    records += [_with(record, texts[0]) for record, texts in options if texts]
    captions = CocoFile(data / "coco/captions_train.json")
    records += _paired(options, grounded, captions)
    okvqa_photos = _a_okvqa([r for r in read("a-okvqa/train.json") if r.image not in held_out], A_OKVQA_PHOTOS)
    okvqa_texts = _a_okvqa(read("a-okvqa/train-without-photos.json", "ignored"), A_OKVQA_TEXTS)
    more_texts = _a_okvqa(read("a-okvqa/train-without-photos.json", "ignored")[-3 * A_OKVQA_TEXTS :], A_OKVQA_TEXTS)
    # Yes/no questions seldom recur, so a second pass over all of them would only memorise.
    repeated = [r for place, r in enumerate(records) if r.image or r.answers[0] not in ("yes", "no") or place % 3 == 0]
    passes = {
        "rationales": [*records, *(_with(r, tidy(r.rationales[0])) for r in grounded), *okvqa_photos, *okvqa_texts],
        "reasons": [*repeated, *_from_captions(grounded, captions), *okvqa_photos, *more_texts],
    }
    short = {name: [r for r in found if len(r.rationales[0].split()) <= MAX_WORDS] for name, found in passes.items()}
    return short | {"validation": validation}


def _captions_of(image: str, captions: CocoFile) -> list[str]:
    return list(captions.photos[str(int(Path(image).stem))].captions.values())


def _from_captions(records: list[Record], captions: CocoFile) -> list[Record]:
    found = [reason_from_captions(r.question, r.answers[0], _captions_of(r.image or "", captions)) for r in records]
    return [_with(record, reason) for record, reason in zip(records, found, strict=True) if reason]


def _paired(options: list[tuple[Record, list[str]]], grounded: list[Record], captions: CocoFile) -> list[Record]:
    """Questions that came without a photo, moved to photos whose captions bear out every word."""
    claims = []
    for record, texts in options:
        answer = main_answer(record) or ""
        for text in texts:
            words = content_words(f"{name_subject(text, record.question)} {'' if answer in ('yes', 'no') else answer}")
            if answer in ("yes", "no"):  # all that is asked must be there for a yes, and its subject for a no
                asked = content_words(record.question)
                words |= asked if answer == "yes" else set()
                if answer == "no" and not (asked & words and asked - words):
                    continue
            if len(words) >= 2 and not {"no", "not"} & set(text.split()):
                claims.append((record, text, words))
    paired, uses = [], Counter[str]()
    for image, name in sorted({(record.image or "", record.image_name) for record in grounded}):
        shown = content_words(" ".join(_captions_of(image, captions)))
        fitting = [(r, text, words) for r, text, words in claims if words <= shown and _fits(r, words, shown)]
        asked_here: set[str] = set()
        for record, text, _ in sorted(fitting, key=lambda claim: (uses[claim[0].id], -len(claim[2]))):
            if (
                uses[record.id] < USES_PER_RECORD
                and record.question not in asked_here
                and len(asked_here) < PAIRS_PER_PHOTO
            ):
                uses[record.id] += 1
                asked_here.add(record.question)
                paired.append(_with(replace(record, image=image, image_name=name), text, f"-{Path(image).stem}"))
    return paired


def _fits(record: Record, words: set[str], shown: set[str]) -> bool:
    unstated = content_words(record.question) - words
    if main_answer(record) == "no":  # what is denied must be missing from the captions
        return not unstated & shown
    return unstated - content_words("room animal play person food activity shown kind") <= shown


def _a_okvqa(records: list[Record], most: int) -> list[Record]:
    """Questions on whose answer most annotators agree, each with the rationale that its others best support."""
    agreed = [r for r in records if not r.difficult and r.answers.count(r.correct_choice or "") >= 5][:most]
    consensus = Consensus(agreed, [])
    ranked = [(record, consensus.ranked(index, own_only=True)) for index, record in enumerate(agreed)]
    return [_with(record, texts[0]) for record, texts in ranked if texts]
