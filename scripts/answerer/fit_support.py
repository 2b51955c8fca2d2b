"""python -m scripts.answerer.fit_support DATA: fit the shipped model's `support`, and store it in its manifest.

It uses claims and rationales from the training files that neither the grounder nor the LoRA trained on.
"""

import sys
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from modeling_evqa import load_pipeline
from modeling_evqa.check_evqa import Check
from modeling_evqa.loading import DEFAULT_MODEL
from modeling_evqa.manifest import Manifest
from scripts.sample_data import SampleData, is_held_out, shuffle_key
from train.calibration import fit_logistic

from .graded import graded_photos
from .labelled import labelled_photos

MOST_TRUE_FLAGGED = 0.09
RATIONALE_PHOTOS = 90
THRESHOLDS = [step / 100 for step in range(50, 0, -2)]


def main(root: Path) -> None:
    data, explain = SampleData(root), load_pipeline()
    trained_on, config = {*labelled_photos(data), *graded_photos(data)}, explain.model.config

    def check(photo: Path, sentences: list[str]) -> list[Check]:
        return explain.checks([explain.processor.load_photo(photo)] * len(sentences), sentences)

    claims: list[Check] = []
    for photo, rows in tqdm(data.by_photo("claims/train.jsonl").items(), mininterval=20):
        if is_held_out(photo) and photo not in trained_on:
            claims += check(photo, [row[kind] for row in rows[:4] for kind in ("true", "false")])
    features = np.array([[one.agreement, one.weakest] for one in claims])
    config.support_weights = fit_logistic(features, [1, 0] * (len(claims) // 2))

    rows = [row for name in ("train", "train-more") for row in data.json(f"vqa-x/{name}.json").values()]
    rationales = {data.coco_photo(row["image_id"]): row["explanation"] for row in rows}
    unseen = sorted(rationales.keys() - trained_on, key=shuffle_key)[:RATIONALE_PHOTOS]
    true = [one for photo in tqdm(unseen, mininterval=20) for one in check(photo, rationales[photo])]
    for config.support_threshold in THRESHOLDS:
        flagged = [np.mean([bool(one.unsupported) for one in checks]) for checks in (true, claims[::2], claims[1::2])]
        print(
            f"{config.support_threshold}, flagged (true rationales, true claims, false claims): {np.round(flagged, 3)}"
        )
        if flagged[0] <= MOST_TRUE_FLAGGED:
            break
    manifest = Manifest.read(DEFAULT_MODEL)
    manifest.config |= {"support_weights": config.support_weights, "support_threshold": config.support_threshold}
    manifest.write(DEFAULT_MODEL)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
