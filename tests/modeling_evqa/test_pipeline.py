import shutil
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pytest
import torch
from PIL import Image

from modeling_evqa import EvqaPipeline, load_pipeline
from modeling_evqa.reliance_evqa import control_boxes, hide
from tests.results import assert_same

QUESTIONS = ["Why?", "What colour is the square near the wall?", "Is it a dog?", "Red?"]


def test_every_kind_of_input_gives_the_same_result(explain, photo):
    expected = explain(image=str(photo), question="Why?")
    assert list(expected) == ["answer", "score", "rationale", "evidence", "unsupported"]
    row = {"image": str(photo), "question": "Why?", "answer": "ignored"}
    table = datasets.Dataset.from_list([row])
    for image in (photo, photo.read_bytes(), Image.open(photo), np.asarray(Image.open(photo))):
        assert explain(image, "Why?") == expected
    assert explain(row) == expected
    assert explain([row]) == explain([photo], "Why?") == explain(photo, ["Why?"]) == [expected]
    for rows in (
        (one for one in [row]),
        table,
        table.cast_column("image", datasets.Image()),
        table.to_iterable_dataset(),
    ):
        assert list(explain(rows)) == [expected]
    assert list(explain(table["image"], table["question"])) == [expected]
    assert explain([]) == []


def test_a_photo_is_encoded_once_by_its_content(explain, photo, tmp_path):
    passes = []
    for tower in (explain.model.vlm.get_encoder("image"), explain.model.detector.model.owlvit.vision_model):
        tower.register_forward_hook(lambda module, inputs, output: passes.append(len(output[0])))
    copy = shutil.copy(photo, tmp_path / "copy.png")
    explain([photo, copy, photo, copy], QUESTIONS, batch_size=3, ground_on="question")
    explain(copy, "A dog?", ground_on="question")
    assert passes == [1, 1]
    shutil.copy(photo.with_name("1.png"), copy)
    explain(copy, "A dog?", ground_on="question")
    assert passes == [1, 1, 1, 1]
    explain.prepare(photo.with_name("2.png"))
    assert len(passes) == 6
    explain(photo.with_name("2.png"), "A dog?", ground_on="question")
    assert len(passes) == 6


def test_candidates_and_given_answers(explain, photo):
    assert explain(photo, "Why?", candidates=["Red", "a Blue one"])["answer"] in ("Red", "a Blue one")
    yes, no = (explain(photo, "Why?", given_answer=answer) for answer in ("yes", "green"))
    assert (yes["answer"], no["answer"]) == ("yes", "green")
    assert yes["rationale"] != no["rationale"]
    rows = [{"image": photo, "question": "Why?", "given_answer": "yes"}, {"image": photo, "question": "Why?"}]
    assert_same(explain(rows), [yes, explain(photo, "Why?")])


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L", "1", "CMYK", "I;16"])
def test_every_colour_mode_reaches_both_towers(explain, mode):
    assert explain(Image.new(mode, (40, 30)), "A dog?", ground_on="question")["evidence"][0]["phrase"] == "dog"


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (5000, 1), (2, 3000)])
def test_extreme_shapes(explain, size):
    assert explain(Image.new("RGB", size), "A dog?", ground_on="question")["answer"] is not None


@pytest.mark.parametrize(
    ("question", "options", "cause"),
    [
        (" \n", {}, "question is empty"),
        ("x" * 2001, {}, "past the limit of 2,000"),
        (7, {}, "must be text"),
        (None, {}, "pass an image and a question"),
        ("Why?", {"candidates": "red"}, "list of one or more"),
        ("Why?", {"candidates": ["red"], "given_answer": "red"}, "not both"),
        ("Why?", {"given_answer": ""}, "answer is empty"),
        ("Why?", {"threshold": 2}, "from 0 to 1"),
        ("Why?", {"batch_size": 0}, "at least 1"),
    ],
    ids=range(9),
)
def test_bad_input(explain, photo, question, options, cause):
    with pytest.raises(ValueError, match=cause):
        explain(photo, question, **options)


def test_calibration_changes_the_score_alone(explain, photo):
    raw = explain(photo, "Why?")
    explain.model.config.calibration = [0.0, 0.0]
    assert explain(photo, "Why?") == raw | {"score": 0.5}


def test_hiding_and_its_control(explain, photo):
    loaded = explain.processor.load_photo(photo)
    changed = (np.asarray(hide(loaded, [[10, 10, 19, 14]]).image) != np.asarray(loaded.image)).any(-1)
    assert changed[10:15, 10:20].all() and changed.sum() == 50
    [(x0, y0, x1, y1)] = control_boxes([[0, 0, 30, 20]], (100, 100))
    assert (x1 - x0, y1 - y0) == pytest.approx((30, 20))
    assert (x0 >= 30 or y0 >= 20) and max(x1, y1) <= 100


def test_reliance_is_the_fall_in_the_answers_probability(build, photo):
    model, processor = build("paper")
    explain = EvqaPipeline(model=model, processor=processor, device="cpu", ground_on="question")
    torch.manual_seed(0)
    torch.nn.init.normal_(model.answer_head.classifier.weight, std=0.03)
    model.vlm.cross_modal.layers[0].multihead_attn.out_proj.weight.data *= 100  # so that the photo matters
    result = explain(photo, "A dog?") | {"evidence": [{"phrase": "dog", "box": [4, 6, 34, 36]}]}
    hidden = hide(processor.load_photo(photo), [result["evidence"][0]["box"]])
    after = explain(hidden, "A dog?", candidates=[result["answer"]])
    [reliance] = explain.reliance(photo, "A dog?", result)
    assert reliance["phrase"] == "dog" and reliance["drop"] != 0
    assert reliance["drop"] == pytest.approx(result["score"] - after["score"], abs=2e-4)


def test_half_precision(checkpoint, photo):
    explain = load_pipeline(checkpoint, dtype="bfloat16", device="cpu")
    assert explain.model.vlm.dtype == torch.bfloat16
    assert explain(photo, "A dog?", ground_on="question")["evidence"]


def test_threads(checkpoint, photo):
    explain = load_pipeline(checkpoint, device="cpu")
    expected = [explain(photo, question) for question in QUESTIONS]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda question: explain(photo, question), QUESTIONS * 3)) == expected * 3
