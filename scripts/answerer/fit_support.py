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
from scripts.sample_data import SampleData
from train.calibration import fit_logistic

from .photos import choose_photos, validation_questions

MOST_TRUE_FLAGGED = 0.09
THRESHOLDS = [step / 100 for step in range(50, 0, -2)]


def main(root: Path) -> None:
    data, explain = SampleData(root), load_pipeline()
    held_out, config = set(choose_photos(data).coco), explain.model.config

    def check(photo: Path, sentences: list[str]) -> list[Check]:
        return explain.checks([explain.processor.load_photo(photo)] * len(sentences), sentences)

    claims: list[Check] = []
    for photo, rows in tqdm(data.by_photo("claims/train.jsonl").items(), mininterval=20):
        if photo in held_out:
            claims += check(photo, [row[kind] for row in rows[:4] for kind in ("true", "false")])
    features = np.array([[one.agreement, one.weakest] for one in claims])
    config.support_weights = fit_logistic(features, [1, 0] * (len(claims) // 2))

    true = []
    for photo, rows in tqdm(validation_questions(data).items(), mininterval=20):
        true += check(photo, rows[0]["explanation"])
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
