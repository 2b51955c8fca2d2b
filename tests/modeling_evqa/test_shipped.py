"""The shipped model, on its real weights."""

from pathlib import Path

import pytest
import torch
from PIL import Image
from transformers.loss.loss_for_object_detection import box_iou

from modeling_evqa import load_pipeline
from modeling_evqa.loading import DEFAULT_MODEL

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"
CUP = [170, 18, 410, 305]  # in coffee.jpg


@pytest.fixture(scope="module")
def shipped():
    return load_pipeline(device="cpu")


def test_it_answers_explains_and_boxes(shipped):
    result = shipped(EXAMPLES / "coffee.jpg", "What drink is in the cup?")
    assert result["answer"] in ("coffee", "espresso")
    assert len(result["rationale"].split()) >= 4 and result["evidence"]
    assert all(result["rationale"][slice(*item["span"])] == item["phrase"] for item in result["evidence"])


@pytest.mark.parametrize(
    ("size", "corner"), [((1400, 500), (790, 60)), ((640, 1300), (20, 30)), ((900, 900), (40, 480))]
)
def test_a_pasted_object_is_boxed_where_it_is(shipped, size, corner):
    canvas = Image.new("RGB", size, "grey")
    canvas.paste(Image.open(EXAMPLES / "coffee.jpg"), corner)
    [found] = shipped.ground(canvas, "a cup")
    expected = torch.tensor([CUP]) + torch.tensor(corner * 2)
    assert box_iou(torch.tensor([found["box"]]), expected.float())[0] >= 0.5


def test_things_outside_coco_get_boxes_and_absent_things_none(shipped):
    found = shipped.ground(EXAMPLES / "astronaut.jpg", "a helmet, a flag, a zebra and a pizza")
    assert {item["phrase"] for item in found} == {"helmet", "flag"}
    assert shipped.ground(Image.new("RGB", (640, 480), "white"), "a man and a dog") == []


def test_a_side_word_chooses_between_like_things(shipped):
    canvas, cup = Image.new("RGB", (640, 400)), Image.open(EXAMPLES / "coffee.jpg").crop((130, 0, 450, 400))
    canvas.paste(cup, (0, 0))
    canvas.paste(cup, (320, 0))
    [left], [right] = (shipped.ground(canvas, f"the cup on the {side}") for side in ("left", "right"))
    assert left["box"][2] < 340 and right["box"][0] > 300
    assert shipped.ground(canvas, "it is raining") == []


def test_what_is_not_there_is_neither_described_nor_boxed(shipped):
    result = shipped(EXAMPLES / "coffee.jpg", "What colour is the dog?")
    assert (result["answer"], result["evidence"], result["unsupported"]) == ("none", [], [])
    assert "no dog" in result["rationale"]
    assert shipped(EXAMPLES / "coffee.jpg", "How many dogs are there?")["answer"] == "0"
    assert shipped(EXAMPLES / "coffee.jpg", "What colour is the dog?", candidates=["red", "tan"])["answer"] != "none"
    assert shipped(Image.new("RGB", (640, 480), "teal"), "What is the weather like?")["answer"] == "none"
    blank = shipped(Image.new("RGB", (640, 480), "white"), "Is it raining?")
    assert (blank["answer"], blank["rationale"], blank["evidence"]) == ("none", "the photo is blank", [])


def test_the_check_tells_a_true_sentence_from_a_false_one(shipped):
    true, false = (
        shipped.check(EXAMPLES / "coffee.jpg", f"a {thing} lies beside the cup") for thing in ("spoon", "dog")
    )
    assert true["support"] > 0.5 > false["support"] and true["unsupported"] == []
    assert false["unsupported"] == [{"phrase": "dog", "span": [2, 5]}]
    assert [item["phrase"] for item in false["evidence"]] == ["cup"]
    scores = [
        shipped(EXAMPLES / "coffee.jpg", "What is this?", given_answer=f"It is a {thing} on a table")["score"]
        for thing in ("cup of coffee", "red fire truck")
    ]
    assert scores[0] > 0.4 > scores[1]


def test_a_reason_for_a_given_answer_that_the_model_rejects_is_flagged(shipped):
    assert shipped(EXAMPLES / "coffee.jpg", "Is the cup broken?", given_answer="yes")["unsupported"]
    assert not shipped(EXAMPLES / "coffee.jpg", "What drink is in the cup?", given_answer="coffee")["unsupported"]


def test_the_weights_are_small():
    assert 0 < sum(file.stat().st_size for file in DEFAULT_MODEL.iterdir()) <= 25 * 10**6
