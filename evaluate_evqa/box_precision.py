"""Class-agnostic COCO average precision. pycocotools matches the boxes once; resamples reweight its matches."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from processing.records import Evidence

RECALL_POINTS = np.linspace(0, 1, 101)


def _as_coco(evidence: dict[int, Sequence[Evidence]]) -> COCO:
    annotations: list[dict] = []
    for index, items in evidence.items():
        for item in items:
            x0, y0, x1, y1 = map(float, item["box"])
            score = item.get("score")
            annotations.append(
                {
                    "id": len(annotations) + 1,  # COCO reads 0 as "unmatched"
                    "image_id": index,
                    "category_id": 1,
                    "iscrowd": 0,
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "area": (x1 - x0) * (y1 - y0),
                    "score": 1.0 if score is None else score,
                }
            )
    coco = COCO()
    dataset: dict = {"images": [{"id": i} for i in evidence], "categories": [{"id": 1}], "annotations": annotations}
    coco.dataset = dataset  # type: ignore[assignment,unused-ignore]
    coco.createIndex()
    return coco


class BoxMatches:
    """Predicted boxes against reference boxes, each record as its own image. A reference of None is left out."""

    def __init__(self, predicted: Sequence[Sequence[Evidence]], references: Sequence[Sequence[Evidence] | None]):
        annotated = {index: items for index, items in enumerate(references) if items is not None}
        with redirect_stdout(io.StringIO()):  # pycocotools prints its progress
            evaluator = COCOeval(_as_coco(annotated), _as_coco({i: predicted[i] for i in annotated}), "bbox")
            evaluator.params.areaRng = [[0, np.inf]]
            evaluator.evaluate()
        images: list = [image for image in evaluator.evalImgs if image]
        order = np.argsort([-score for image in images for score in image["dtScores"]], kind="stable")
        matched = np.hstack([np.empty((len(evaluator.params.iouThrs), 0)), *(image["dtMatches"] for image in images)])
        self.owners = np.array([image["image_id"] for image in images for _ in image["dtScores"]], dtype=int)[order]
        self.hit_ranks = [np.flatnonzero(row[order]) for row in matched]  # for IoU 0.5, 0.55, ... 0.95
        self.reference_counts = np.array([len(items or ()) for items in references], dtype=float)

    def ap(self, draws: np.ndarray, thresholds: int = 1) -> float:
        """AP from 0 to 100, averaged over the first `thresholds` IoU thresholds. NaN without reference boxes."""
        wanted = draws @ self.reference_counts
        if not wanted:
            return np.nan
        weights = draws[self.owners]
        proposed = np.maximum(np.cumsum(weights), 1)
        total = 0.0
        for ranks in self.hit_ranks[:thresholds]:
            found = np.cumsum(weights[ranks])
            envelope = np.maximum.accumulate(np.append(found / proposed[ranks], 0)[::-1])[::-1]
            total += envelope[np.searchsorted(found / wanted, RECALL_POINTS)].mean()
        return 100 * total / thresholds

    def ap_50_95(self, draws: np.ndarray) -> float:
        return self.ap(draws, len(self.hit_ranks))

    def mistakes(self) -> np.ndarray:
        """For each record, its false boxes plus its missed ones at IoU 0.5."""
        size = len(self.reference_counts)
        hits = np.bincount(self.owners[self.hit_ranks[0]], minlength=size)
        return np.bincount(self.owners, minlength=size) + self.reference_counts - 2 * hits
