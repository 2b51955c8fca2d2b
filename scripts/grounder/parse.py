"""python -m scripts.grounder.parse DATA OUT.jsonl: spaCy's parse of the training sentences, the tagger's teacher."""

import json
import random
import sys
from pathlib import Path
from typing import Any

import spacy

from scripts.sample_data import SampleData

MOST_OF_A_KIND = 9_000


def sentences(data: SampleData) -> list[tuple[str, Any]]:
    """Each with the spans that people marked in it, or None."""
    vqa_x, a_okvqa = data.json("vqa-x/train-without-photos.json"), data.json("a-okvqa/train-without-photos.json")
    kinds = [
        [row["question"] for row in vqa_x.values()]
        + [row["question"] for row in data.lines("coco/yes-no_train.jsonl")],
        [row["question"] for row in a_okvqa],
        [text for row in a_okvqa for text in row["rationales"]],
        [text for texts in data.json("vqa-x/train-rationales.json").values() for text in texts],
        [text for texts in data.coco_captions.values() for text in texts],
        [item["question"] for row in data.genome.values() for item in row["questions"]],
    ]
    generator, chosen = random.Random(0), []
    for texts in kinds:
        distinct = sorted({" ".join(text.split()) for text in texts})
        chosen += [(text, None) for text in generator.sample(distinct, min(len(distinct), MOST_OF_A_KIND))]
    for row in data.lines("flickr/train.jsonl"):
        marked = row["evidence"] + [item for item in row["unboxed"] if item["kind"] != "notvisual"]
        chosen.append((row["rationale"], sorted({tuple(item["span"]) for item in marked})))
    return chosen


def main(data: Path, out: Path) -> None:
    parser = spacy.load("en_core_web_sm", exclude=["ner", "lemmatizer"])
    with out.open("w", encoding="utf-8") as stream:
        for parsed, spans in parser.pipe(sentences(SampleData(data)), as_tuples=True, batch_size=256):
            words = [(word.text, word.idx, word.tag_, word.dep_, word.head.i) for word in parsed]
            print(json.dumps({"text": parsed.text, "words": words, "spans": spans}), file=stream)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
