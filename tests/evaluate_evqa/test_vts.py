import socket

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import evaluate_evqa
from evaluate_evqa import System, TextEncoder, compute_vts, score_systems
from evaluate_evqa.box_precision import BoxMatches
from processing.records import Record

LEFT, RIGHT = {"box": [0, 0, 10, 10]}, {"box": [20, 0, 30, 10]}
RESULTS = [
    {"rationale": "north", "evidence": [{**LEFT, "score": 0.9}]},
    {"rationale": "north", "evidence": [{**LEFT, "score": 0.8}]},
    {"rationale": "east", "evidence": [{**RIGHT, "score": 0.7}]},
    {"rationale": "south", "evidence": [{**LEFT, "score": 1.0}]},
]
REFERENCES = [
    {"rationales": ["north", "east"], "evidence": [LEFT]},
    {"rationale": "south", "evidence": []},
    {"rationale": "east", "evidence": [RIGHT]},
    {"rationale": "east"},
]
# TS is the mean of 3/4, 0, 1 and 1/2. The ranked boxes are right, false, right: precision 1 at 51 recall points,
# and 2/3 at the other 50. The last record has no box annotation.
TS, AP = 56.25, 100 * (51 + 50 * 2 / 3) / 101
EXPECTED = {"ts": TS, "ap": AP, "ap_50_95": AP, "vts": 2 * TS * AP / (TS + AP)}


@pytest.fixture(scope="module")
def compass(tmp_path_factory):
    """A saved sentence-transformers model in which north is opposite to south, and at right angles to east."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models

    tokenizer = Tokenizer(models.WordLevel({"north": 0, "east": 1, "south": 2}, "north"))
    vectors = np.array([[0, 2], [3, 0], [0, -1]], dtype=np.float32)
    folder = str(tmp_path_factory.mktemp("compass"))
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, vectors)], device="cpu").save(
        folder, create_model_card=False
    )
    return folder


def test_worked_case(compass):
    scores = compute_vts(RESULTS, REFERENCES, compass)
    assert scores == pytest.approx({**EXPECTED, "encoder": compass, "ts_count": 4, "ap_count": 3})


def test_the_table_gives_the_same_vts_with_an_interval(compass):
    records = [
        Record(str(i), "?", rationales=row.get("rationales") or [row["rationale"]], evidence=row.get("evidence"))
        for i, row in enumerate(REFERENCES)
    ]
    system = System("system", {str(i): row for i, row in enumerate(RESULTS)})
    [summary] = score_systems(records, [system], TextEncoder(compass), java=False)
    assert {key: summary[key] for key in EXPECTED} == pytest.approx(EXPECTED)
    assert summary["intervals"]["vts"][0] < summary["vts"] < summary["intervals"]["vts"][1]
    assert compute_vts(RESULTS, records, compass)["vts"] == pytest.approx(summary["vts"])


def test_no_predicted_boxes_is_zero_and_no_reference_boxes_is_undefined(compass):
    assert compute_vts([{"rationale": "east", "evidence": []}], REFERENCES[2:3], compass)["vts"] == 0
    scores = compute_vts(RESULTS[3:], REFERENCES[3:], compass)
    assert (scores["vts"], scores["ap"], scores["ts"]) == (None, None, 50)


def test_evaluate_module_works_offline_singly_or_in_one_batch(compass, tmp_path, monkeypatch):
    import evaluate

    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise OSError("no network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(evaluate.config, "HF_MODULES_CACHE", tmp_path / "modules")
    vts = evaluate.load(evaluate_evqa.VTS, cache_dir=str(tmp_path))
    together = vts.compute(predictions=RESULTS, references=REFERENCES, encoder=compass)
    for result, reference in zip(RESULTS, REFERENCES, strict=True):
        vts.add(prediction=result, reference=reference)
    assert vts.compute(encoder=compass) == together
    assert together["vts"] == pytest.approx(EXPECTED["vts"])
    assert not attempts


def test_an_encoder_that_cannot_load_is_an_error(tmp_path):
    with pytest.raises(OSError, match="--encoder"):
        compute_vts(RESULTS, REFERENCES, str(tmp_path / "absent"))


def test_misaligned_inputs_are_refused():
    with pytest.raises(ValueError, match="4 predictions for 3 references"):
        compute_vts(RESULTS, REFERENCES[:3])
    with pytest.raises(ValueError, match="id 'a' but its reference has 'b'"):
        compute_vts([{**RESULTS[0], "id": "a"}], [{**REFERENCES[0], "id": "b"}])


def coco_ap(predicted, references):
    def rows(groups):
        return [
            {"image_id": i, "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0], "score": item.get("score")}
            for i, group in enumerate(groups)
            for item in group
            for x0, y0, x1, y1 in [item["box"]]
        ]

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(len(references))],
        "categories": [{"id": 1}],
        "annotations": [{**row, "id": i, "iscrowd": 0, "area": 1} for i, row in enumerate(rows(references), 1)],
    }
    truth.createIndex()
    evaluator = COCOeval(truth, truth.loadRes(rows(predicted)), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return [100 * evaluator.stats[1], 100 * evaluator.stats[0]]


@pytest.mark.parametrize("tied_scores", [False, True])
def test_ap_equals_pycocotools_on_the_set_and_on_a_resample(tied_scores):
    rng = np.random.default_rng(0)
    references = [
        [{"box": [x, y, x + 40, y + 40]} for x, y in rng.uniform(0, 100, (rng.integers(4), 2))] for _ in range(50)
    ]
    predicted = [
        [
            {"box": list(item["box"] + rng.normal(0, 5, 4)), "score": round(rng.random(), 1 if tied_scores else 9)}
            for item in [*group, *group[:1], {"box": [0, 0, 50, 50]}]
            if rng.random() < 0.7
        ]
        for group in references
    ]
    matches = BoxMatches(predicted, references)
    for drawn in [np.arange(50)] if tied_scores else [np.arange(50), rng.integers(50, size=50)]:
        draws = np.bincount(drawn, minlength=50).astype(float)
        expected = coco_ap([predicted[i] for i in drawn], [references[i] for i in drawn])
        assert [matches.ap(draws), matches.ap_50_95(draws)] == pytest.approx(expected, abs=1e-9)
